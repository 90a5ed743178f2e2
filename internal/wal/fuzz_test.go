package wal_test

import (
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wal/waltest"
)

// FuzzLog gives its frames a right checksum, or it would never get past the first.
func FuzzLog(f *testing.F) {
	const headerBytes = 40
	disk := new(waltest.Disk)
	add(f, open(f, disk), "a", "b")
	files := disk.Files()
	header, frames := files[firstSegment][:headerBytes:headerBytes], files[firstSegment][headerBytes:]
	salt := frames[:8]
	f.Add(frames[16:len(frames)/2], frames[len(frames)/2+16:], []byte("torn"))

	f.Fuzz(func(t *testing.T, first, second, tail []byte) {
		segment := header
		for _, body := range [][]byte{first, second} {
			sum := crc32.Update(binary.LittleEndian.Uint32(salt[4:])^uint32(len(segment)), crc32.MakeTable(crc32.Castagnoli), body)
			segment = binary.LittleEndian.AppendUint32(append(segment, salt...), uint32(len(body)))
			segment = append(binary.LittleEndian.AppendUint32(segment, sum), body...)
		}
		s, err := tryOpen(waltest.With(map[string][]byte{identityPath: files[identityPath], firstSegment: append(segment, tail...)}))
		if err != nil {
			require.ErrorIs(t, err, wal.ErrDamaged)
			return
		}
		lo, last := s.Bounds()
		require.Len(t, texts(t, s), int(last+1-lo))
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(encoded(f, ""))
	f.Add(encoded(f, "some state"))
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := decoded(data)
		require.LessOrEqual(t, len(text), len(data))
		if err != nil {
			require.Regexp(t, "damaged|newer roost", err.Error())
		}
	})
}
