package server

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/version"
)

// word writes the answer to one four-letter word. The layouts are ZooKeeper's,
// because monitoring tools parse them.
type word struct {
	write       func(s *Server, w *bytes.Buffer)
	needsQuorum bool
}

var words map[string]*word

func init() { // a literal would be an initialisation cycle through conn
	say := func(text string) func(*Server, *bytes.Buffer) {
		return func(_ *Server, w *bytes.Buffer) { w.WriteString(text) }
	}
	words = map[string]*word{
		"ruok": {say("imok"), false},
		"isro": {(*Server).isro, false},
		"envi": {(*Server).envi, false},
		"gtmk": {say("0"), false}, // roost has no trace mask
		"stmk": {say("0"), false},
		"srvr": {(*Server).srvr, true},
		"stat": {(*Server).stat, true},
		"cons": {(*Server).cons, true},
		"mntr": {(*Server).mntr, true},
		"conf": {(*Server).conf, true},
		"dirs": {(*Server).dirs, true},
		"wchs": {(*Server).wchs, true},
		"wchc": {(*Server).wchc, true},
		"wchp": {(*Server).wchp, true},
		"dump": {(*Server).dump, true},
		"hash": {(*Server).hash, true},
		"crst": {(*Server).crst, true},
		"srst": {(*Server).srst, true},
	}
}

func (c *conn) answerWord(name string, word *word) error {
	s := c.srv
	var w bytes.Buffer
	switch allowed := s.cfg.FourLetterWords; {
	case name != "srvr" && !slices.Contains(allowed, name) && !slices.Contains(allowed, "*") && (name != "isro" || !s.cfg.ReadOnly):
		w.WriteString(name + " is not executed because it is not in the whitelist.\n")
	case word.needsQuorum && s.mode() == "":
		w.WriteString("This ZooKeeper instance is not currently serving requests\n")
	default:
		word.write(s, &w)
	}
	c.received++
	c.mu.Lock()
	c.begin(w.Len()).share(w.Bytes())
	c.mu.Unlock()
	return c.finish(nil)
}

// mode is the server's role in ZooKeeper's words, or empty if it is not serving.
func (s *Server) mode() string {
	if !s.hasQuorum() {
		if s.servesReadOnly() {
			return "read-only"
		}
		return ""
	}
	if s.replica.Alone() {
		return "standalone"
	}
	return modeOf(s.replica.Status().Role)
}

// modeOf never calls a member a follower before it votes. Operators wait for that
// word before they take down the next member, which would otherwise end the quorum.
func modeOf(role replica.Role) string {
	switch role {
	case replica.Leader:
		return "leader"
	case replica.Observer, replica.Joining:
		return "observer"
	}
	return "follower"
}

// versionLine says which ZooKeeper we speak as. The date is that release's, in the
// layout from before 3.7, which is the only one that go-zookeeper can parse.
func versionLine() string {
	revision := bytes.Map(func(r rune) rune {
		if r == '+' || r == '_' || r == '~' {
			return '-'
		}
		return r
	}, []byte(version.String()))
	return fmt.Sprintf("3.9.4-roost-%s, built on 08/19/2025 19:53 GMT", revision)
}

func (s *Server) isro(w *bytes.Buffer) {
	switch s.mode() {
	case "":
		w.WriteString("null")
	case "read-only":
		w.WriteString("ro")
	default:
		w.WriteString("rw")
	}
}

func (s *Server) envi(w *bytes.Buffer) {
	host, _ := os.Hostname() // left empty if it is unknown
	fmt.Fprintf(w, "Environment:\nzookeeper.version=%s\nhost.name=%s\nroost.version=%s\ngo.version=%s\nos.name=%s\nos.arch=%s\n",
		versionLine(), host, version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func (s *Server) crst(w *bytes.Buffer) {
	s.conns.resetConnections()
	w.WriteString("Connection stats reset.\n")
}

func (s *Server) srst(w *bytes.Buffer) {
	s.conns.resetServer()
	w.WriteString("Server stats reset.\n")
}

func (s *Server) hash(w *bytes.Buffer) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	fmt.Fprintf(w, "%x: %d\n", s.state.Zxid(), s.state.Digest())
}

// wallMillis turns a time on the server's clock into Unix milliseconds.
func (s *Server) wallMillis(at time.Duration) int64 { return s.started.Add(at).UnixMilli() }
