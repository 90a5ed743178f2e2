package admin

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

var (
	// ErrUnreachable means that the request was not sent.
	ErrUnreachable = errors.New("no session")
	// ErrUnanswered means that the request may or may not have taken effect.
	ErrUnanswered = errors.New("no answer")
	// ErrNotRoost is a ZooKeeper's answer to any Request.
	ErrNotRoost = errors.New("is not a roost server")
)

const (
	// answerTimeout is past the time for which a server lets a change wait.
	answerTimeout = 30 * time.Second
	// maxAnswerBytes refuses what can only come from some other kind of server.
	maxAnswerBytes = 1 << 20
)

// Client talks to one server, over a new connection each time.
type Client struct {
	Addr string
	Auth string // digest credentials, or empty
	// Dial opens a connection, as for TLS. Unset, it is DialTCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// ConnectTimeout bounds a connection and its first answer. Unset, it is 3 s.
	ConnectTimeout time.Duration
}

// Call makes one request in a session of its own. A refusal is a *Refusal or a
// znode.Error.
func (c Client) Call(ctx context.Context, request Request) ([]Member, error) {
	return c.request(ctx, request, func(net.Conn) error { return nil })
}

// request is Call, but lets then use the connection after a Response that is no refusal.
func (c Client) request(ctx context.Context, request Request, then func(net.Conn) error) ([]Member, error) {
	conn, hangUp, err := c.dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer hangUp()
	hello := wire.ConnectRequest{Timeout: int32(answerTimeout.Milliseconds()), Password: make([]byte, wire.PasswordSize)}
	if _, err := exchange(conn, hello.Append(nil)); errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%w: the server hung up, as it does without a quorum, or on a port that needs TLS", ErrUnreachable)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, explainSilence(err))
	}
	defer func() {
		_ = conn.SetDeadline(c.deadline())
		_, _ = call(conn, 2, wire.OpCloseSession, nil) // failing that, it expires
	}()

	_ = conn.SetDeadline(time.Now().Add(answerTimeout)) // fails only if the next write does
	if c.Auth != "" {
		credentials := wire.AppendString(wire.AppendString(wire.AppendInt(nil, 0), znode.SchemeDigest), c.Auth)
		if _, err := call(conn, wire.XidAuth, wire.OpAuth, credentials); err != nil {
			return nil, err
		}
	}
	body, err := call(conn, 1, wire.OpAdmin, wire.AppendBytes(nil, request.Encode()))
	if errors.Is(err, znode.ErrUnimplemented) {
		return nil, ErrNotRoost
	} else if err != nil {
		return nil, err
	}
	var response Response
	if err := json.Unmarshal(body.Bytes(), &response); err != nil {
		return nil, fmt.Errorf("the answer is malformed: %w", err)
	}
	if response.Refusal != nil {
		return nil, response.Refusal
	}
	return response.Members, then(conn)
}

func (c Client) deadline() time.Time { return time.Now().Add(cmp.Or(c.ConnectTimeout, 3*time.Second)) }

// explainSilence rewords a timeout on the first answer. HTTP and the peers' protocol
// both wait for more than a client sends.
func explainSilence(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("it took the connection, but did not answer in time: is this the client port, and not the HTTP or the peer port?")
	}
	return err
}

// DialTCP opens a plain connection.
func DialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// dial returns a connection that fails after ConnectTimeout, or when ctx ends.
func (c Client) dial(ctx context.Context) (conn net.Conn, hangUp func(), err error) {
	if c.Dial == nil {
		c.Dial = DialTCP
	}
	deadline := c.deadline()
	dialing, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if conn, err = c.Dial(dialing, c.Addr); err != nil {
		return nil, nil, err
	}
	_ = conn.SetDeadline(deadline) // fails only if the first write does
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	return conn, func() { stop(); conn.Close() }, nil
}

func call(conn net.Conn, xid int32, op wire.Op, body []byte) (*wire.Decoder, error) {
	d, err := exchange(conn, wire.EndFrame(append(wire.BeginRequest(nil, xid, op), body...), 0))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnanswered, err)
	}
	if code := d.ReplyHeader().Code; code != znode.OK {
		return nil, code
	}
	return d, nil
}

// exchange writes a frame and reads one.
func exchange(conn net.Conn, frame []byte) (*wire.Decoder, error) {
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	return readFrame(conn)
}

func readFrame(conn net.Conn) (*wire.Decoder, error) {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxAnswerBytes {
		return nil, errForeign
	}
	answer := make([]byte, size)
	_, err := io.ReadFull(conn, answer)
	return new(wire.NewDecoder(answer)), err
}
