package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// Error is an error that chooses its own status.
type Error struct {
	Status int
	Err    error
}

// Errorf is fmt.Errorf with a status.
func Errorf(status int, format string, args ...any) error {
	return &Error{status, fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// statuses is in order of precedence.
var statuses = []struct {
	status int
	causes []error
}{
	{http.StatusRequestEntityTooLarge, []error{client.ErrTooLarge}},
	{http.StatusBadRequest, []error{
		client.ErrInvalidArgument, registry.ErrInvalid,
		znode.ErrInvalidPath, znode.ErrBadArguments, znode.ErrInvalidACL, znode.ErrNoChildrenForEphemerals,
	}},
	{http.StatusUnauthorized, []error{znode.ErrAuthRequired, znode.ErrAuthFailed}},
	{http.StatusForbidden, []error{znode.ErrNoAuth}},
	{http.StatusNotFound, []error{znode.ErrNoNode, znode.ErrSessionExpired, host.ErrNoLease, registry.ErrNotFound}},
	{http.StatusConflict, []error{znode.ErrBadVersion, znode.ErrNodeExists, znode.ErrNotEmpty, registry.ErrConflict, registry.ErrBadRecord}},
	{http.StatusTooManyRequests, []error{znode.ErrThrottled}},
	{http.StatusNotImplemented, []error{znode.ErrUnimplemented}},
	{http.StatusInsufficientStorage, []error{znode.ErrQuotaExceeded}},
	{http.StatusServiceUnavailable, []error{
		host.ErrNoQuorum, client.ErrNotSent, client.ErrUnknownOutcome, client.ErrClosed, context.Canceled, context.DeadlineExceeded,
	}},
}

// Status returns the HTTP status that suits err.
func Status(err error) int {
	if chosen, ok := errors.AsType[*Error](err); ok {
		return chosen.Status
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	if _, ok := errors.AsType[*config.SyntaxError](err); ok {
		return http.StatusBadRequest
	}
	for _, s := range statuses {
		for _, cause := range s.causes {
			if errors.Is(err, cause) {
				return s.status
			}
		}
	}
	return http.StatusInternalServerError
}

// Fail answers with err's Status, and its message as plain text.
func Fail(w http.ResponseWriter, err error) {
	status, message := Status(err), err.Error()
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		message = fmt.Sprintf("the request's body is over the limit of %d bytes", tooLarge.Limit)
	}
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="roost", charset="UTF-8"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, message, status)
}

// HandlerFunc is a handler that may return an error in place of an answer, for Fail.
type HandlerFunc func(http.ResponseWriter, *http.Request) error

func (f HandlerFunc) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := f(w, r); err != nil {
		Fail(w, err)
	}
}
