package client

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/roost/roost/znode"
)

const (
	readBufferSize = 32 << 10
	// flushSize is the most bytes that wait to be merged into one write. Past
	// it the library's sender waits for the socket.
	flushSize = 64 << 10
)

// A link is one connection of a session, with the zk.Conn that encodes its
// requests and matches its replies.
//
// The library never reconnects. Left to itself it would carry queued requests
// into a new session, restore watches in a way that can miss changes, and sleep
// a second between passes. So each zk.Conn gets one socket, whose handshake is
// already done, and ends with it. The link is the net.Conn in between: it
// replays the handshake, buffers reads, merges writes, and adds the session's
// own frames.
type link struct {
	net.Conn
	session  *session
	address  string
	library  *zk.Conn
	maxReply int

	down     chan struct{} // closed once the socket has failed
	downOnce sync.Once
	reason   error // set before down is closed

	heartbeats chan struct{} // gets a value for each heartbeat answered
	calls      atomic.Int32  // how many are inside the library
	abandoned  abandonedCalls
	creates    unansweredCreates

	// Used only by the library's receiver.
	in        *bufio.Reader
	madeUp    []byte // to be read before anything from the socket
	frameLeft int    // bytes of the current frame that are still to be read
	eventPath string // of the event that the library has just taken

	greeted bool // the library has written its handshake

	outMu   sync.Mutex
	out     []byte // frames that wait for the socket
	writeMu sync.Mutex
	spare   []byte // guarded by writeMu
	wake    chan struct{}

	// The steps of stopping the library: see retire.
	stopReading func()
	readingDone chan struct{}
	release     func()
	released    chan struct{}
}

func newLink(s *session, socket net.Conn, address string, greeting []byte, config *Config) (*link, error) {
	l := &link{
		Conn: socket, session: s, address: address, maxReply: config.MaxReplySize,
		in: bufio.NewReaderSize(socket, readBufferSize), madeUp: greeting,
		down: make(chan struct{}), heartbeats: make(chan struct{}, 1), wake: make(chan struct{}, 1),
		readingDone: make(chan struct{}), released: make(chan struct{}),
	}
	l.stopReading = sync.OnceFunc(func() { close(l.readingDone) })
	l.release = sync.OnceFunc(func() { close(l.released) })
	dialed := false
	dial := func(string, string, time.Duration) (net.Conn, error) {
		if dialed {
			return nil, net.ErrClosed
		}
		dialed = true
		return l, nil
	}
	sendBuffer := func(c *zk.Conn) {
		if config.MaxRequestSize > DefaultMaxRequestSize {
			zk.WithMaxConnBufferSize(4 + config.MaxRequestSize)(c)
		}
	}
	// The library wants an address that it can resolve. Nothing dials it.
	library, _, err := zk.Connect([]string{"127.0.0.1"}, s.Timeout(), zk.WithDialer(dial), sendBuffer,
		zk.WithLogger(silence{}), zk.WithLogInfo(false), zk.WithEventCallback(l.noteEvent))
	if err != nil {
		socket.Close()
		return nil, err
	}
	l.library = library
	go l.run()
	return l, nil
}

type silence struct{}

func (silence) Printf(string, ...any) {}

// fail ends the link. Calls in flight on it return errLinkDown.
func (l *link) fail(reason error) {
	l.downOnce.Do(func() {
		l.reason = reason
		close(l.down)
		l.Conn.Close()
	})
}

func (l *link) isDown() bool {
	select {
	case <-l.down:
		return true
	default:
		return false
	}
}

// run writes merged frames until the link fails, and then stops the library.
func (l *link) run() {
	for {
		select {
		case <-l.wake:
			runtime.Gosched() // let the callers that are ready add their requests
			l.flush()
		case <-l.down:
			<-l.readingDone
			l.library.Close()
			l.release() // Close drops its request if the sender stalls for two seconds
			return
		}
	}
}

// retire hides the socket's failure from the library until it has been closed:
//
//  1. Its receiver waits here, so no reply is decoded under a returning call.
//  2. run closes it, which fails the calls in flight and queues a closeSession.
//  3. Write drops that request, as the session lives on, and releases us.
//  4. The receiver gets EOF, and the library stops instead of reconnecting.
func (l *link) retire(reason error) error {
	l.fail(reason)
	l.stopReading()
	<-l.released
	return io.EOF
}

// Close is called by the library once its receiver has stopped.
func (l *link) Close() error {
	l.fail(errNotZooKeeper)
	l.stopReading()
	return nil
}

// The session's heartbeat bounds every wait, so the library's four timer
// updates for each call are spared.
func (*link) SetReadDeadline(time.Time) error  { return nil }
func (*link) SetWriteDeadline(time.Time) error { return nil }

// Write takes one whole frame from the library. It never fails: the reader
// finds out.
func (l *link) Write(frame []byte) (int, error) {
	switch op := intAt(frame, 8); {
	case !l.greeted:
		l.greeted = true
	case op == opPing: // the heartbeat does its job
	case op == opSetWatches:
		// The library starts serving before it looks for watches to restore, so
		// it can find one that was just set on this link.
	case op == opClose:
		l.release()
	default:
		l.creates.note(frame)
		if l.enqueue(frame) >= flushSize || l.calls.Load() <= 1 {
			l.flush() // a lone caller has nobody to wait for
		} else {
			signal(l.wake)
		}
	}
	return len(frame), nil
}

// send writes one of the session's own frames, without blocking.
func (l *link) send(frame []byte) {
	l.enqueue(frame)
	signal(l.wake)
}

func (l *link) enqueue(frame []byte) (waiting int) {
	l.outMu.Lock()
	defer l.outMu.Unlock()
	l.out = append(l.out, frame...)
	return len(l.out)
}

func (l *link) flush() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.outMu.Lock()
	batch := l.out
	l.out, l.spare = l.spare[:0], nil
	l.outMu.Unlock()
	if len(batch) > 0 {
		if _, err := l.Conn.Write(batch); err != nil {
			l.fail(err)
		}
	}
	if cap(batch) <= 2*flushSize {
		l.spare = batch
	}
}

// Read gives the library at most one frame at a time, so by the time it asks
// for the next it has dealt with the last.
func (l *link) Read(p []byte) (int, error) {
	for len(l.madeUp) == 0 && l.frameLeft == 0 {
		if err := l.nextFrame(); err != nil {
			return 0, l.retire(err)
		}
	}
	if len(l.madeUp) > 0 {
		n := copy(p, l.madeUp)
		l.madeUp = l.madeUp[n:]
		return n, nil
	}
	n, err := l.in.Read(p[:min(len(p), l.frameLeft)])
	if err != nil {
		return 0, l.retire(err)
	}
	l.frameLeft -= n
	return n, nil
}

// noteEvent runs before the library has marked its watches as fired, so the
// event is passed on by nextFrame.
func (l *link) noteEvent(event zk.Event) {
	if event.Type > 0 {
		l.eventPath = event.Path
	}
}

// nextFrame looks at the next reply, and consumes it if the library is not to
// see it.
func (l *link) nextFrame() error {
	if l.eventPath != "" {
		l.session.watches.notify(l, l.eventPath)
		l.eventPath = ""
	}
	head, err := l.in.Peek(4 + replyHeaderSize)
	if err != nil {
		return err
	}
	size, reply := int(intAt(head, 0)), head[4:]
	if size < replyHeaderSize {
		return errNotZooKeeper
	}
	xid, code := intAt(reply, 0), replyCode(reply)
	if zxid := int64(binary.BigEndian.Uint64(reply[4:])); xid != xidEvent && zxid > 0 {
		l.session.lastZxid.Store(zxid)
		clear(reply[4:12]) // the library would keep it in a field that its setWatches reads with no lock
	}
	switch created := l.creates.answered(xid) && code == znode.OK; {
	case xid == xidHeartbeat && code == znode.OK:
		signal(l.heartbeats)
	case xid == xidClose && (code == znode.OK || code == znode.ErrSessionExpired):
		l.session.ended.Store(true)
		return ErrClosed
	case xid == xidHeartbeat, xid == xidClose:
		return code
	case size <= l.maxReply && created:
		l.madeUp, err = readCreateReply(l.in, size)
		return err
	case size <= l.maxReply:
		l.frameLeft = 4 + size
		return nil
	default:
		l.madeUp = appendInt(append(appendInt(nil, replyHeaderSize), reply[:12]...), int32(codeReplyTooLarge))
	}
	_, err = l.in.Discard(4 + size)
	return err
}

// signal leaves one wake-up in a channel of capacity one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
