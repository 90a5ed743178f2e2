package interop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/registry"
)

func mixDiscovery(t *testing.T, c *client.Client, curator *recipePeer) {
	ctx := harness.Context(t)
	r := registry.New(c, registry.Options{})

	// Curator reads ours into Spring's payload class, and its provider leaves out a drained one.
	_, err := r.Register(ctx, registry.Instance{
		Service: "cart", ID: "a", Address: "10.0.0.1", Port: 8080, Zone: "west", Weight: 2, Metadata: map[string]string{"v": "7"},
	})
	require.NoError(t, err)
	_, err = r.RegisterPermanent(ctx, registry.Instance{Service: "cart", ID: "b", Address: "10.0.0.2", Port: 8443, TLS: true, Drained: true})
	require.NoError(t, err)
	const a = "a http://10.0.0.1:8080 DYNAMIC {instance_status=UP, v=7, weight=2, zone=west}"
	require.Equal(t, "["+a+", b https://10.0.0.2:8443 PERMANENT {instance_status=OUT_OF_SERVICE}]", curator.ask(t, "query spring cart"))
	require.Equal(t, "["+a+"]", curator.ask(t, "provide spring cart"))

	// A drain of a Registration gives the service's node data, which is not an instance.
	require.NoError(t, r.Drain(ctx, "cart", "a"))
	require.Equal(t, "[]", curator.ask(t, "provide spring cart"))
	require.NoError(t, r.Undrain(ctx, "cart", "a"))
	require.Equal(t, "["+a+"]", curator.ask(t, "provide spring cart"))

	// A reader with no payload class takes ours without a payload.
	_, err = registry.New(c, registry.Options{NoPayload: true}).Register(ctx, registry.Instance{
		Service: "bare", ID: "c", Address: "10.0.0.3", Port: 80, Zone: "west",
	})
	require.NoError(t, err)
	require.Equal(t, "[c http://10.0.0.3:80 DYNAMIC null]", curator.ask(t, "provide plain bare"))

	// We read Curator's, and it still reads them after we have drained one.
	require.Equal(t, "true", curator.ask(t, "register spring stock"))
	require.Equal(t, "true", curator.ask(t, "register plain stock"))
	list, err := r.Instances(ctx, "stock")
	require.NoError(t, err)
	require.Len(t, list.Up, 2)
	plain, spring := list.Up[0], list.Up[1]
	require.Equal(t, []any{"plain", "10.0.0.9:9000"}, []any{plain.ID, plain.HostPort()})
	require.Equal(t, []any{"spring", "east", map[string]string{"built": "java"}}, []any{spring.ID, spring.Zone, spring.Metadata})

	require.NoError(t, r.Drain(ctx, "stock", "spring"))
	require.Equal(t, "[plain http://10.0.0.9:9000 DYNAMIC null]", curator.ask(t, "provide spring stock"))
	require.NoError(t, r.Undrain(ctx, "stock", "spring"))
	require.NoError(t, r.Deregister(ctx, "stock", "plain"))
	require.Equal(t, "[spring http://10.0.0.9:9000 DYNAMIC {built=java, instance_status=UP, zone=east}]", curator.ask(t, "provide spring stock"))
}
