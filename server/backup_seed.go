package server

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/roost/roost/internal/wal"
)

// refuseStaleImport keeps the server from starting on an import, made in place,
// that ZooKeeper has since left behind.
func refuseStaleImport(cfg Config) error {
	path := wal.SeedIn(cfg.DataDir)
	seed, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // There is none, or opening the directory will say what is wrong.
	}
	for _, dir := range []string{cfg.DataDir, cfg.LogDir} {
		folder := filepath.Join(dir, "version-2")
		theirs, _ := os.ReadDir(folder) // Most directories have none.
		for _, entry := range theirs {
			if info, err := entry.Info(); err == nil && dir != "" && info.ModTime().After(seed.ModTime()) {
				return fmt.Errorf("ZooKeeper has written %s since the import, so its latest changes would be lost: stop it, delete %s and import again",
					filepath.Join(folder, entry.Name()), path)
			}
		}
	}
	return nil
}
