package proc

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCPUAgreesWithTheKernelsOwnAccount(t *testing.T) {
	used := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	for before < 100*time.Millisecond {
		before = used()
	}
	twice, err := CPU(os.Getpid(), os.Getpid())
	require.NoError(t, err)
	const tick = 20 * time.Millisecond
	require.Greater(t, twice/2, before-tick)
	require.Less(t, twice/2, used()+tick)
}

func TestResidentCountsOnlyPagesThatWereTouched(t *testing.T) {
	const size = 64 << 20
	resident := func() float64 {
		bytes, err := Resident(os.Getpid())
		require.NoError(t, err)
		return float64(bytes)
	}
	before := resident()
	memory, err := syscall.Mmap(-1, 0, 4*size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	require.NoError(t, err)
	defer func() { require.NoError(t, syscall.Munmap(memory)) }()
	for i := 0; i < size; i += os.Getpagesize() {
		memory[i] = 1
	}
	require.InDelta(t, size, resident()-before, size/4)
}

func TestWritingSeesOnlyFilesOpenForWriting(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	writing := func() bool {
		is, err := Writing(os.Getpid(), dir)
		require.NoError(t, err)
		return is
	}
	file, err := os.Create(filepath.Join(dir, "file"))
	require.NoError(t, err)
	require.True(t, writing())

	require.NoError(t, file.Close())
	file, err = os.Open(file.Name())
	require.NoError(t, err)
	defer file.Close()
	require.False(t, writing())
}
