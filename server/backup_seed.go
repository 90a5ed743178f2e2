package server

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/roost/roost/internal/wal"
)

// refuseStaleImport keeps the server from starting on an import, made in place,
// that ZooKeeper has since left behind, whether or not roost has served it.
func refuseStaleImport(cfg Config) error {
	begun := wal.Begun(cfg.DataDir)
	if begun.IsZero() {
		return nil
	}
	for _, dir := range []string{cfg.DataDir, cfg.LogDir} {
		folder := filepath.Join(dir, "version-2")
		theirs, _ := os.ReadDir(folder) // Most directories have none.
		for _, entry := range theirs {
			if info, err := entry.Info(); err == nil && dir != "" && info.ModTime().After(begun) {
				return fmt.Errorf("ZooKeeper has written %s since the import, so its latest changes would be lost. Stop it. "+
					"To keep them, move roost's seed, identity, snap and wal aside, and import again. "+
					"To keep roost's data instead, or if the files were only copied, move %s aside", filepath.Join(folder, entry.Name()), folder)
			}
		}
	}
	return nil
}
