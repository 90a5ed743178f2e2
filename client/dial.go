package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roost/roost/internal/socket"
	"github.com/roost/roost/znode"
)

const (
	minHandshakeTime = 500 * time.Millisecond // however short the session timeout
	minRetryPause    = 10 * time.Millisecond
	maxRetryPause    = time.Second
	maxGreetingSize  = 256 // bytes; a handshake or auth reply is under 40
)

var errExpired = fmt.Errorf("%w: the server has expired it", ErrSessionLost)

// dialer finds a server that will carry a session.
type dialer struct {
	config    *Config
	addresses []string // shuffled, so that clients spread over the servers

	mu       sync.Mutex
	turn     int              // index of the next address to try
	failures map[string]error // by address, since the last success
}

func newDialer(config *Config, addresses []string) *dialer {
	shuffle(addresses)
	return &dialer{config: config, addresses: addresses, failures: map[string]error{}}
}

// connect tries the servers in turn until one takes the session, says that it
// has expired or refuses the credentials, or until ctx ends. It pauses before
// every pass over them but pass 0.
func (d *dialer) connect(ctx context.Context, s *session, pass int) (*link, error) {
	for ; ; pass++ {
		if pass > 0 {
			pause := min(minRetryPause<<min(pass-1, 10), maxRetryPause, s.Timeout()/10+1)
			sleep(ctx, pause/2+rand.N(pause)/2) //nolint:gosec // Jitter needs no secrecy.
		}
		// A silent server must leave time to try the others. Later passes are
		// more patient, or a slow network could never be crossed.
		limit := max(s.Timeout()/time.Duration(max(len(d.addresses), 3)), minHandshakeTime) << min(pass, 2)
		for range d.addresses {
			if ctx.Err() != nil {
				return nil, d.unreachable(ctx.Err())
			}
			address := d.next()
			l, err := d.attempt(ctx, s, address, limit)
			deadline, limited := ctx.Deadline() // a dial can fail by it just before ctx ends
			d.note(address, err, ctx.Err() != nil || limited && !time.Now().Before(deadline))
			if err == nil || errors.Is(err, errExpired) || Refused(err) {
				return l, err
			}
			d.config.Logger.Debug("cannot connect", "server", address, "error", err)
		}
		if s.failFast {
			return nil, d.unreachable(ctx.Err())
		}
	}
}

func (d *dialer) next() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.turn = (d.turn + 1) % len(d.addresses)
	return d.addresses[d.turn]
}

// note records an attempt's result. One that was cut short says less than an
// earlier failure does.
func (d *dialer) note(address string, err error, cutShort bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case err == nil, errors.Is(err, errExpired):
		clear(d.failures)
	case !cutShort || d.failures[address] == nil:
		d.failures[address] = err
	}
}

// unreachable explains why there was no connection when reason, if any, ended
// the wait.
func (d *dialer) unreachable(reason error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var tried []string
	for _, address := range slices.Sorted(maps.Keys(d.failures)) {
		tried = append(tried, address+": "+d.failures[address].Error())
	}
	if tried == nil {
		tried = d.addresses
	}
	err := fmt.Errorf("%w (%s)", ErrUnreachable, strings.Join(tried, "; "))
	if reason == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, reason)
}

func (d *dialer) attempt(ctx context.Context, s *session, address string, limit time.Duration) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := d.config.Dial(ctx, address)
	if err != nil {
		if dialErr, ok := errors.AsType[*net.OpError](err); ok {
			return nil, dialErr.Err // without the address, which the caller adds
		}
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	greeting, err := handshake(conn, s)
	if err == nil {
		err = authenticate(conn, d.config.Credentials)
	}
	switch {
	case !stop():
		err = errors.New("the server did not answer in time")
	case errors.Is(err, io.EOF):
		err = errors.New("the server hung up")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return newLink(s, conn, address, greeting, d.config)
}

// handshake opens or resumes s, and returns the frame that the server answered.
//
//	request: int version, long lastZxidSeen, int timeoutMs, long id, buffer password
//	reply:   int version, int timeoutMs, long id, buffer password
func handshake(conn net.Conn, s *session) ([]byte, error) {
	request := binary.BigEndian.AppendUint64(make([]byte, 4), uint64(s.lastZxid.Load()))
	request = binary.BigEndian.AppendUint32(request, uint32(s.Timeout().Milliseconds()))
	request = binary.BigEndian.AppendUint64(request, uint64(s.id))
	sent := time.Now()
	reply, err := exchange(conn, appendBuffer(nil, appendBuffer(request, s.password)), 20)
	if err != nil {
		return nil, err
	}
	timeoutMs, id := int32(binary.BigEndian.Uint32(reply[4:])), int64(binary.BigEndian.Uint64(reply[8:]))
	passwordLen := binary.BigEndian.Uint32(reply[16:])
	switch {
	case s.id != 0 && (id == 0 || timeoutMs <= 0):
		s.ended.Store(true)
		return nil, errExpired
	case id == 0, timeoutMs <= 0, s.id != 0 && id != s.id, passwordLen > uint32(len(reply)-20):
		return nil, errNotZooKeeper
	case s.id == 0:
		s.id, s.password = id, reply[20:20+passwordLen]
	}
	s.timeout.Store(int64(timeoutMs) * int64(time.Millisecond))
	s.confirm(sent)
	return appendBuffer(nil, reply), nil
}

func authenticate(conn net.Conn, credentials []Credential) error {
	for _, c := range credentials {
		body := appendBuffer(appendBuffer(make([]byte, 4), []byte(c.Scheme)), c.Secret)
		reply, err := exchange(conn, requestFrame(xidAuth, opAuth, body), replyHeaderSize)
		if err != nil {
			return err
		}
		if code := replyCode(reply); code != znode.OK {
			return fmt.Errorf("credentials of scheme %q: %w", c.Scheme, code)
		}
	}
	return nil
}

var errNotZooKeeper = errors.New("the peer does not speak the ZooKeeper protocol")

// exchange sends a frame, and returns the body of the short one that answers it.
func exchange(conn net.Conn, frame []byte, minSize uint32) ([]byte, error) {
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size < minSize || size > maxGreetingSize {
		return nil, errNotZooKeeper
	}
	body := make([]byte, size)
	_, err := io.ReadFull(conn, body)
	return body, err
}

// dialTCP tries a name's addresses in random order: a name often stands for a
// whole ensemble, whose first member may take connections without serving them.
func dialTCP(ctx context.Context, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	shuffle(ips)
	for _, ip := range ips {
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(ip, port)); err == nil {
			break
		}
	}
	return socket.LeanConn(conn), err
}

func shuffle(s []string) { rand.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] }) }

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
