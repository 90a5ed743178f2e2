package server

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/roost/roost/internal/rawzk"
)

func TestNothingIsLostOnARealFullDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil {
		t.Skipf("this user cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	cfg := Config{DataDir: filepath.Join(dir, "data"), Listen: "127.0.0.1:0"}

	// The disk fills under the next segment, and then, twice, under the log itself.
	var acknowledged []string
	for round := range 3 {
		s, err := Start(cfg)
		if err == nil {
			if c, err := rawzk.Dial(s.Addr(), patientSession); err == nil {
				acknowledged = append(acknowledged, createUntilRefused(t, adopt(t, c, nil), fmt.Sprint("/round", round, "-"))...)
			}
			<-s.Done()
			err = s.Err()
		}
		require.ErrorIs(t, err, unix.ENOSPC)
		require.ErrorContains(t, err, cfg.DataDir)
		require.ErrorIs(t, os.WriteFile(filepath.Join(dir, "ballast"), make([]byte, 5<<20), 0o600), unix.ENOSPC)
	}
	require.NotEmpty(t, acknowledged)

	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", unix.MS_REMOUNT, "size=64m"))
	p := connect(t, serve(t, cfg).Addr())
	expectAll(t, p, acknowledged)
	p.must(create("/after"))
}
