package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/roost/roost/internal/wal"
)

const (
	// ZooKeeperFolder is where ZooKeeper keeps its files, in both dataDir and dataLogDir.
	ZooKeeperFolder = "version-2"

	sourceName   = "imported-from"
	sourceFormat = 1
)

// Source says where an import came from, and how new the files there were.
type Source struct {
	Format   int       `json:"format"`
	Folders  []string  `json:"folders"`
	Modified time.Time `json:"modified"`
}

// NoteSource looks at ZooKeeper's folders. Call it before reading them.
func NoteSource(folders ...string) (Source, error) {
	source := Source{Format: sourceFormat}
	for _, folder := range folders {
		abs, err := filepath.Abs(folder)
		if err != nil {
			return source, err
		}
		source.Folders = append(source.Folders, abs)
	}
	_, source.Modified = newestIn(source.Folders)
	return source, nil
}

// Save leaves the note in the directory that was seeded, for CheckImport.
func (s Source) Save(dir string) error {
	return wal.WriteFile(filepath.Join(dir, sourceName), func(w io.Writer) error { return json.NewEncoder(w).Encode(s) })
}

// CheckImport fails if serving dir would lose data of ZooKeeper's: that in dir which
// was never imported, or whatever it has written since the import. Files in dir and
// logDir count at every start, and those elsewhere until the import is first served.
func CheckImport(dir, logDir string) error {
	begun := wal.Begun(dir)
	beside := []string{filepath.Join(dir, ZooKeeperFolder)}
	if begun.IsZero() {
		if file, _ := newestIn(beside); file == "" {
			return nil
		}
		return fmt.Errorf("%s holds ZooKeeper's data and none of roost's, so its nodes would seem to be gone: "+
			"stop ZooKeeper and convert them with roost import-zookeeper --from %[1]s --data-dir %[1]s, or give roost another data directory", dir)
	}
	if logDir != "" {
		beside = append(beside, filepath.Join(logDir, ZooKeeperFolder))
	}
	if file, modified := newestIn(beside); modified.After(begun) {
		return staleImport(file, "move "+filepath.Dir(file)+" aside")
	}
	if _, err := os.Stat(wal.SeedIn(dir)); err != nil {
		return nil //nolint:nilerr // The seed has gone, or opening dir will say what is wrong.
	}
	path := filepath.Join(dir, sourceName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) { // a restore
		return nil
	} else if err != nil {
		return err
	}
	var source Source
	if json.Unmarshal(text, &source) != nil || source.Format != sourceFormat {
		return fmt.Errorf("%s is damaged, or of a newer roost. If ZooKeeper has not run since the import, delete that file", path)
	}
	if file, modified := newestIn(source.Folders); modified.After(source.Modified) {
		return staleImport(file, "delete "+path)
	}
	return nil
}

func staleImport(file, override string) error {
	return fmt.Errorf("ZooKeeper has written %s since the import, so its latest changes would be lost. Stop it. "+
		"To keep them, move roost's seed, identity, snap and wal aside, and import again. "+
		"To keep roost's data instead, or if the files were only copied, %s", file, override)
}

// newestIn returns the file that was written last. Folders may be missing.
func newestIn(folders []string) (file string, modified time.Time) {
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && (file == "" || info.ModTime().After(modified)) {
				file, modified = filepath.Join(folder, entry.Name()), info.ModTime()
			}
		}
	}
	return file, modified
}
