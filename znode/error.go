package znode

import "strconv"

// Error is a server's refusal. Its value is the code on the wire, so compare
// with errors.Is(err, znode.ErrNoNode).
type Error int32

// OK is the code of a request that succeeded. It is never returned as an error.
const OK Error = 0

// The refusals of the ZooKeeper protocol.
const (
	ErrSystem                  Error = -1
	ErrRuntimeInconsistency    Error = -2
	ErrMarshalling             Error = -5
	ErrUnimplemented           Error = -6
	ErrBadArguments            Error = -8
	ErrNewConfigNoQuorum       Error = -13
	ErrReconfigInProgress      Error = -14
	ErrNoNode                  Error = -101
	ErrNoAuth                  Error = -102
	ErrBadVersion              Error = -103
	ErrNoChildrenForEphemerals Error = -108
	ErrNodeExists              Error = -110
	ErrNotEmpty                Error = -111
	ErrSessionExpired          Error = -112
	ErrInvalidACL              Error = -114
	ErrAuthFailed              Error = -115
	ErrSessionMoved            Error = -118
	ErrNotReadOnly             Error = -119
	ErrNoWatcher               Error = -121
	ErrReconfigDisabled        Error = -123
	ErrAuthRequired            Error = -124
	ErrQuotaExceeded           Error = -125
	ErrThrottled               Error = -127
)

var errorText = map[Error]string{
	ErrSystem:                  "the server failed to carry out the request",
	ErrRuntimeInconsistency:    "not tried, because an earlier operation failed",
	ErrMarshalling:             "the server could not read the request",
	ErrUnimplemented:           "the server does not support this operation",
	ErrBadArguments:            "invalid arguments",
	ErrNewConfigNoQuorum:       "the new membership would have no quorum",
	ErrReconfigInProgress:      "another membership change is under way",
	ErrNoNode:                  "node does not exist",
	ErrNoAuth:                  "permission denied",
	ErrBadVersion:              "version does not match",
	ErrNoChildrenForEphemerals: "ephemeral nodes cannot have children",
	ErrNodeExists:              "node already exists",
	ErrNotEmpty:                "node has children",
	ErrSessionExpired:          "session has expired",
	ErrInvalidACL:              "invalid ACL",
	ErrAuthFailed:              "authentication failed",
	ErrSessionMoved:            "session has moved to another connection",
	ErrNotReadOnly:             "the server is in read-only mode",
	ErrNoWatcher:               "no such watch",
	ErrReconfigDisabled:        "reconfiguration is disabled",
	ErrAuthRequired:            "the server requires authentication",
	ErrQuotaExceeded:           "quota exceeded",
	ErrThrottled:               "the server is overloaded",
}

func (e Error) Error() string {
	if text, ok := errorText[e]; ok {
		return text
	}
	return "server error " + strconv.Itoa(int(e))
}
