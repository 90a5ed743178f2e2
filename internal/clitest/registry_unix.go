//go:build unix

package clitest

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

var registryScenarios = []scenario{
	{"InstanceGoesAtOnceOnCtrlCAndAtExpiryOnKill", registerAndWatch},
	{"InstancesAreListedResolvedDrainedAndRemoved", manageInstances},
	{"InstanceLastsAsLongAsItsCommand", registerCommand},
	{"FailingCheckTakesAnInstanceOutAndBack", healthChecks},
	{"TakenIDIsAwaitedThenRefused", takenID},
	{"ForeignRecordIsSkippedAndStaysText", foreignRecords},
}

const web = "127.0.0.1:8080"

func registerAndWatch(t *testing.T, s *Shell) {
	watch := s.Start("watch", "/services/web")

	// This session would outlast the test's patience.
	first := s.Start("register", "web", web)
	first.Stdout.Next(web)
	watch.Stdout.Next("+ " + web)
	first.Stop()
	require.Equal(t, "[]\n", s.OK("services", "web", "--json"))
	watch.Stdout.Next("- " + web)

	second := s.With(ShortSession).Start("register", "web", web)
	watch.Stdout.Next("+ " + web)
	second.Signal(syscall.SIGKILL)
	watch.Stdout.Next("- " + web)
	watch.Stop()
}

func manageInstances(t *testing.T, s *Shell) {
	s.Fails(0, "no services are registered", "services")
	s.Fails(NotFound, "the service web has no instances", "resolve", "web")
	names := s.Start("services", "--watch")
	changes := s.Start("services", "web", "--watch")

	require.Equal(t, "a\n", s.OK("register", "web", "[::1]:443", "--permanent", "--tls", "--id", "a", "--zone", "east", "--weight", "2.5", "--meta", "v=1,2", "--meta", "k=x=y"))
	changes.Stdout.Next("+ a [::1]:443 UP")
	names.Stdout.Next("+ web")
	b := s.Start("register", "web", "host:80", "--id=b", "--zone=west")
	changes.Stdout.Next("+ b host:80 UP")

	require.Equal(t, ""+
		"ID  ADDRESS    STATUS  ZONE  WEIGHT  METADATA\n"+
		"a   [::1]:443  UP      east  2.5     k=x=y,v=1,2\n"+
		"b   host:80    UP      west  1       -\n", s.OK("services", "web"))
	require.Equal(t, "host:80\n", s.OK("resolve", "web", "--zone", "west"))
	require.Contains(t, s.OK("resolve", "web", "--zone", "east", "--json"), `{"service":"web","id":"a","address":"[::1]:443","host":"::1","port":443,"tls":true,`+
		`"status":"UP","drained":false,"zone":"east","weight":2.5,"metadata":{"k":"x=y","v":"1,2"},"permanent":true,"registered":"20`)

	s.OK("drain", "web", "b")
	changes.Stdout.Next("~ b host:80 OUT_OF_SERVICE")
	require.Equal(t, "[::1]:443\n", s.OK("resolve", "web", "--zone", "west"))
	require.Equal(t, "NAME  UP  INSTANCES\nweb   1   2\n", s.OK("services"))
	require.JSONEq(t, `[{"name":"web","up":1,"instances":2}]`, s.OK("services", "--json"))

	s.OK("deregister", "web", "a")
	changes.Stdout.Next("- a [::1]:443")
	s.Fails(NotFound, "has 1 instance, but none is up", "resolve", "web")
	s.Fails(NotFound, "no such instance", "deregister", "web", "a")
	s.Fails(NotFound, "no such instance", "drain", "web", "a")

	s.OK("drain", "web", "b", "--undo")
	changes.Stdout.Next("~ b host:80 UP")
	stream := s.Start("services", "web", "-w", "--json")
	require.Contains(t, stream.Stdout.Line(), `{"stale":false,"instances":[{"service":"web","id":"b",`)
	s.OK("deregister", "web", "b")
	b.Exits(0)
	stream.Stdout.Await(`{"stale":false,"instances":[]}`)

	s.OK("register", "db", "host:5432", "--permanent", "--root", "/elsewhere")
	require.Equal(t, "host:5432\n", s.OK("ls", "/elsewhere/db"))
}

func registerCommand(t *testing.T, s *Shell) {
	p := s.Start("register", "web", web, "--", "sh", "-c", `echo "$ROOST_INSTANCE_ID"; roost resolve web; exit 3`)
	p.Exits(3)
	require.Equal(t, web+"\n"+web+"\n", p.Stdout.String())
	require.Empty(t, p.Stderr.String())
	require.Equal(t, "[]\n", s.OK("services", "--json"))

	// Told to stop, it leaves the list without waiting for the command.
	p, finish := s.Gated("register", "web", web, "--", "sh", "-c", `trap '' TERM; echo ready; cat`)
	p.Stdout.Next("ready")
	p.Signal(syscall.SIGTERM)
	s.Await("[]\n", "services", "--json")
	finish()
	p.Exits(0)

	p = s.Start("register", "web", web, "--", "sh", "-c", `trap 'echo reloaded' USR1; echo ready; while :; do sleep 60 & wait; done`)
	p.Stdout.Next("ready")
	s.OK("deregister", "web", web)
	p.Stderr.Await("the command runs on")
	p.Signal(syscall.SIGUSR1)
	p.Stdout.Next("reloaded")
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

func healthChecks(t *testing.T, s *Shell) {
	var status atomic.Int64 // 0 for no answer
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := int(status.Load()); code != 0 {
			w.WriteHeader(code)
		} else {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(app.Close)
	changes := s.Start("services", "web", "--watch")
	p := s.Start("register", "web", web, "--id", "a", "--check", app.URL+"/health", "--check-interval", "20ms", "--check-timeout", "500ms")
	changes.Stdout.Await(" a " + web + " DOWN\n")
	require.NotContains(t, changes.Stdout.String(), "UP")
	p.Stderr.Await("no answer within 500ms")

	status.Store(http.StatusOK)
	changes.Stdout.Next("~ a " + web + " UP")
	status.Store(http.StatusServiceUnavailable)
	changes.Stdout.Next("~ a " + web + " DOWN")
	p.Stderr.Await("answered 503")
	s.Fails(NotFound, "none is up", "resolve", "web")
	status.Store(http.StatusNoContent)
	changes.Stdout.Next("~ a " + web + " UP")
	p.Stop()
	changes.Stdout.Next("- a " + web)

	s.Start("register", "web", web, "--id", "b", "--check", "tcp://"+app.Listener.Addr().String(), "--check-interval", "20ms")
	changes.Stdout.Await(" b " + web + " UP\n")
	app.Close()
	changes.Stdout.Next("~ b " + web + " DOWN")
}

func takenID(t *testing.T, s *Shell) {
	first := s.Start("register", "web", web)
	first.Stdout.Line()
	s.Fails(Conflict, "the instance id is taken", "register", "web", web, "--permanent")
	s.With(ShortSession).Fails(Conflict, "(--id picks another)", "register", "web", web)

	second := s.Start("register", "web", web, "--zone", "next")
	second.Stderr.Await("waiting for it to end")
	first.Stop()
	second.Stdout.Next(web)
	require.Contains(t, s.OK("services", "web"), "next")
}

func foreignRecords(t *testing.T, s *Shell) {
	s.OK("register", "web", web, "--permanent", "--id", "a\x1b[2J", "--meta", "note=one\ntwo")
	s.OK("create", "/services/web/junk", "not JSON")
	p := s.Start("services", "web")
	p.Exits(0)
	p.Stderr.Await("skipping /services/web/junk")
	p.Stdout.Line()
	require.Regexp(t, `^a\\x1b\[2J .* note=one\\ntwo$`, p.Stdout.Line())
}
