package eureka

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// A reply is put together from fragments, one for each application, so a change
// costs the encoding and compression of one application and not of the registry.
// Deflate blocks that were compressed apart can be joined into one gzip stream.

type fragment struct {
	plain    []byte
	deflated func() []byte // whole blocks, of which none is final
}

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	return w
}}

func newFragment(plain []byte) *fragment {
	return &fragment{plain, sync.OnceValue(func() []byte {
		var out bytes.Buffer // it never fails a write
		w := compressors.Get().(*flate.Writer)
		defer compressors.Put(w)
		w.Reset(&out)
		_, _ = w.Write(plain)
		_ = w.Flush()
		return out.Bytes()
	})}
}

type document struct {
	parts   []*fragment
	size    int
	gzipped func() []byte
}

const (
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" // deflate, with no name or time
	finalBlock = "\x03\x00"                                 // an empty one
)

func newDocument(parts ...*fragment) *document {
	d := &document{parts: parts}
	for _, part := range parts {
		d.size += len(part.plain)
	}
	d.gzipped = sync.OnceValue(func() []byte {
		pieces, sum := [][]byte{[]byte(gzipHeader)}, uint32(0)
		for _, part := range parts {
			pieces, sum = append(pieces, part.deflated()), crc32.Update(sum, crc32.IEEETable, part.plain)
		}
		trailer := binary.LittleEndian.AppendUint32([]byte(finalBlock), sum)
		return bytes.Join(append(pieces, binary.LittleEndian.AppendUint32(trailer, uint32(d.size))), nil)
	})
	return d
}

// send ignores a client that leaves.
func (d *document) send(w http.ResponseWriter, compress bool) {
	if compress {
		w.Header().Set("Content-Encoding", "gzip")
		d = newDocument(newFragment(d.gzipped()))
	}
	w.Header().Set("Content-Length", strconv.Itoa(d.size))
	for _, part := range d.parts {
		_, _ = w.Write(part.plain)
	}
}

func acceptsGzip(header http.Header) bool {
	for coding := range strings.SplitSeq(strings.ToLower(strings.Join(header.Values("Accept-Encoding"), ",")), ",") {
		if name, weight, _ := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q="); name == "gzip" {
			return weight == "" || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
