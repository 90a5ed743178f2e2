package wal

import (
	"bytes"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Taking every stack stops the world, as a collection does. It can find a
// goroutine inside a system call only if it did not have to wait for that call.
func TestTheWorldCanStopDuringAQuickWriteOrSync(t *testing.T) {
	opened, err := OS{}.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	f := opened.(*osFile)
	defer f.Close()

	stop, stopped := make(chan struct{}), make(chan struct{})
	defer func() { close(stop); <-stopped }()
	go func() {
		defer close(stopped)
		for data := bytes.Repeat([]byte{1}, quickBytes); ; {
			select {
			case <-stop:
				return
			default:
			}
			f.spare = time.Hour // quick, whatever this disk is
			_, err := f.WriteAt(data, 0)
			assert.NoError(t, err)
			assert.NoError(t, f.Sync())
		}
	}()

	stacks := make([]byte, 1<<20)
	for _, method := range []string{"WriteAt", "Sync"} {
		inCall := regexp.MustCompile(`\[syscall.*\n(.+\n)*.*osFile\)\.` + method)
		require.Eventually(t, func() bool { return inCall.Match(stacks[:runtime.Stack(stacks, true)]) }, time.Minute, time.Millisecond, method)
	}
}
