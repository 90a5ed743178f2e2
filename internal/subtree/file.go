package subtree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roost/roost/internal/aclspec"
	"github.com/roost/roost/znode"
)

const (
	formatName    = "roost-export"
	formatVersion = 1

	// maxFileBytes bounds an import, which is checked whole, in memory, before
	// anything is written.
	maxFileBytes = 4 << 30
)

// Record is one line of an export: the header, a node, or the end mark that
// shows the file to be complete.
type Record struct {
	Format  string `json:"format,omitzero"`
	Version int    `json:"version,omitzero"`

	Path string `json:"path,omitzero"` // with the exported node as "/"
	Data
	ACL       []string `json:"acl,omitzero"`
	Container bool     `json:"container,omitzero"`
	TTL       int64    `json:"ttlMs,omitzero"`

	End bool `json:"end,omitzero"`
}

// Data is a node's data in JSON: text if it is UTF-8, else base64, and neither
// if it is null.
type Data struct {
	Text   *string `json:"data,omitzero"`
	Base64 []byte  `json:"base64,omitzero"`
}

// NewData picks the form for data.
func NewData(data []byte) Data {
	if data != nil && utf8.Valid(data) {
		return Data{Text: new(string(data))}
	}
	return Data{Base64: data}
}

func (d Data) dataBytes() int {
	if d.Text != nil {
		return len(*d.Text)
	}
	return len(d.Base64)
}

// Entry is a node to import.
type Entry struct {
	Path string // with the imported node as "/"
	Data []byte
	ACL  []znode.ACL // nil if the export left ACLs out
	Mode znode.Mode  // Persistent, Container or TTL
	TTL  time.Duration
}

// Read reads a whole export, and returns its nodes with parents before children.
func Read(r io.Reader) ([]Entry, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if int64(len(text)) > maxFileBytes {
		return nil, fmt.Errorf("it is over the limit of %d GiB: export and import smaller subtrees", maxFileBytes>>30)
	}

	f := file{entries: map[string]Entry{}}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	for {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n"))
		if start == len(text) {
			return f.sorted()
		}
		var record Record
		err := f.explain(record.decode(decoder, text), &record)
		if err == nil {
			err = f.add(&record)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(text[:start], []byte("\n")), err)
		}
	}
}

// decode reads the next record from a decoder over text.
func (r *Record) decode(decoder *json.Decoder, text []byte) error {
	start := decoder.InputOffset()
	if err := decoder.Decode(r); err != nil {
		return err
	}
	if !utf8.Valid(text[start:decoder.InputOffset()]) { // which the decoder has silently replaced
		return errors.New("the text is not UTF-8: save the file as UTF-8")
	}
	return nil
}

// file is what has been read so far.
type file struct {
	begun, ended bool
	entries      map[string]Entry
}

// explain puts the header's faults before the decoder's, and rewords those.
func (f *file) explain(err error, r *Record) error {
	switch wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err); {
	case !f.begun && r.Format != formatName:
		return fmt.Errorf(`this is not an export, which starts with {"format":%q,"version":%d}`, formatName, formatVersion)
	case !f.begun && r.Version > formatVersion:
		return fmt.Errorf("the format's version is %d, and this roost reads version %d: use a newer roost", r.Version, formatVersion)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the file is cut short")
	case isWrongType && wrongType.Field != "":
		return fmt.Errorf("%q cannot be a JSON %s", strings.TrimPrefix(wrongType.Field, "Data."), wrongType.Value)
	case isWrongType:
		return fmt.Errorf("a JSON %s stands where an object should", wrongType.Value)
	}
	return err
}

func (f *file) add(r *Record) error {
	switch {
	case !f.begun && (r.Version != formatVersion || r.Path != ""):
		return fmt.Errorf(`the header must be {"format":%q,"version":%d}`, formatName, formatVersion)
	case !f.begun:
		f.begun = true
		return nil
	case r.Format != "":
		return errors.New("a second export starts here: import one at a time")
	case r.End && r.Path == "":
		f.ended = true
		return nil
	case r.Path == "":
		return errors.New(`"path" is missing`)
	case r.Text != nil && r.Base64 != nil:
		return errors.New(`there is both "data" and "base64"`)
	case r.ACL != nil && len(r.ACL) == 0:
		return errors.New(`"acl" is empty`)
	case r.Container && r.TTL != 0:
		return errors.New(`there is both "container" and "ttlMs"`)
	case r.TTL < 0 || r.TTL > znode.MaxTTL:
		return fmt.Errorf(`"ttlMs" must be from 1 to %d`, int64(znode.MaxTTL))
	}
	if err := znode.CheckPath(r.Path); err != nil {
		return fmt.Errorf("%s", err.Error()) // the file's fault, so not ErrInvalidPath, which blames the caller
	}
	if _, seen := f.entries[r.Path]; seen {
		return fmt.Errorf("%s appears twice", r.Path)
	}

	entry := Entry{Path: r.Path, Data: r.Base64}
	if r.Text != nil {
		entry.Data = []byte(*r.Text)
	}
	if r.Container {
		entry.Mode = znode.Container
	} else if r.TTL != 0 {
		entry.Mode, entry.TTL = znode.TTL, time.Duration(r.TTL)*time.Millisecond
	}
	for _, spec := range r.ACL {
		acl, err := aclspec.Parse(spec)
		if err != nil {
			return err
		}
		if acl.Scheme == znode.SchemeAuth {
			return fmt.Errorf("ACL entry %q names nobody in a file: use the digest scheme", spec)
		}
		entry.ACL = append(entry.ACL, acl)
	}
	f.entries[r.Path] = entry
	return nil
}

func (f *file) sorted() ([]Entry, error) {
	switch {
	case !f.begun:
		return nil, errors.New("it is empty")
	case !f.ended:
		return nil, errors.New(`it is cut short: an export ends with {"end":true}`)
	case len(f.entries) == 0:
		return nil, errors.New("it holds no nodes")
	}
	entries := make([]Entry, 0, len(f.entries))
	for _, path := range slices.Sorted(maps.Keys(f.entries)) {
		parent, _ := znode.Split(path)
		if _, ok := f.entries[parent]; !ok {
			return nil, fmt.Errorf("it holds %s but not its parent, %s", path, parent)
		}
		entries = append(entries, f.entries[path])
	}
	return entries, nil
}
