package wal_test

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wal/waltest"
)

var somewhere = wal.Position{Index: 7, Term: 3}

func encoded(t testing.TB, text string) []byte {
	var buf bytes.Buffer
	size, err := wal.EncodeSnapshot(&buf, somewhere, contents(text))
	require.NoError(t, err)
	require.EqualValues(t, len(text), size)
	return buf.Bytes()
}

func decoded(data []byte) (string, error) {
	r, err := wal.DecodeSnapshot(bytes.NewReader(data), "test")
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(r)
	return string(text), err
}

func TestSnapshotReadsBackAtAnySize(t *testing.T) {
	const chunk = 256 << 10
	for _, size := range []int{0, 1, chunk - 1, chunk, chunk + 1, 3 * chunk} {
		text := strings.Repeat("0123456", size)[:size]
		got, err := decoded(encoded(t, text))
		require.NoError(t, err)
		require.Equal(t, text, got)
	}
}

func TestSnapshotCutOrDamagedAnywhereIsAReadError(t *testing.T) {
	const text = "the contents of a snapshot"
	data := encoded(t, text)
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 1
		zeroed := append(slices.Clone(data[:i]), make([]byte, len(data)-i)...)
		for _, bad := range [][]byte{data[:i], flipped, zeroed} {
			got, err := decoded(bad)
			require.Error(t, err, "byte %d", i)
			require.True(t, strings.HasPrefix(text, got), "no unchecked byte is handed out")
		}
	}
}

func TestSnapshotThatCannotBeWrittenLeavesNoFile(t *testing.T) {
	disk := new(waltest.Disk)
	s := open(t, disk)
	before := disk.Files()
	disk.Intercept(func(op waltest.Op, _ string) error {
		if op == waltest.Write {
			return syscall.ENOSPC
		}
		return nil
	})
	_, err := s.SaveSnapshot(somewhere, contents("state"))
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, before, disk.Files())
}

func TestSnapshotCountsOnlyOnceTheLogNamesIt(t *testing.T) {
	disk := new(waltest.Disk)
	s := open(t, disk)
	add(t, s, "a")
	_, err := s.SaveSnapshot(somewhere, contents("state"))
	require.NoError(t, err)
	disk.Kill()

	s = open(t, disk)
	require.Zero(t, s.State().Snapshot)
	_, err = s.OpenSnapshot(somewhere)
	require.ErrorContains(t, err, "is missing")
}
