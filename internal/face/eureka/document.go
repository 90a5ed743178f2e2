package eureka

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/crc32"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// A reply is put together from fragments, one for each application, so a change
// costs the encoding and compression of one application and not of the registry.
// Deflate blocks that were compressed apart can be joined into one gzip stream.

// fragment makes each form when it is first asked for. So a registry that is only
// fetched with gzip never holds its text, which is many times the size.
type fragment struct {
	plain    func() []byte
	deflated func() deflated
}

type deflated struct {
	blocks []byte // whole ones, of which none is final
	sum    checksum
}

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	return w
}}

func newFragment(encode func() []byte) *fragment {
	return &fragment{sync.OnceValue(encode), sync.OnceValue(func() deflated {
		var out bytes.Buffer // it never fails a write
		plain, w := encode(), compressors.Get().(*flate.Writer)
		defer compressors.Put(w)
		w.Reset(&out)
		_, _ = w.Write(plain)
		_ = w.Flush()
		return deflated{bytes.Clone(out.Bytes()), checksumOf(plain)}
	})}
}

func literal(text string) *fragment { return newFragment(func() []byte { return []byte(text) }) }

// checksum is what a gzip stream ends with. Those of two texts can be joined
// without the texts, since a CRC is the remainder of a polynomial.
type checksum struct {
	crc, size uint32
	shift     uint32 // x to the power of the text's bits
}

// These are polynomials as the CRC has them, with x⁰ in the top bit.
const polynomialOne, polynomialByte = 1 << 31, 1 << (31 - 8)

func checksumOf(text []byte) checksum {
	c := checksum{crc32.ChecksumIEEE(text), uint32(len(text)), polynomialOne}
	for n, square := len(text), uint32(polynomialByte); n > 0; n, square = n/2, multiply(square, square) {
		if n%2 == 1 {
			c.shift = multiply(c.shift, square)
		}
	}
	return c
}

// multiply is modulo the CRC's polynomial.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.IEEE*(b&1)
	}
	return product
}

type document struct {
	parts   []*fragment
	gzipped func() []byte
}

const (
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" // deflate, with no name or time
	finalBlock = "\x03\x00"                                 // an empty one
)

func newDocument(parts ...*fragment) *document {
	return &document{parts, sync.OnceValue(func() []byte {
		var crc, size uint32
		pieces := [][]byte{[]byte(gzipHeader)}
		for _, part := range parts {
			d := part.deflated()
			pieces, crc, size = append(pieces, d.blocks), multiply(crc, d.sum.shift)^d.sum.crc, size+d.sum.size
		}
		trailer := binary.LittleEndian.AppendUint32([]byte(finalBlock), crc)
		return bytes.Join(append(pieces, binary.LittleEndian.AppendUint32(trailer, size)), nil)
	})}
}

// send ignores a client that leaves.
func (d *document) send(w http.ResponseWriter, compress bool) {
	var body net.Buffers
	if compress {
		w.Header().Set("Content-Encoding", "gzip")
		body = net.Buffers{d.gzipped()}
	} else {
		for _, part := range d.parts {
			body = append(body, part.plain())
		}
	}
	size := 0
	for _, piece := range body {
		size += len(piece)
	}
	w.Header().Set("Content-Length", strconv.Itoa(size))
	_, _ = body.WriteTo(w)
}

func acceptsGzip(header http.Header) bool {
	for coding := range strings.SplitSeq(strings.ToLower(strings.Join(header.Values("Accept-Encoding"), ",")), ",") {
		if name, weight, _ := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q="); name == "gzip" {
			return weight == "" || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
