package eureka

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/face/web/webtest"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

type rig struct {
	*hosttest.Server
	t   *testing.T
	dir *directory.Directory
	url string
}

func newRig(t *testing.T, cfg server.Config) *rig {
	t.Parallel()
	return rigOn(t, hosttest.Start(t, cfg))
}

func rigOn(t *testing.T, s *hosttest.Server) *rig {
	site, dir := web.New(s.Host()), directory.New(s.Host(), directory.Options{})
	Mount(site, dir)
	return &rig{s, t, dir, webtest.Serve(t, site) + "/eureka/"}
}

// do takes a line such as "GET apps", and headers as "Name: value". Go's client asks for gzip, and checks it.
func (r *rig) do(line, body string, headers ...string) (*http.Response, string) {
	r.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	require.NoError(r.t, err)
	for _, header := range append([]string{"Accept: application/json", "Content-Type: application/json"}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	reply, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	require.NoError(r.t, err)
	return reply, string(answer)
}

func (r *rig) want(status int, line, body string, headers ...string) string {
	r.t.Helper()
	reply, answer := r.do(line, body, headers...) //nolint:bodyclose // do has closed it.
	require.Equal(r.t, status, reply.StatusCode, "%s: %s", line, answer)
	return answer
}

// body is a registration. A field in more replaces one of the same name.
func body(app, id, more string) string {
	return fmt.Sprintf(`{"instance":{"instanceId":%q,"app":%q,"hostName":"h","ipAddr":"10.0.0.5","port":{"$":80},"dataCenterInfo":{"name":"MyOwn"}%s}}`, id, app, more)
}

func (r *rig) register(app, id, more string) {
	r.t.Helper()
	r.want(204, "POST apps/"+url.PathEscape(app), body(app, id, more))
}

func (r *rig) instance(id string) *instance {
	r.t.Helper()
	in, err := decodeInstance(asJSON, []byte(r.want(200, "GET instances/"+url.PathEscape(id), "")))
	require.NoError(r.t, err)
	return in
}

// fetch returns the instances by APP/ID, and the hash code.
func (r *rig) fetch(path string, headers ...string) (map[string]*instance, string) {
	r.t.Helper()
	var reply struct {
		Applications struct {
			Hash string        `json:"apps__hashcode"`
			Apps []application `json:"application"`
		}
	}
	require.NoError(r.t, json.Unmarshal([]byte(r.want(200, "GET "+path, "", headers...)), &reply))
	require.NotNil(r.t, reply.Applications.Apps)
	all := map[string]*instance{}
	for _, app := range reply.Applications.Apps {
		for _, in := range app.Instances {
			require.NotContains(r.t, all, app.Name+"/"+string(in.ID))
			all[app.Name+"/"+string(in.ID)] = in
		}
	}
	return all, reply.Applications.Hash
}

var timestamps = regexp.MustCompile(`\d{13}`)

func TestRepliesHaveExactlyTheFieldsThatSpringReads(t *testing.T) {
	r := newRig(t, server.Config{})
	require.JSONEq(t, `{"applications":{"versions__delta":"1","apps__hashcode":"","application":[]}}`, r.want(200, "GET apps/", ""))
	r.register("CART", "h:cart:80", `,"vipAddress":"Cart","invented":1,"status":null,"overriddenstatus":"UNKNOWN","countryId":"2",
		"port":{"$":"80","@enabled":true},"securePort":443,"leaseInfo":{"durationInSecs":"600","invented":1},"lastDirtyTimestamp":7,
		"dataCenterInfo":{"@class":"x.Y","name":"MyOwn"},"metadata":{"@class":"java.util.Collections$EmptyMap","zone":"z","a b":5,"x:y":"","<":""},
		"appGroupName":"g","sid":"na","asgName":"s","homePageUrl":"a","statusPageUrl":"b","healthCheckUrl":"c","secureHealthCheckUrl":"d"`)
	const instance = `{"instanceId":"h:cart:80","app":"CART","hostName":"h","ipAddr":"10.0.0.5","status":"UP","overriddenStatus":"UNKNOWN",
		"port":{"$":80,"@enabled":"true"},"securePort":{"$":443,"@enabled":"false"},"countryId":2,"vipAddress":"Cart","secureVipAddress":"Cart",
		"dataCenterInfo":{"@class":"com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo","name":"MyOwn"},"metadata":{"zone":"z","a b":"5","x:y":"","<":""},
		"leaseInfo":{"renewalIntervalInSecs":30,"durationInSecs":600,"registrationTimestamp":1,"lastRenewalTimestamp":1,"evictionTimestamp":0,"serviceUpTimestamp":1},
		"appGroupName":"g","sid":"na","asgName":"s","homePageUrl":"a","statusPageUrl":"b","healthCheckUrl":"c","secureHealthCheckUrl":"d",
		"isCoordinatingDiscoveryServer":"false","lastUpdatedTimestamp":"1","lastDirtyTimestamp":"7","actionType":"ADDED"}`
	const app = `{"name":"CART","instance":[` + instance + `]}`
	const all = `{"applications":{"versions__delta":"1","apps__hashcode":"UP_1_","application":[` + app + `]}}`
	for path, want := range map[string]string{
		"apps": all, "v2/apps/?regions=west": all, "vips/Cart": all, "svips/Cart": all,
		"apps/cart": `{"application":` + app + `}`, "apps/CART/h%3Acart%3A80/": `{"instance":` + instance + `}`,
	} {
		require.JSONEq(t, want, timestamps.ReplaceAllString(r.want(200, "GET "+path, ""), "1"), path)
	}
	asXML := r.want(200, "GET apps", "", "Accept: */*")
	require.NoError(t, xml.Unmarshal([]byte(asXML), new(struct{})))
	for _, part := range []string{
		`<applications><versions__delta>1</versions__delta><apps__hashcode>UP_1_</apps__hashcode><application><name>CART</name><instance>`,
		`<overriddenstatus>UNKNOWN</overriddenstatus><port enabled="true">80</port>`, `<metadata><zone>z</zone></metadata>`,
		`<dataCenterInfo class="com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo"><name>MyOwn</name></dataCenterInfo>`,
	} {
		require.Contains(t, asXML, part)
	}
	for encoding, compressed := range map[string]bool{"deflate, gzip;q=0.5": true, "gzip;q=0": false, "identity": false} {
		require.Equal(t, compressed, strings.HasPrefix(r.want(200, "GET apps/delta", "", "Accept-Encoding: "+encoding), gzipHeader), encoding)
	}
	exists, _, err := r.Client().Exists(t.Context(), "/services/Cart/h:cart:80")
	require.NoError(t, err)
	require.True(t, exists, "the VIP gives the name its case")
}

func TestAnotherClientsRecordCannotSpoilTheRegistry(t *testing.T) {
	r := newRig(t, server.Config{})
	for path, data := range map[string]string{
		"/services/a/1": `{"address":"h","port":1,"sslPort":2,"payload":{"metadata":{"instance_status":"ODD","@class":"x"}},
			"roost":{"eureka":{"dataCenter":"Mars","override":"ODD","otherPort":-1}}}`,
		"/services/A/1": `{"address":"h","port":1,"payload":{"metadata":{"instance_status":"ODD","@class":"x"}},"roost":{"eureka":[]}}`,
		"/services/a/2": ``,
	} {
		_, err := r.Host().Tree(host.System()).Create(t.Context(), path, []byte(data), client.CreateOptions{Parents: client.ContainerParents})
		require.NoError(t, err)
		all, hash := r.fetch("apps")
		if in := all["A/1"]; in != nil {
			require.Equal(t, []text{"UNKNOWN_1_", "UNKNOWN", "UNKNOWN", "MyOwn"}, []text{text(hash), in.Status, in.OverriddenStatus, in.DataCenter.Name})
			require.NotContains(t, r.want(200, "GET apps", ""), `"@class":"x"`)
		}
	}
	all, _ := r.fetch("apps")
	require.Len(t, all, 1)
	r.want(404, "PUT apps/A/1", "")
	r.want(409, "DELETE apps/A/1", "")
	r.want(409, "POST apps/A", body("A", "1", ""))
}

func TestABadRequestNamesItsField(t *testing.T) {
	r := newRig(t, server.Config{})
	for more, field := range map[string]string{
		`,"hostName":""`: "hostName", `,"ipAddr":" "`: "ipAddr", `,"app":"B"`: "app", `,"dataCenterInfo":{"name":""}`: "dataCenterInfo.name",
		`,"port":{"$":"http"}`: "port", `,"port":0`: "port", `,"securePort":70000`: "securePort", `,"hostName":"a/b"`: "address",
		`,"leaseInfo":{"durationInSecs":99999999}`: "durationInSecs", `,"metadata":{"k":{}}`: "metadata", `,"vipAddress":[]`: "vipAddress",
		`,"lastDirtyTimestamp":"soon"`: "lastDirtyTimestamp", `,"instanceId":"` + strings.Repeat("x", 2000) + `"`: "id", `,`: "JSON",
	} {
		require.Contains(t, r.want(400, "POST apps/A", body("A", "1", more)), field)
	}
	r.want(413, "POST apps/A", strings.Repeat(" ", maxBodyBytes+1))
	require.Contains(t, r.want(400, "PUT apps/A/1/status?value=SLEEPY", ""), "value")
	for _, line := range []string{"GET apps/A", "GET apps/A/1", "GET instances/1", "PUT apps/A/1", "DELETE apps/A/1", "PUT apps/A/1/status?value=UP", "PUT apps/A/1/metadata?a=b"} {
		r.want(404, line, "")
	}
}

func TestAnInstanceWithoutAnIDTakesAmazonsOrItsHostName(t *testing.T) {
	r := newRig(t, server.Config{})
	r.register("A", "", `,"vipAddress":"x, y"`)
	r.register("A", "", `,"dataCenterInfo":{"name":"Amazon","metadata":{"instance-id":"i-1"}},"securePort":{"$":443,"@enabled":"true"}`)
	r.register("../b", "../%2F/.", "")
	r.want(200, "PUT apps/..%2FB/..%2F%252F%2F.", "")
	require.Equal(t, []*port{newPort(80, true), newPort(443, true)}, []*port{r.instance("i-1").Port, r.instance("i-1").SecurePort})
	for vip, want := range map[string]string{"y": "UP_1_", "Y": "", "a": "UP_1_"} {
		_, hash := r.fetch("vips/" + vip)
		require.Equal(t, want, hash, vip)
	}
	r.want(200, "PUT apps/A/h/metadata?zone=b&k=v", "")
	r.want(200, "PUT apps/A/h/metadata?k=w", "")
	require.Equal(t, metadata{"zone": "b", "k": "w"}, r.instance("h").Metadata)
}

func TestStatusesFollowEurekasRules(t *testing.T) {
	r := newRig(t, server.Config{})
	records := registry.NewRecords(r.Host().Tree(host.System()), registry.Options{})
	// Each step is what happens, and then the status and the override.
	for i, story := range [][]string{
		{"send STARTING STARTING UNKNOWN", "send UP UP UNKNOWN", "send OUT_OF_SERVICE UP UNKNOWN", "send odd UNKNOWN UNKNOWN"},
		{"send OUT_OF_SERVICE OUT_OF_SERVICE UNKNOWN", "send UP OUT_OF_SERVICE UNKNOWN", "send DOWN DOWN UNKNOWN", "send UP UP UNKNOWN"},
		{"send UP UP UNKNOWN", "set OUT_OF_SERVICE OUT_OF_SERVICE OUT_OF_SERVICE", "send DOWN DOWN OUT_OF_SERVICE", "send UP OUT_OF_SERVICE OUT_OF_SERVICE", "clear UP UP UNKNOWN"},
		{"send UP UP UNKNOWN", "clear DOWN UP UNKNOWN", "set DOWN DOWN DOWN", "send UP DOWN DOWN", "clear  UNKNOWN UNKNOWN", "send UP UP UNKNOWN"},
		{"send DOWN DOWN UNKNOWN", "set UP UP UP", "send STARTING STARTING UP", "send OUT_OF_SERVICE UP UP"},
		{"send DOWN DOWN UNKNOWN", "drain  OUT_OF_SERVICE OUT_OF_SERVICE", "send UP OUT_OF_SERVICE OUT_OF_SERVICE", "undrain  UP UNKNOWN"},
	} {
		id := fmt.Sprint(i)
		for _, step := range story {
			words := strings.Split(step, " ")
			switch words[0] {
			case "send":
				r.register("A", id, `,"status":"`+words[1]+`"`)
			case "set":
				r.want(200, "PUT apps/A/"+id+"/status?value="+words[1], "")
			case "clear":
				r.want(200, "DELETE apps/A/"+id+"/status?value="+words[1], "")
			default:
				require.NoError(t, records.Update(t.Context(), "a", id, func(in *registry.Instance) { in.Drained = words[0] == "drain" }))
			}
			in := r.instance(id)
			require.Equal(t, words[2:], []string{string(in.Status), string(in.OverriddenStatus)}, "%v: %s", story, step)
			r.want(map[bool]int{false: 200, true: 404}[in.Status == "UNKNOWN"], "PUT apps/A/"+id+"?status=DOWN", "")
		}
	}
}

func TestHeartbeatsAndOlderRegistrationsWriteNothing(t *testing.T) {
	r := newRig(t, server.Config{})
	r.register("A", "1", `,"lastDirtyTimestamp":"10"`)
	zxid := r.Host().Zxid()
	for dirty, status := range map[string]int{"": 200, "9": 200, "10": 200, "11": 404} {
		r.want(status, "PUT apps/A/1?lastDirtyTimestamp="+dirty, "")
	}
	r.register("A", "1", `,"lastDirtyTimestamp":"10"`)
	r.register("A", "1", `,"lastDirtyTimestamp":"9","status":"DOWN"`)
	require.Equal(t, zxid, r.Host().Zxid())

	require.NoError(t, r.Client().Delete(t.Context(), "/services/a/1", znode.AnyVersion))
	r.want(404, "PUT apps/A/1", "")
}

func TestApplyingDeltasGivesTheWholeRegistry(t *testing.T) {
	r, random := newRig(t, server.Config{}), rand.New(rand.NewPCG(3, 4))
	held := map[string]text{}
	refresh := func() (agrees bool) {
		changes, hash := r.fetch("apps/delta")
		for key, in := range changes {
			if held[key] = in.Status; in.Action == deleted {
				delete(held, key)
			}
		}
		c := counts{}
		for _, status := range held {
			c[registry.Status(status)]++
		}
		return hash == c.hashCode()
	}
	for range 150 {
		app, id := fmt.Sprint("A", random.IntN(3)), fmt.Sprint(random.IntN(3))
		if all, _ := r.fetch("apps"); all[app+"/"+id] != nil && random.IntN(2) == 0 {
			r.want(200, "DELETE apps/"+app+"/"+id, "")
		} else {
			r.register(app, id, fmt.Sprintf(`,"status":%q,"leaseInfo":{"durationInSecs":%d}`, []string{"UP", "DOWN"}[random.IntN(2)], 600+random.IntN(2)))
		}
		if random.IntN(3) == 0 {
			require.True(t, refresh())
			all, _ := r.fetch("apps")
			require.Len(t, held, len(all))
			for key, in := range all {
				require.Equal(t, in.Status, held[key])
			}
		}
	}
	require.Equal(t, "DOWN_1_UP_3_", counts{registry.Up: 3, registry.Down: 1}.hashCode())
	l, err := r.dir.Default().List(t.Context(), host.System())
	require.NoError(t, err)
	require.Len(t, delta(&directory.Listing{Removed: l.Removed}, asJSON, time.Now()).parts, 2, "old changes are left out")

	r.register("B", "old", "")
	require.True(t, refresh())
	r.want(200, "DELETE apps/B/old", "")
	r.register("B", "new", "")
	r.Restart()
	r = rigOn(t, r.Server)
	require.False(t, refresh(), "a swap before a restart does not go unnoticed")
}

func TestCredentialsDecideWhatIsFetched(t *testing.T) {
	r := newRig(t, server.Config{RequireAuth: []string{znode.SchemeDigest}})
	const alice, bob = "Authorization: Basic YWxpY2U6cHc=", "Authorization: Basic Ym9iOnB3"
	r.want(401, "GET apps", "")
	acl := []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID("alice:pw")}}
	_, err := r.Host().Tree(host.System()).Create(t.Context(), "/services/a", nil, client.CreateOptions{ACL: acl, Parents: client.ContainerParents})
	require.NoError(t, err)
	r.want(403, "POST apps/A", body("A", "1", ""), bob)
	r.want(204, "POST apps/A", body("A", "1", ""), alice)
	r.want(204, "POST apps/B", body("B", "1", ""), bob)
	for _, path := range []string{"apps", "apps/delta", "vips/a"} {
		all, _ := r.fetch(path, alice)
		require.Contains(t, all, "A/1")
		all, hash := r.fetch(path, bob)
		require.NotContains(t, all, "A/1")
		require.NotEqual(t, "UP_2_", hash)
	}
	r.want(404, "GET apps/A/1", "", bob)
	r.want(404, "DELETE apps/A/1", "", bob)
}

func TestSelfPreservationKeepsASilentInstance(t *testing.T) {
	r := newRig(t, server.Config{SelfPreservation: true})
	r.register("A", "1", `,"leaseInfo":{"durationInSecs":1}`)
	witness := directory.Registration{Origin: host.Nacos, TTL: 2 * time.Second, Instance: registry.Instance{Service: "b", ID: "2", Address: "h", Port: 1}}
	_, err := r.dir.Default().Register(t.Context(), host.System(), witness)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return r.Host().LeaseStats(host.Nacos).Live == 0 }, time.Minute, 10*time.Millisecond)
	require.True(t, r.Host().LeaseStats(host.Eureka).Preserving)
	r.want(200, "PUT apps/A/1", "")
}

func TestWithoutAQuorumFetchesAreMarkedStale(t *testing.T) {
	t.Parallel()
	ensemble := hosttest.StartEnsemble(t, server.Config{})
	r := rigOn(t, ensemble[0])
	r.register("A", "1", "")
	ensemble[1].Stop()
	ensemble[2].Stop()
	require.Eventually(t, r.Host().Stale, time.Minute, 10*time.Millisecond)
	reply, answer := r.do("GET apps", "") //nolint:bodyclose // do has closed it.
	require.Equal(t, "true", reply.Header.Get("X-Roost-Stale"))
	require.Contains(t, answer, "UP_1_")
	r.want(503, "PUT apps/A/1", "")
}

func FuzzWhatIsAcceptedCanBeFetched(f *testing.F) {
	f.Add(true, body("A", "1", `,"metadata":{"a b":1,"é":"\u0000"}`))
	f.Add(false, `<instance><app>A</app><hostName>h</hostName><ipAddr>i</ipAddr><dataCenterInfo><name>Amazon</name></dataCenterInfo></instance>`)
	f.Fuzz(func(t *testing.T, isJSON bool, text string) {
		sent, err := decodeInstance(map[bool]format{true: asJSON, false: asXML}[isJSON], []byte(text))
		if err != nil {
			return
		}
		if r, x, err := sent.registration("A"); err == nil {
			x.register(&r.Instance, sent, nil)
			directory.SetExtension(&r.Instance, extension, x)
			for _, f := range []format{asJSON, asXML} {
				data := encode(f, "instance", describe(&directory.Entry{Instance: &r.Instance, Name: "a"}))
				if f == asJSON {
					require.True(t, json.Valid(data))
				} else {
					require.NoError(t, xml.Unmarshal(data, new(instance)))
				}
			}
		}
	})
}
