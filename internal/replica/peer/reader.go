package peer

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/roost/roost/internal/replica/core"
)

const (
	readBufferBytes = 64 << 10
	lengthBytes     = 4
	// maxAway is how long a link may go unread while its reader works.
	maxAway = 10 * time.Millisecond
)

// reader passes on a link's messages, in order.
type reader struct {
	in      *bufio.Reader
	receive func(message []byte) // message is valid only during the call
	// idle is called before each wait for more. If it takes over maxAway, reading
	// goes on without it, in a goroutine from start.
	idle   func()
	start  func(func())
	failed chan error
}

// readMessages returns when r fails. A call of idle may still be running.
func readMessages(r io.Reader, receive func([]byte), idle func(), start func(func())) error {
	rd := &reader{bufio.NewReaderSize(r, readBufferBytes), receive, idle, start, make(chan error, 1)}
	start(rd.run)
	return <-rd.failed
}

func (r *reader) run() {
	relief := time.AfterFunc(math.MaxInt64, func() { r.start(r.run) })
	defer relief.Stop()
	for buf := make([]byte, lengthBytes); ; {
		message, err := r.next(buf)
		if err != nil {
			r.failed <- err
			return
		}
		if r.receive(message); cap(message) <= keepBufferBytes {
			buf = message
		}
		if !r.hasMessage() {
			relief.Reset(maxAway)
			if r.idle(); !relief.Stop() {
				return
			}
		}
	}
}

// next reads a message, into buf if it fits. buf has room for a length.
func (r *reader) next(buf []byte) ([]byte, error) {
	if _, err := io.ReadFull(r.in, buf[:lengthBytes]); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(buf[:lengthBytes])
	if size > core.MaxMessageBytes {
		return nil, fmt.Errorf("a message of %d bytes exceeds the limit of %d", size, core.MaxMessageBytes)
	}
	message := slices.Grow(buf[:0], int(size))[:size]
	_, err := io.ReadFull(r.in, message)
	return message, err
}

// hasMessage reports whether next would succeed without waiting.
func (r *reader) hasMessage() bool {
	b, _ := r.in.Peek(r.in.Buffered()) // cannot fail
	return len(b) >= lengthBytes && int64(binary.LittleEndian.Uint32(b)) <= int64(len(b)-lengthBytes)
}
