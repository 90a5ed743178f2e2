package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

// startBackups checks that each backup is sound, and has the write that was acknowledged just before it.
func (s *soak) startBackups() {
	c, roost, file := s.connect(), harness.Roost(s.t).Path, filepath.Join(s.t.TempDir(), "roost.bak")
	_, err := c.Create(harness.Context(s.t), "/before-backup", nil, client.CreateOptions{})
	s.unlessStopping("preparing for backups", err)
	s.repeat("backup", min(10*time.Second, *duration/6), func(ctx context.Context) error {
		written, err := c.Set(ctx, "/before-backup", nil, znode.AnyVersion)
		if err != nil {
			return err
		}
		from := pick(s.Servers)
		output, err := harness.Output(exec.CommandContext(ctx, roost, "backup", file,
			"--server", from.Addr, "--admin-token-file", filepath.Join(from.DataDir, admin.TokenFile)))
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		var found struct{ Zxid string }
		output, err = harness.Output(exec.CommandContext(ctx, roost, "verify", file, "--json"))
		err = errors.Join(err, json.Unmarshal([]byte(output), &found))
		if zxid, _ := strconv.ParseInt(found.Zxid, 0, 64); err != nil || zxid < written.Mzxid {
			err = errors.Join(err, fmt.Errorf("it should have zxid %d: %s", written.Mzxid, output))
		}
		s.unlessStopping("verifying a backup", err)
		return err
	})
}
