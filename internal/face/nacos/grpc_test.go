package nacos

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/nacos/payload"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
)

func TestSubscribersFollowAConnectionsInstancesToItsEnd(t *testing.T) {
	t.Parallel()
	r := start(t)
	owner, subscriber := r.dial(), r.dial()
	last := subscriber.ask("SubscribeServiceRequest", `{"serviceName":"cart","subscribe":true,"clusters":"DEFAULT,B"}`).ServiceInfo
	comesTo := func(want string) {
		t.Helper()
		for last.String() != want {
			push := subscriber.next()
			require.Equal(t, []string{"NotifySubscriberRequest", "cart", "DEFAULT,B"}, []string{push.kind, push.ServiceInfo.Name, push.ServiceInfo.Clusters})
			require.NotEmpty(t, push.RequestID)
			require.Greater(t, push.ServiceInfo.LastRefTime, last.LastRefTime)
			last = push.ServiceInfo
		}
	}
	owner.enrol(1)
	comesTo("1")
	owner.enrol(2)
	comesTo("2")
	owner.ask("BatchInstanceRequest", `{"type":"batchRegisterInstance","serviceName":"cart","instances":[{"ip":"h","port":3},{"ip":"h","port":4,"healthy":false}]}`)
	comesTo("3 4-")
	owner.ask("InstanceRequest", `{"type":"deregisterInstance","serviceName":"cart","instance":{"ip":"h","port":3}}`)
	comesTo("")
	owner.enrol(5)
	comesTo("5")
	require.Equal(t, 1, r.host.LeaseStats(host.Nacos).Live)
	require.NoError(t, owner.Close())
	comesTo("")

	subscriber.ask("SubscribeServiceRequest", `{"serviceName":"cart","subscribe":false,"clusters":"DEFAULT,B"}`)
	require.Eventually(t, func() bool { return r.followed.Load() == 0 }, patience, time.Millisecond)
}

func TestAnOldConnectionDoesNotRemoveItsSuccessorsInstance(t *testing.T) {
	t.Parallel()
	r := start(t)
	old, successor := r.dial(), r.dial()
	old.enrol(1)
	successor.enrol(1)
	const leave = `{"type":"deregisterInstance","serviceName":"cart","instance":{"ip":"10.0.0.1","port":1}}`
	old.ask("InstanceRequest", leave)
	old.ask("InstanceRequest", leave) // as a client repeats one that has timed out
	require.NoError(t, old.Close())
	require.Eventually(t, func() bool { return r.host.LeaseStats(host.Nacos).Live == 1 }, patience, time.Millisecond)
	require.Equal(t, "1", r.list("serviceName=cart").String())

	r.dial().ask("InstanceRequest", leave)
	require.Empty(t, r.list("serviceName=cart").Hosts, "a client that has connected again removes what it left")
}

func TestAClientWhoseLeaseHasEndedIsMadeToConnectAgain(t *testing.T) {
	t.Parallel()
	r := start(t)
	p := r.dial()
	p.enrol(1)
	service, err := r.dir.Default().Service(t.Context(), host.System(), "cart")
	require.NoError(t, err)
	require.NoError(t, r.host.Revoke(t.Context(), service.Instances[0].Lease()))
	_, err = p.Next()
	require.Error(t, err)
	require.Equal(t, codeNotSetUp, p.try("HealthCheckRequest", "{}").ErrorCode)
}

func TestAClientIsMadeToRegisterAgainWhenADoubleHasTakenItsInstanceAway(t *testing.T) {
	t.Parallel()
	r := start(t)
	live, double := r.dial(), r.dial() // a second start, which registers and then finds its port in use
	live.enrol(1)
	double.enrol(1)
	require.NoError(t, double.Close())
	require.Eventually(t, func() bool { return live.try("HealthCheckRequest", "{}").ErrorCode == codeNotSetUp }, patience, 10*time.Millisecond)
}

func TestAMemberWithoutAQuorumServesInstancesButNoDocumentThatMayBeOld(t *testing.T) {
	t.Parallel()
	leader, followers := hosttest.StartEnsemble(t, server.Config{}).Roles()
	first, second := mount(t, followers[0], directory.Options{}), mount(t, followers[1], directory.Options{})
	first = first.as("ann")
	first.dial().enrol(1)
	first.ok("POST cs/configs", "dataId=a&content=1")
	second.token = first.token
	p := second.dial()
	require.Equal(t, "1", p.ask("ConfigQueryRequest", `{"dataId":"a"}`).Content)
	followers[0].Stop()
	leader.Stop()
	require.Eventually(t, func() bool { return !p.try("HealthCheckRequest", "{}").Success }, patience, 10*time.Millisecond)
	require.Equal(t, "1", p.ask("ServiceQueryRequest", `{"serviceName":"cart"}`).ServiceInfo.String())
	listened := make(chan int)
	go func() {
		listened <- second.do("POST cs/configs/listener", listening("a|DEFAULT_GROUP|a newer one")).Code
	}()
	second.refuses(503, "quorum", "GET cs/configs", "dataId=a")
	require.Equal(t, 503, <-listened)
}

func TestAListenerIsToldInItsOwnSpellingAndOnlyOfWhatItMayRead(t *testing.T) {
	t.Parallel()
	r := start(t)
	p := r.dial()
	missing := p.try("ConfigQueryRequest", `{"dataId":"a","group":"DEFAULT_GROUP","requestId":"7"}`)
	require.Equal(t, []any{"ConfigQueryResponse", codeNoDocument, "7"}, []any{missing.kind, missing.ErrorCode, missing.RequestID})
	for _, id := range []string{"a", "closed", "dropped"} {
		p.ask("ConfigPublishRequest", `{"dataId":"`+id+`","content":"1"}`)
	}
	_, err := r.tree.SetACL(t.Context(), "/config/closed", only("ann"), -1)
	require.NoError(t, err)
	require.Equal(t, []docKey{{DataID: "dropped"}}, p.ask("ConfigBatchListenRequest", fmt.Sprintf(
		`{"listen":true,"configListenContexts":[{"dataId":"a","tenant":"public","md5":%q},{"dataId":"closed"},{"dataId":"dropped"}]}`, digest([]byte("1")))).ChangedConfigs)
	p.ask("ConfigBatchListenRequest", `{"listen":false,"configListenContexts":[{"dataId":"dropped"}]}`)

	r.as("ann").ok("POST cs/configs", "dataId=closed&content=2")
	r.ok("POST cs/configs", "dataId=dropped&content=2")
	stale := p.try("ConfigPublishRequest", `{"dataId":"a","content":"2","casMd5":"0"}`)
	require.Equal(t, []any{"ConfigPublishResponse", false}, []any{stale.kind, stale.Success})
	for kind, body := range map[string]string{"ConfigRemoveRequest": `{"dataId":"a"}`, "ConfigPublishRequest": `{"dataId":"a","content":"2"}`} {
		p.ask(kind, body)
		push := p.next()
		require.Equal(t, []string{"ConfigChangeNotifyRequest", "a", "public"}, []string{push.kind, push.DataID, push.Tenant})
	}
	require.NoError(t, p.Close())
	require.Eventually(t, func() bool { return r.followed.Load() == 0 }, patience, time.Millisecond)
}

func TestANoticeIsRepeatedUntilTheClientListensAgain(t *testing.T) {
	t.Parallel()
	p := start(t).dial()
	p.ask("ConfigBatchListenRequest", `{"configListenContexts":[{"dataId":"heeded"},{"dataId":"missed"}]}`)
	p.ask("ConfigPublishRequest", `{"dataId":"heeded","content":"1"}`)
	require.Equal(t, "heeded", p.next().DataID)
	p.ask("ConfigBatchListenRequest", `{"configListenContexts":[{"dataId":"heeded"}]}`)
	p.ask("ConfigPublishRequest", `{"dataId":"missed","content":"1"}`)
	told := map[string]int{}
	for told["missed"] < 1+maxReminders {
		told[p.next().DataID]++
	}
	require.Less(t, told["heeded"], maxReminders, "only a slow machine is reminded before it listens")
}

func TestBadMessagesAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	r := start(t)
	p := r.dial()
	refuses := func(code int, cause, kind, body string) {
		t.Helper()
		got := p.try(kind, body)
		require.Equal(t, []any{"ErrorResponse", code}, []any{got.kind, got.ErrorCode}, got.Message)
		require.Contains(t, got.Message, cause)
	}
	refuses(codeNoHandler, "LockOperationRequest", "LockOperationRequest", "{}")
	refuses(400, "port of type int", "InstanceRequest", `{"instance":{"port":"x"}}`)
	refuses(400, "instance is missing", "InstanceRequest", `{"serviceName":"a"}`)
	refuses(400, "type", "InstanceRequest", `{"serviceName":"a","instance":{"ip":"h","port":1}}`)
	refuses(400, "more than 10000", "BatchInstanceRequest", `{"instances":[{}`+strings.Repeat(",{}", maxFollowedEach)+"]}")
	refuses(501, "tag", "ConfigPublishRequest", `{"dataId":"a","content":"1","additionMap":{"tag":"beta"}}`)
	r.followed.Store(maxFollowed)
	refuses(429, "200000", "SubscribeServiceRequest", `{"serviceName":"a","subscribe":true}`)
	refuses(429, "200000", "ConfigBatchListenRequest", `{"configListenContexts":[{"dataId":"a"}]}`)

	_, err := p.Call(t.Context(), payload.Message{Type: "HealthCheckRequest", Body: make([]byte, web.MaxBodyBytes)})
	require.ErrorContains(t, err, "the limit is 4194304")
	p.ask("HealthCheckRequest", "{}")
}

func TestABatchReplacesTheLastAndCountsARepeatedInstanceOnce(t *testing.T) {
	t.Parallel()
	r := start(t)
	p := r.dial()
	for _, first := range []int{100, 200} {
		var listed, want []string
		for port := first; port < first+150; port++ {
			listed = append(listed, fmt.Sprintf(`{"ip":"10.0.0.1","port":%d,"healthy":false},{"ip":"10.0.0.1","port":%[1]d}`, port))
			want = append(want, fmt.Sprint(port))
		}
		p.ask("BatchInstanceRequest", `{"type":"batchRegisterInstance","serviceName":"cart","instances":[`+strings.Join(listed, ",")+`]}`)
		require.Equal(t, strings.Join(want, " "), r.list("serviceName=cart").String())
	}
}
