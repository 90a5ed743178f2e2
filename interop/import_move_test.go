package interop

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

type hexZxid int64

func (z *hexZxid) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "0x%x", (*int64)(z))
	return err
}

func importCommand(t *testing.T, from, to string, flags ...string) *exec.Cmd {
	args := append([]string{"import-zookeeper", "--json", "--from", from, "--data-dir", to}, flags...)
	return exec.CommandContext(t.Context(), harness.Roost(t).Path, args...)
}

type importSummary struct {
	Nodes, Sessions int
	Zxid            hexZxid
	Digest          string
}

func mustImport(t *testing.T, from, to string, flags ...string) (summary importSummary) {
	t.Helper()
	output := harness.Run(t, importCommand(t, from, to, flags...))
	require.NoError(t, json.Unmarshal([]byte(output[strings.LastIndexByte(output, '{'):]), &summary), output)
	return summary
}

// fingerprint describes ZooKeeper's files under the directories.
func fingerprint(t *testing.T, dirs ...string) (files []string) {
	for _, dir := range dirs {
		require.NoError(t, filepath.Walk(filepath.Join(dir, "version-2"), func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				data, _ := os.ReadFile(path) //nolint:gosec // The files are the test's own. A folder has no data.
				files = append(files, fmt.Sprintf("%s %v %x", path, info.ModTime(), sha256.Sum256(data)))
			}
			return err
		}))
	}
	return files
}

// newestFirst returns the snapshots or the logs in one of ZooKeeper's directories.
func newestFirst(t *testing.T, dir, kind string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "version-2", kind+".*"))
	require.NoError(t, err)
	zxid := func(path string) int64 {
		n, err := strconv.ParseInt(strings.Split(filepath.Base(path), ".")[1], 16, 64)
		require.NoError(t, err)
		return n
	}
	slices.SortFunc(paths, func(a, b string) int { return int(zxid(b) - zxid(a)) })
	return paths
}

// requireEverySnapshotGives imports from each snapshot in turn. Those that were
// written under load hold part of what the logs hold, and each a different part.
func requireEverySnapshotGives(t *testing.T, want importSummary, dataDir, logDir string) {
	fuzzy := 0
	for i, snapshot := range newestFirst(t, dataDir, "snapshot") {
		alone := t.TempDir()
		require.NoError(t, os.Link(snapshot, filepath.Join(alone, filepath.Base(snapshot))))
		output, _ := harness.Output(importCommand(t, alone, t.TempDir(), "--snapshot-only"))
		if i == 0 && strings.Contains(output, "cut short") { // by the kill
			continue
		}
		if strings.Contains(output, "has seen changes up to zxid") {
			fuzzy++
		}
		require.Equal(t, want, mustImport(t, alone, t.TempDir(), "--from-log", logDir), snapshot)
	}
	require.Positive(t, fuzzy, "no snapshot was fuzzy")
}

// holder is testdata/java/Holder.java.
type holder struct {
	in  io.Writer
	out *bufio.Scanner
}

func startHolder(t *testing.T, servers string) holder {
	cmd := javaCommand(t, []string{"curator-recipes"}, "testdata/java/Holder.java", servers)
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, launch.StartChild(cmd))
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has ended it.
	return holder{in, bufio.NewScanner(out)}
}

func (h holder) says() string {
	h.out.Scan()
	return h.out.Text()
}

func TestImportKeepsEveryFieldAndAJavaClientsLock(t *testing.T) {
	t.Parallel()
	roost, config, logDir := harness.Roost(t), importConfig(), t.TempDir()
	config["dataLogDir"] = logDir
	roost.Args = []string{"--set", "znode.container.checkIntervalMs=200"} // which ZooKeeper takes outside zoo.cfg
	zk := harness.Start(t, launch.Options{Program: harness.ZooKeeper(t), Config: config}).Servers[0]
	java := startHolder(t, zk.Addr)
	client := importClient(t, zk.Addr)
	furnish(t, client)
	require.Equal(t, "holding", java.says())
	churn(t, zk.Addr, 1)
	want := readTree(t, client)
	require.NoError(t, zk.Kill())
	files := fingerprint(t, zk.DataDir, logDir)

	zk.Become(roost)
	require.Error(t, zk.Restart(harness.Context(t)))
	said, err := os.ReadFile(zk.LogFile)
	require.NoError(t, err)
	require.Contains(t, string(said), "roost import-zookeeper --from "+zk.DataDir)
	output, err := harness.Output(importCommand(t, zk.DataDir, zk.DataDir))
	require.Error(t, err)
	require.Contains(t, output, "--from-log")

	summary := mustImport(t, zk.DataDir, zk.DataDir, "--from-log", logDir)
	require.NoError(t, zk.Restart(harness.Context(t)))

	client, err = client.Resume(zk.Addr)
	require.NoError(t, err)
	defer client.Close()
	mustAll(t, client, rawzk.Auth(znode.SchemeDigest, importLogin))
	requireSameTree(t, want, readTree(t, client))
	fmt.Fprintln(java.in)
	require.Equal(t, "lost false, same session true, owner true", java.says())
	require.Equal(t, "rival beside it false, then with a higher token true", java.says())
	mustAll(t, client, rawzk.Delete("/box/last", -1))
	awaitGone(t, client, "/box")

	require.Equal(t, hexZxid(1)<<32, summary.Zxid)
	require.Equal(t, files, fingerprint(t, zk.DataDir, logDir))
	requireEverySnapshotGives(t, summary, zk.DataDir, logDir)
}

func TestImportReadsCompressedSnapshotsAndRefusesDamage(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"gz", "snappy"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			config, program := importConfig(), harness.ZooKeeper(t)
			config["snapshot.compression.method"] = method
			if method == "gz" { // and without digests, as before 3.6
				config["digest.enabled"] = "false"
			}
			zk := harness.Start(t, launch.Options{Program: program, Config: config}).Servers[0]
			client := importClient(t, zk.Addr)
			furnish(t, client)
			churn(t, zk.Addr, 2)
			want := readTree(t, client)
			require.NoError(t, zk.Kill())

			summary := mustImport(t, zk.DataDir, zk.DataDir)
			zk.Become(harness.Roost(t))
			require.NoError(t, zk.Restart(harness.Context(t)))
			requireSameTree(t, want, readTree(t, importClient(t, zk.Addr)))
			requireEverySnapshotGives(t, summary, zk.DataDir, zk.DataDir)

			snapshot := newestFirst(t, zk.DataDir, "snapshot")[1]
			require.True(t, strings.HasSuffix(snapshot, "."+method), snapshot)
			require.NoError(t, os.Remove(newestFirst(t, zk.DataDir, "snapshot")[0]))
			for _, path := range []string{newestFirst(t, zk.DataDir, "log")[1], snapshot} {
				data, err := os.ReadFile(path)
				require.NoError(t, err)
				data[30] ^= 0x55
				require.NoError(t, os.WriteFile(path, data, 0o600)) //nolint:gosec // The file is the test's own.
				target := filepath.Join(t.TempDir(), "new")
				output, err := harness.Output(importCommand(t, zk.DataDir, target))
				require.Error(t, err)
				require.Contains(t, output, path+" is damaged at byte ")
				require.NoDirExists(t, target)
			}
		})
	}
}

func TestImportOnEveryMemberStartsFromTheNewest(t *testing.T) {
	t.Parallel()
	roost := harness.Roost(t)
	cluster := harness.Start(t, launch.Options{Program: harness.ZooKeeper(t), Size: 3, Config: importConfig()})
	first, err := cluster.Leader(harness.Context(t))
	require.NoError(t, err)
	furnish(t, importClient(t, first.Addr))
	require.NoError(t, first.Kill()) // Its files miss the next epoch.
	second, err := cluster.Leader(harness.Context(t))
	require.NoError(t, err)
	client := importClient(t, second.Addr)
	churn(t, second.Addr, 3)
	mustAll(t, client, persistent("/acked", ""), rawzk.Create("/owned", nil, znode.Ephemeral))
	want := readTree(t, client)

	// One client will never come back, and another is writing when the end comes.
	leaver, err := rawzk.Dial(second.Addr, 5*time.Second)
	require.NoError(t, err)
	defer leaver.Close()
	mustAll(t, leaver, rawzk.Create("/acked/leaver", nil, znode.Ephemeral))
	writer, acked, writing := importClient(t, second.Addr), make(chan int), make(chan struct{})
	go func() {
		for n := 0; ; n++ {
			if _, err := writer.Call(rawzk.SetData("/acked", nil, int32(n))); err != nil {
				acked <- n
				return
			}
			if n == 20 {
				close(writing)
			}
		}
	}()
	select {
	case <-writing:
	case n := <-acked:
		t.Fatalf("only %d writes succeeded", n)
	}
	for _, s := range cluster.Servers {
		require.NoError(t, s.Kill())
	}
	version := <-acked

	for _, s := range cluster.Servers {
		summary := mustImport(t, s.DataDir, s.DataDir)
		require.Equal(t, s == first, int64(summary.Zxid) < client.LastZxid+1<<31, "server %d goes on from %#x", s.ID, summary.Zxid)
		s.Become(roost)
	}
	require.NoError(t, cluster.Start(harness.Context(t)))

	client, err = client.Resume(first.Addr)
	require.NoError(t, err)
	defer client.Close()
	mustAll(t, client, rawzk.Auth(znode.SchemeDigest, importLogin))
	awaitGone(t, client, "/acked/leaver")
	got := readTree(t, client)
	require.GreaterOrEqual(t, int(got["/acked"].Stat.Version), version)
	require.Equal(t, int32(2), got["/acked"].Stat.Cversion)
	require.True(t, strings.HasSuffix(string(got["/zookeeper/config"].Data), "\nversion=1"))
	for _, path := range []string{"/acked", "/zookeeper/config"} {
		want[path] = got[path]
	}
	requireSameTree(t, want, got)
	mustAll(t, client, rawzk.Request{Op: wire.OpCloseSession})
	awaitGone(t, importClient(t, second.Addr), "/owned")
}
