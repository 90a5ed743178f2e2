package member

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var spellings = map[string]string{
	"server.1=zk1:2888:3888":                        "server.1=zk1:2888:3888:participant",
	"2 = zk2:2888 ; 2181":                           "server.2=zk2:2888:2888:participant;0.0.0.0:2181",
	"server.0=10.0.0.1:2888:3888:OBSERVER;zk:2181":  "server.0=10.0.0.1:2888:3888:observer;zk:2181",
	"server.03=[::1]:2888:3888:participant;[::]:21": "server.3=[::1]:2888:3888:participant;[::]:21",
	"server.4=[fe80::1%eth0]:2888:observer":         "server.4=[fe80::1%eth0]:2888:2888:observer",
}

func TestLinesReadBackInZooKeepersForm(t *testing.T) {
	for line, want := range spellings {
		m, err := Parse(line)
		require.NoError(t, err)
		require.Equal(t, want, m.String())
	}
}

func TestABadLineNamesItsFault(t *testing.T) {
	for line, want := range map[string]string{
		"zk1:2888:3888":                      "there is no =",
		"server.x=zk:2888:3888":              `"x" is not a server id`,
		"server.-1=zk:2888:3888":             `"-1" is not a server id`,
		"server.1=":                          "it needs a host",
		"server.1=observer":                  "it needs a host",
		"server.1=zk":                        "it needs a host",
		"server.1=::1:2888:3888":             "it needs a host",
		"server.1=:2888:3888":                `"" is not a host`,
		"server.1=zk:2888:watcher":           `"watcher" is not a port`,
		"server.1=zk:0:3888":                 `"0" is not a port`,
		"server.1=zk:2888:3888;65536":        `"65536" is not a port`,
		"server.1=zk:2888:3888;2181;2281":    "TLS",
		"server.1=zk:2888:3888;;zk:2281":     "TLS",
		"server.1=a:2888:3888|b:2888:3888":   "only one peer address",
		"server.1=zk\nversion=1:2888:3888":   "is not a host",
		"server.1=http://zk.example:2888":    "is not a port",
		"server.1=zk.example/path:2888:3888": "is not a host",
	} {
		_, err := Parse(line)
		require.ErrorContains(t, err, want, line)
	}
}

func TestAListIsSortedAndCouldFormAnEnsemble(t *testing.T) {
	members, err := ParseList([]string{"10=c:1", "9=b:1"})
	require.NoError(t, err)
	require.Equal(t, []Member{{Slot: 9, PeerAddr: "b:1", ElectionPort: 1}, {Slot: 10, PeerAddr: "c:1", ElectionPort: 1}}, members)

	for want, lines := range map[string][]string{
		"server.1 is listed twice": {"1=a:1", "01=b:1"},
		"both have the address":    {"1=a:1:2", "2=a:1:3"},
		"not an observer":          {"1=a:1:2:observer"},
	} {
		_, err := ParseList(lines)
		require.ErrorContains(t, err, want)
	}
}

func FuzzALineSurvivesBeingWrittenAndRead(f *testing.F) {
	for line := range spellings {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if m, err := Parse(line); err == nil {
			again, err := Parse(m.String())
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
	})
}
