package client

import (
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/roost/roost/znode"
)

// What became of a call that the server did not answer. The error also wraps
// the reason, such as the context's error or ErrSessionLost.
var (
	// ErrNotSent means that the request never left, so it changed nothing.
	ErrNotSent = errors.New("not sent")
	// ErrUnknownOutcome means that the request was sent and may have been applied.
	ErrUnknownOutcome = errors.New("outcome unknown")
)

// Reasons for a failure.
var (
	// ErrUnreachable means that no server took a connection in time. The text
	// names each address that was tried, and what went wrong with it.
	ErrUnreachable = errors.New("no server is reachable")
	// ErrSessionLost means that the session has expired, or that the servers
	// have been out of reach for so long that it is about to.
	ErrSessionLost = errors.New("the session is lost")
	// ErrClosed means that Close has been called.
	ErrClosed = errors.New("the client is closed")
	// ErrTooLarge means that a request or its reply is over the limit in Config.
	ErrTooLarge = errors.New("too large")
	// ErrInvalidArgument means that no server could carry out the call as given.
	// A bad path is znode.ErrInvalidPath instead.
	ErrInvalidArgument = errors.New("invalid argument")
	// ErrInvalidConfig means that Connect was given a Config that cannot work.
	ErrInvalidConfig = errors.New("invalid client configuration")
	// ErrCloseUnconfirmed means that Close could not tell a server, so the
	// session's ephemeral nodes may stay until it times out.
	ErrCloseUnconfirmed = errors.New("no server confirmed the end of the session")
)

// errLinkDown is a call's result when its connection fails under it.
var errLinkDown = errors.New("the connection was lost before the reply")

// Error is the type of every error from a Tree method.
type Error struct {
	Op    string // such as "create"
	Path  string
	Index int // for Multi, the position of the operation at fault, or -1
	Err   error
}

func (e *Error) Error() string {
	if !znode.ValidPath(e.Path) { // the reason quotes it, if it matters
		return e.Op + ": " + e.Err.Error()
	}
	return e.Op + " " + e.Path + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Refused reports whether err is a server's answer, as opposed to a failure to
// get one.
func Refused(err error) bool {
	_, ok := errors.AsType[znode.Error](err)
	return ok
}

func callError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Op: op, Path: path, Err: err}
}

func notSent(reason error) error { return fmt.Errorf("%w: %w", ErrNotSent, reason) }

func unknownOutcome(reason error) error { return fmt.Errorf("%w: %w", ErrUnknownOutcome, reason) }

// The codes that go-zookeeper has a name for.
var libraryErrors = map[error]znode.Error{
	zk.ErrAPIError:                -100,
	zk.ErrBadArguments:            znode.ErrBadArguments,
	zk.ErrNoNode:                  znode.ErrNoNode,
	zk.ErrNoAuth:                  znode.ErrNoAuth,
	zk.ErrBadVersion:              znode.ErrBadVersion,
	zk.ErrNoChildrenForEphemerals: znode.ErrNoChildrenForEphemerals,
	zk.ErrNodeExists:              znode.ErrNodeExists,
	zk.ErrNotEmpty:                znode.ErrNotEmpty,
	zk.ErrSessionExpired:          znode.ErrSessionExpired,
	zk.ErrInvalidACL:              znode.ErrInvalidACL,
	zk.ErrAuthFailed:              znode.ErrAuthFailed,
	zk.ErrSessionMoved:            znode.ErrSessionMoved,
	zk.ErrReconfigDisabled:        znode.ErrReconfigDisabled,
}

// translate turns an error of go-zookeeper into a refusal, ErrNotSent,
// ErrTooLarge or errLinkDown.
func (l *link) translate(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, zk.ErrInvalidPath) { // it refuses a sequential name that starts as "." or ".."
		return notSent(znode.ErrInvalidPath)
	}
	code, ok := libraryErrors[err]
	if !ok {
		// The library keeps the other codes only in its text.
		_, scanErr := fmt.Sscanf(err.Error(), "unknown error: %d", (*int32)(&code))
		ok = scanErr == nil
	}
	switch {
	case !ok, code == znode.ErrSessionExpired, code == znode.ErrSessionMoved:
		// The next handshake tells whether the session is still there.
		l.fail(err)
		return errLinkDown
	case code == codeReplyTooLarge:
		return unknownOutcome(fmt.Errorf("reply %w: the limit is %d bytes", ErrTooLarge, l.maxReply))
	}
	return code
}
