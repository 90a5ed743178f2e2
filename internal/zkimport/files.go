package zkimport

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/roost/roost/internal/datadir"
)

// Folder is where ZooKeeper keeps its files, in both dataDir and dataLogDir.
const Folder = datadir.ZooKeeperFolder

// file is a snapshot or a log.
type file struct {
	path           string
	zxid           int64 // from its name
	size, modified int64
}

// listing is what a Source holds.
type listing struct {
	dataDir, logDir             string
	snapshots, logs             []file // oldest first
	currentEpoch, acceptedEpoch int64  // 0 for a standalone server
}

// Folders returns where the snapshots and the logs are.
func (s Source) Folders() (snapshots, logs string) {
	return folderIn(s.DataDir), folderIn(cmp.Or(s.LogDir, s.DataDir))
}

func list(src Source) (l *listing, err error) {
	l = new(listing)
	l.dataDir, l.logDir = src.Folders()
	if l.snapshots, err = numbered(l.dataDir, "snapshot."); err != nil {
		return nil, err
	}
	if l.logs, err = numbered(l.logDir, "log."); err != nil {
		return nil, err
	}
	switch {
	case len(l.snapshots) == 0 && len(l.logs) == 0:
		return nil, fmt.Errorf("%s holds none of ZooKeeper's files: give its dataDir, which has a folder %s", src.DataDir, Folder)
	case len(l.logs) == 0 && !src.SnapshotOnly:
		return nil, fmt.Errorf("%s %w, so all changes since the last snapshot would be lost", l.logDir, ErrNoLogs)
	}
	if l.currentEpoch, err = readEpoch(filepath.Join(l.dataDir, "currentEpoch")); err != nil {
		return nil, err
	}
	if l.acceptedEpoch, err = readEpoch(filepath.Join(l.dataDir, "acceptedEpoch")); err != nil {
		return nil, err
	}
	return l, nil
}

// folderIn returns dir's Folder, or else dir, which may be that folder or a copy of it.
func folderIn(dir string) string {
	inner := filepath.Join(dir, Folder)
	if _, err := os.Stat(inner); err != nil && !errors.Is(err, fs.ErrPermission) {
		return dir
	}
	return inner
}

// numbered returns the files in dir that are named prefix, a zxid in hexadecimal
// and perhaps the suffix of a compression.
func numbered(dir, prefix string) (files []file, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		digits, ok := strings.CutPrefix(entry.Name(), prefix)
		zxid, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimSuffix(digits, gzipSuffix), snappySuffix), 16, 63)
		if !ok || err != nil {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a file", path)
		}
		files = append(files, file{path, int64(zxid), info.Size(), info.ModTime().UnixNano()})
	}
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.zxid, b.zxid) })
	return files, nil
}

func readEpoch(path string) (int64, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	epoch, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 31)
	if err != nil {
		return 0, &Damage{Path: path, Cause: "it does not hold an epoch"}
	}
	return int64(epoch), nil
}
