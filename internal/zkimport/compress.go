package zkimport

import (
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/golang/snappy"
)

const (
	gzipSuffix   = ".gz"
	snappySuffix = ".snappy"

	// snappy-java's stream is its magic, two ints of versions, then blocks that each
	// follow their length. It is not Snappy's standard framing.
	snappyMagic       = "\x82SNAPPY\x00"
	snappyHeaderBytes = len(snappyMagic) + 8
	// maxSnappyBlock is far above the 32 KiB blocks that ZooKeeper writes.
	maxSnappyBlock = 4 << 20
)

// decompress goes by the file's name, as ZooKeeper does.
func decompress(r io.Reader, name string) (io.Reader, error) {
	switch {
	case strings.HasSuffix(name, gzipSuffix):
		return gzip.NewReader(r)
	case strings.HasSuffix(name, snappySuffix):
		header := make([]byte, snappyHeaderBytes)
		_, err := io.ReadFull(r, header)
		if err == nil && string(header[:len(snappyMagic)]) != snappyMagic {
			err = errors.New("snappy: invalid header")
		}
		return &snappyReader{r: r}, err
	}
	return r, nil
}

type snappyReader struct {
	r                   io.Reader
	packed, block, rest []byte
}

func (s *snappyReader) Read(p []byte) (int, error) {
	for len(s.rest) == 0 {
		if err := s.nextBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *snappyReader) nextBlock() (err error) {
	var size uint32
	if err := binary.Read(s.r, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxSnappyBlock {
		return snappy.ErrTooLarge
	}
	s.packed = slices.Grow(s.packed[:0], int(size))[:size]
	if _, err := io.ReadFull(s.r, s.packed); err != nil {
		return err
	}
	if n, _ := snappy.DecodedLen(s.packed); n > maxSnappyBlock { // Decode repeats any error.
		return snappy.ErrTooLarge
	}
	s.block, err = snappy.Decode(s.block[:cap(s.block)], s.packed)
	s.rest = s.block
	return err
}
