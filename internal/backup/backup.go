// Package backup is the backup file: a snapshot of the state, in the container
// that package wal gives its own. docs/formats.md has the layout.
package backup

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wal"
)

const magic = "roostbak"

// ErrNotBackup reports a file of some other kind.
var ErrNotBackup = errors.New("is not a roost backup")

// Header says what a backup is of.
type Header struct {
	Zxid  int64 // of the last change that it holds
	Taken time.Time
}

// Encode writes a backup of snapshot, whose session passwords it blanks first.
func Encode(w io.Writer, snapshot *state.Snapshot, taken time.Time) error {
	snapshot.ForgetPasswords()
	_, err := wal.EncodeAs(magic, w, wal.Position{Index: uint64(snapshot.Zxid()), Term: uint64(taken.UnixMilli())}, func(w io.Writer) error {
		_, err := snapshot.WriteTo(w)
		return err
	})
	return err
}

// Decode reads a whole backup. Errors call it name.
func Decode(r io.Reader, name string) (h Header, s *state.State, err error) {
	h, err = scan(r, name, func(contents io.Reader) (err error) {
		s, err = state.Load(contents)
		return err
	})
	if err == nil && s.Zxid() != h.Zxid {
		err = fmt.Errorf("%s is %w: its header and its tree have different zxids", name, wal.ErrDamaged)
	}
	return h, s, err
}

// ReadFile is Decode of the file at path.
func ReadFile(path string) (Header, *state.State, error) {
	f, err := os.Open(path)
	if err != nil {
		return Header{}, nil, err
	}
	defer f.Close()
	return Decode(f, path)
}

// scan checks every checksum, while read takes the contents to their end.
func scan(r io.Reader, name string, read func(io.Reader) error) (Header, error) {
	buffered := bufio.NewReader(r)
	if err := checkMagic(buffered, name); err != nil {
		return Header{}, err
	}
	contents, err := wal.DecodeAs(magic, buffered, name)
	if err == nil {
		if err = read(contents); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		} else if _, end := buffered.ReadByte(); end == nil {
			err = &wal.Damage{Cause: "more bytes follow its end"}
		}
	}
	if damage, ok := errors.AsType[*wal.Damage](err); ok { // whose remedy is for a data directory
		return Header{}, fmt.Errorf("%s is %w: %s", name, wal.ErrDamaged, damage.Cause)
	} else if err != nil {
		return Header{}, err
	}
	return Header{Zxid: int64(contents.Index), Taken: time.UnixMilli(int64(contents.Term))}, nil
}

func checkMagic(r *bufio.Reader, name string) error {
	start, err := r.Peek(len(magic))
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if string(start) != magic {
		return fmt.Errorf("%s %w", name, ErrNotBackup)
	}
	return nil
}

// Save stores at path the backup that produce writes, for its owner's eyes only.
// It replaces an older backup, but no other file, and only once the new one is
// on disk and has passed its checksums.
func Save(path string, produce func(io.Writer) error) (h Header, err error) {
	if err := checkReplaceable(path); err != nil {
		return h, err
	}
	removeAbandoned(filepath.Dir(path))
	err = wal.WriteFile(path, func(file io.Writer) error {
		r, w := io.Pipe()
		produced := make(chan error, 1)
		go func() {
			err := produce(w)
			produced <- err
			w.Close()
		}()
		h, err = scan(io.TeeReader(r, file), "the new backup", func(contents io.Reader) error {
			_, err := io.Copy(io.Discard, contents)
			return err
		})
		r.Close()
		if cause := <-produced; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
			return cause
		}
		return err
	})
	return h, err
}

// abandonedAfter is twice what a server allows for a whole backup.
const abandonedAfter = time.Hour

// unfinished matches the names under which wal.WriteFile writes.
var unfinished = regexp.MustCompile(`\.[A-Z2-7]{8}\.tmp$`)

// removeAbandoned removes what killed backups left in dir, whatever they were to be
// called. A failure is no reason to go without a backup.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); unfinished.MatchString(path) {
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter && checkReplaceable(path) == nil {
				_ = os.Remove(path)
			}
		}
	}
}

func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("%w: make that directory first", err)
		}
		return nil
	} else if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s %w, so it is not replaced: name a file", path, ErrNotBackup)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := checkMagic(bufio.NewReader(f), path); err != nil && info.Size() > 0 { // as mktemp leaves one
		return fmt.Errorf("%w, so it is not replaced", err)
	}
	return nil
}
