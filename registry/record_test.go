package registry

import (
	"encoding/json"
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/znode"
)

const springRecord = `{"name":"cart","id":"c1","address":"10.0.0.5","port":8080,"sslPort":null,
	"payload":{"@class":"` + SpringPayloadClass + `","id":"cart","name":"cart","metadata":{"instance_status":"UP"}},
	"registrationTimeUTC":1700000000000,"serviceType":"DYNAMIC","uriSpec":` + uriSpec + `}`

// with returns a record with one more field, or a later value for one.
func with(record, field string) string { return strings.TrimSuffix(record, "}") + "," + field + "}" }

func encode(t *testing.T, in *Instance) string {
	data, err := in.Encode()
	require.NoError(t, err)
	return string(data)
}

func TestNewRecordIsSprings(t *testing.T) {
	in := &Instance{Service: "cart", ID: "c1", Address: "10.0.0.5", Port: 8080, Weight: 1, Registered: time.UnixMilli(1700000000000)}
	require.JSONEq(t, with(springRecord, `"roost":{"version":1}`), encode(t, in))

	in.source.payloadClass = "com.example.Details"
	require.Contains(t, encode(t, in), `"payload":{"@class":"com.example.Details"`)
}

func TestDecodeReadsOtherWriters(t *testing.T) {
	const base = `{"address":"h","port":80}`
	metadata := func(fields string) string { return with(base, `"payload":{"metadata":{`+fields+`}}`) }
	for record, want := range map[string]string{
		springRecord:                                    "10.0.0.5:8080 UP",
		"\ufeff" + base + "\r\n":                        "h:80 UP",
		with(base, `"payload":"text"`):                  "h:80 UP",
		with(base, `"payload":["java.util.List",[1]]`):  "h:80 UP",
		with(base, `"payload":{"metadata":7}`):          "h:80 UP",
		with(base, `"enabled":false`):                   "h:80 OUT_OF_SERVICE",
		with(base, `"sslPort":443`):                     "h:443 UP tls",
		with(base, `"sslPort":0`):                       "h:80 UP tls",
		with(base, `"address":"[::1]"`):                 "[::1]:80 UP",
		metadata(`"instance_status":" "`):               "h:80 UP",
		metadata(`"instance_status":"up","n":{}`):       "h:80 UP",
		metadata(`"instance_status":"resting"`):         "h:80 RESTING",
		metadata(`"weight":0`):                          "h:80 OUT_OF_SERVICE",
		metadata(`"weight":"NaN","instance_status":""`): "h:80 UP",
	} {
		in, err := Decode([]byte(record))
		require.NoError(t, err, record)
		got := in.HostPort() + " " + string(in.Status())
		if in.TLS {
			got += " tls"
		}
		require.Equal(t, want, got, record)
	}
	for _, record := range []string{"", "null", "[]", "{}", "h:80", `{"address":"h"}`, with(base, `"port":70000`), with(base, `"address":"a@b/"`)} {
		_, err := Decode([]byte(record))
		require.ErrorIs(t, err, ErrBadRecord, record)
	}
}

func TestAnUpdateKeepsUnknownFields(t *testing.T) {
	const record = `{"name":"s","id":"i","address":"h","port":80,"sslPort":443,"serviceType":"STATIC","big":12345678901234567890,
		"payload":{"@class":"x.Y","extra":[true],"metadata":{"count":3,"instance_status":"UP"}},"roost":{"version":2,"tags":["a"]}}`
	in, err := Decode([]byte(record))
	require.NoError(t, err)
	require.Equal(t, map[string]string{"count": "3"}, in.Metadata)
	require.Equal(t, map[string]json.RawMessage{"tags": []byte(`["a"]`)}, in.Extensions)

	in.Drained = true
	require.JSONEq(t, with(strings.Replace(record, `"UP"`, `"OUT_OF_SERVICE"`, 1), `"enabled":false`), encode(t, in))
	require.Contains(t, encode(t, in), "12345678901234567890")
}

func TestInstancesSurviveTheirRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := &Instance{
			Service: "s", ID: rapid.StringN(1, 9, -1).Draw(t, "id"), Address: "h", Port: rapid.IntRange(1, 65535).Draw(t, "port"),
			TLS: rapid.Bool().Draw(t, "tls"), Zone: rapid.String().Draw(t, "zone"), Weight: rapid.Float64Range(0, MaxWeight).Draw(t, "weight"),
			Metadata: rapid.MapOf(rapid.StringN(0, 3, -1), rapid.String()).Draw(t, "metadata"),
			Health:   rapid.SampledFrom([]Status{Up, Down, Starting}).Draw(t, "health"),
			Drained:  rapid.Bool().Draw(t, "drained"), Permanent: rapid.Bool().Draw(t, "permanent"),
			source: source{noPayload: rapid.Bool().Draw(t, "noPayload")},
		}
		data, err := want.Encode()
		require.NoError(t, err)
		got, err := Decode(data)
		require.NoError(t, err)
		got.source = want.source
		require.Equal(t, want, got)

		name := nodename.Escape(want.ID)
		require.True(t, znode.ValidPath("/"+name) && !strings.Contains(name, "/"), name)
		id, err := url.PathUnescape(name)
		require.NoError(t, err)
		require.Equal(t, want.ID, id)
	})
}

func TestInvalidInstancesNameTheCause(t *testing.T) {
	for cause, edit := range map[string]func(*Instance){
		"service name": func(in *Instance) { in.Service = ".." },
		"address":      func(in *Instance) { in.Address = "http://h" },
		"port":         func(in *Instance) { in.Port = 0 },
		"weight":       func(in *Instance) { in.Weight = math.NaN() },
		"drain":        func(in *Instance) { in.Health = OutOfService },
		`"zone"`:       func(in *Instance) { in.Metadata = map[string]string{"zone": "east"} },
		"524288":       func(in *Instance) { in.Zone = strings.Repeat("z", maxRecordSize) },
		"reserved":     func(in *Instance) { in.Extensions = map[string]json.RawMessage{"heals": []byte("1")} },
		"not JSON":     func(in *Instance) { in.Extensions = map[string]json.RawMessage{"x": []byte("{")} },
	} {
		in := &Instance{Service: "s", ID: "i", Address: "h", Port: 80}
		edit(in)
		_, err := in.Encode()
		require.ErrorIs(t, err, ErrInvalid)
		require.ErrorContains(t, err, cause)
	}
}

// Any record that can be listed can be drained, and reads the same afterwards.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(springRecord))
	f.Add([]byte(`{"address":"h","sslPort":1,"enabled":false,"roost":{"health":"DOWN","metadata":{"weight":2}}}`))
	f.Add([]byte(`{"address":"h","port":1,"roost":{"health":"OUT_OF_SERVICE","metadata":{"instance_status":"OUT_OF_SERVICE"}}}`))
	f.Add([]byte(`{"Address":"h","PORT":1,"Enabled":true,"payload":null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		in, err := DecodeNode("/services/s/i", data)
		if err != nil {
			return
		}
		in.Drained = true
		again, err := Decode([]byte(encode(t, in)))
		require.NoError(t, err)
		require.Equal(t, []any{in.HostPort(), in.TLS, in.Zone, in.Weight, in.Metadata, true},
			[]any{again.HostPort(), again.TLS, again.Zone, again.Weight, again.Metadata, again.Drained})
	})
}

func FuzzParseOrders(f *testing.F) {
	f.Add([]byte(`{"roost":1,"orders":[{"czxid":7,"version":1,"drained":true}]}`))
	f.Add([]byte(`{"roost":2,"orders":[{"czxid":7}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if o, ok := parseOrders(data); ok {
			require.Equal(t, 1, o.Format)
		} else {
			require.Empty(t, o.Latest)
		}
	})
}
