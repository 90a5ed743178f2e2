package state

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

// A snapshot is a series of frames in the wire encoding, each holding whole items:
//
//	header    int format, long zxid, long digest, int sessions
//	session   long id, buf password, int timeout, int member, int generation
//	node      str name, buf data, bool sameACL, [ACL] unless that of the node before,
//	          int lifetime, long owner or ttl unless lifetime is 0,
//	          long czxid, ctime, mzxid, mtime, pzxid, int version, aversion, creates, children
//
// Nodes are in the order of znode.Record. Checksums are the container's job.
const (
	snapshotFormat = 1
	frameTarget    = 64 << 10  // bytes; a frame ends with the item that passes this
	maxFrame       = 256 << 20 // bytes; above the largest name, data and ACL together
)

// Snapshot is the state as it was at one moment.
type Snapshot struct {
	tree     *znode.Frozen
	sessions []session.Session
	zxid     int64
	digest   uint64
}

// Snapshot freezes the state, without copying the nodes. Call Release when done.
func (s *State) Snapshot() *Snapshot {
	return &Snapshot{s.tree.Freeze(), s.sessions.All(), s.zxid, s.Digest()}
}

// Release frees what the snapshot holds.
func (s *Snapshot) Release() { s.tree.Release() }

// WriteTo encodes the snapshot, and can be called only once. The state may change meanwhile.
func (s *Snapshot) WriteTo(w io.Writer) (written int64, err error) {
	b := make([]byte, wire.LengthSize, 2*frameTarget)
	flush := func(atLeast int) bool {
		if len(b) > atLeast {
			var n int
			n, err = w.Write(wire.EndFrame(b, 0))
			written, b = written+int64(n), b[:wire.LengthSize]
		}
		return err == nil
	}
	b = wire.AppendInt(wire.AppendLong(wire.AppendLong(wire.AppendInt(b, snapshotFormat), s.zxid), s.digest), len(s.sessions))
	slices.SortFunc(s.sessions, session.ByID) // not in Snapshot, which holds up writes
	for i := range s.sessions {
		if b = appendSession(b, &s.sessions[i]); !flush(frameTarget) {
			return written, err
		}
	}
	var lastACL []znode.ACL
	for r := range s.tree.Records() {
		if b, lastACL = appendNode(b, r, lastACL), r.ACL; !flush(frameTarget) {
			return written, err
		}
	}
	flush(wire.LengthSize)
	return written, err
}

func appendNode(b []byte, r *znode.Record, lastACL []znode.ACL) []byte {
	same := slices.Equal(r.ACL, lastACL)
	if b = wire.AppendBool(wire.AppendBytes(wire.AppendString(b, r.Name), r.Data), same); !same {
		b = wire.AppendACL(b, r.ACL)
	}
	if b = wire.AppendInt(b, int32(r.Lifetime.Kind)); r.Lifetime.Kind != znode.Forever {
		b = wire.AppendLong(b, r.Lifetime.Value)
	}
	for _, v := range [...]int64{r.Created.Zxid, r.Created.Time, r.Modified.Zxid, r.Modified.Time, r.Pzxid} {
		b = wire.AppendLong(b, v)
	}
	for _, v := range [...]int32{r.Version, r.Aversion, r.Creates, r.Children} {
		b = wire.AppendInt(b, v)
	}
	return b
}

// decodeNode reads into r, which holds the node before.
func decodeNode(d *wire.Decoder, r *znode.Record) {
	if r.Name, r.Data = d.Text(), d.Bytes(); !d.Bool() {
		// Later nodes share the list, so it must outlive this frame's buffer.
		own := wire.NewDecoder(wire.AppendACL(nil, d.ACL()))
		r.ACL = own.ACL()
	}
	if r.Lifetime = (znode.Lifetime{Kind: znode.LifetimeKind(d.Int())}); r.Lifetime.Kind != znode.Forever {
		r.Lifetime.Value = d.Long()
	}
	r.Created, r.Modified = znode.Stamp{Zxid: d.Long(), Time: d.Long()}, znode.Stamp{Zxid: d.Long(), Time: d.Long()}
	r.Pzxid, r.Version, r.Aversion, r.Creates, r.Children = d.Long(), d.Int(), d.Int(), d.Int(), d.Int()
}

// Load reads a snapshot, to the end of r.
func Load(r io.Reader) (*State, error) {
	in := frameReader{r: r}
	d := in.item()
	if format := d.Int(); format != snapshotFormat && !d.Failed() {
		return nil, fmt.Errorf("the snapshot's tree is in format %d, and this release reads only %d: upgrade roost", format, snapshotFormat)
	}
	s := &State{zxid: d.Long()}
	digest := uint64(d.Long())
	for n := d.Int(); n > 0 && !d.Failed(); n-- {
		s.sessions.Put(decodeSession(in.item()))
	}
	var loader znode.Loader
	var node znode.Record
	for s.tree == nil {
		if decodeNode(in.item(), &node); d.Failed() {
			return nil, in.failure()
		}
		if owner := session.ID(node.Lifetime.Session()); node.Lifetime.Kind == znode.WithSession {
			if _, ok := s.sessions.Get(owner); !ok {
				return nil, fmt.Errorf("the snapshot's node %q belongs to the unknown session %v", node.Name, owner)
			}
		}
		if err := loader.Add(&node); err != nil {
			return nil, fmt.Errorf("the snapshot is malformed: %w", err)
		}
		s.tree = loader.Tree()
	}
	if in.item(); !errors.Is(in.err, io.EOF) {
		return nil, in.failure()
	}
	if s.Digest() != digest {
		return nil, errors.New("the snapshot's nodes do not add up to its digest")
	}
	if err := s.findBuiltIns(); err != nil {
		return nil, fmt.Errorf("the snapshot %w", err)
	}
	return s, nil
}

type frameReader struct {
	r     io.Reader
	frame bytes.Buffer
	d     wire.Decoder
	err   error
}

// item returns the one decoder, placed at the next item. It has failed if there
// is none.
func (f *frameReader) item() *wire.Decoder {
	if len(f.d.Rest()) == 0 && !f.d.Failed() {
		if f.err = f.next(); f.err != nil {
			f.d.Fail()
		}
	}
	return &f.d
}

func (f *frameReader) next() error {
	var head [wire.LengthSize]byte
	if _, err := io.ReadFull(f.r, head[:]); err != nil {
		return err
	}
	d := wire.NewDecoder(head[:])
	size := int64(d.Int())
	if size <= 0 || size > maxFrame {
		return fmt.Errorf("a frame claims %d bytes", size)
	}
	f.frame.Reset()
	if _, err := io.CopyN(&f.frame, f.r, size); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	f.d = wire.NewDecoder(f.frame.Bytes())
	return nil
}

func (f *frameReader) failure() error {
	if f.err == nil {
		return errors.New("the snapshot is malformed")
	}
	return fmt.Errorf("reading the snapshot: %w", f.err)
}
