package interop

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

func TestEnsemblesAreOperatedAlike(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		cluster := harness.Start(t, launch.Options{Program: program, Size: 2, Config: map[string]string{
			"reconfigEnabled": "true", "DigestAuthenticationProvider.superDigest": znode.DigestID("super:test"),
		}})
		t.Run("commands", func(t *testing.T) { operateWithCommands(t, cluster, program.Name()) })
		t.Run("reconfig", func(t *testing.T) { operateWithReconfig(t, cluster) })
	})
}

func operateWithCommands(t *testing.T, cluster *launch.Cluster, name string) {
	roost := func(args ...string) (string, error) {
		args = append(args, "--server", cluster.ConnectString(), "--connect-timeout", "30s")
		output, err := exec.Command(harness.Roost(t).Path, args...).CombinedOutput()
		return string(output), err
	}
	output, err := roost("status")
	require.NoError(t, err, output)
	require.Regexp(t, `leader +0x[0-9a-f]+ +0 +0 +\d+ +5 +3\.`, output)
	require.Contains(t, output, "follower")

	if output, err = roost("members", "list"); name == "roost" {
		require.NoError(t, err, output)
	} else {
		require.Error(t, err)
		require.Contains(t, output, "works only with roost")
	}
}

func operateWithReconfig(t *testing.T, cluster *launch.Cluster) {
	c, err := rawzk.Dial(cluster.Servers[0].Addr, 30*time.Second)
	require.NoError(t, err)
	defer c.Close()
	reconfig := func(joining, leaving, replacing string, version int64) (rawzk.Reply, error) {
		var body []byte
		for _, list := range []string{joining, leaving, replacing} {
			if list == "" {
				body = wire.AppendBytes(body, nil)
			} else {
				body = wire.AppendString(body, list)
			}
		}
		return c.Call(rawzk.Request{Op: wire.OpReconfig, Body: wire.AppendLong(body, version)})
	}
	refused := func(want znode.Error, joining, leaving, replacing string, version int64) {
		t.Helper()
		_, err := reconfig(joining, leaving, replacing, version)
		require.ErrorIs(t, err, want, "%q %q %q", joining, leaving, replacing)
	}
	ports, err := launch.ReservePorts(6)
	require.NoError(t, err)
	defer ports.Release()
	port := func(i int) string { return strconv.Itoa(ports.First + i) }
	absent := func(id int, role string) string {
		first := 3 * (id - 3)
		return "server." + strconv.Itoa(id) + "=127.0.0.1:" + port(first) + ":" + port(first+1) + ":" + role + ";127.0.0.1:" + port(first+2)
	}
	observer := absent(3, "observer")

	refused(znode.ErrBadVersion, "nonsense", "", "", 0)
	refused(znode.ErrBadArguments, "nonsense", "", "", -1)
	refused(znode.ErrBadArguments, "server.3=127.0.0.1:"+port(0)+":"+port(1), "", "", -1)
	refused(znode.ErrBadArguments, "server.3=127.0.0.1:"+port(0)+";"+port(2), "", "", -1)
	refused(znode.ErrBadArguments, "", "2", "", -1)
	refused(znode.ErrBadArguments, "", "", absent(3, "participant"), -1)
	refused(znode.ErrNoAuth, observer, "", "", -1)

	_, err = c.Call(rawzk.Auth(znode.SchemeDigest, "super:test"))
	require.NoError(t, err)
	refused(znode.ErrNewConfigNoQuorum, absent(3, "participant")+","+absent(4, "participant"), "2", "", -1)

	reply, err := reconfig(observer, "", "", -1)
	require.NoError(t, err)
	body := reply.Decoder()
	lines, hex, _ := strings.Cut(body.Text(), "\nversion=")
	require.Contains(t, strings.Split(lines, "\n"), observer)
	require.EqualValues(t, -1, body.Stat().Version)

	version, err := strconv.ParseInt(hex, 16, 64)
	require.NoError(t, err)
	reply, err = reconfig("", "3, 99", "", version)
	require.NoError(t, err)
	require.NotContains(t, reply.Decoder().Text(), observer)
	refused(znode.ErrBadVersion, observer, "", "", version)
}
