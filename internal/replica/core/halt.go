package core

import (
	"fmt"
	"log/slog"

	"github.com/roost/roost/internal/wal"
)

// halt is what raft's callbacks panic with, having no other way to return an error.
type halt struct{ error }

func (n *Node) guard() {
	switch cause := recover().(type) {
	case nil:
	case halt:
		n.fail(cause.error)
	default:
		panic(cause)
	}
}

// raftLogger turns raft's assertions into errors, and leaves out its running commentary.
type raftLogger struct{ log *slog.Logger }

func (raftLogger) Debug(...any)                       {}
func (raftLogger) Debugf(string, ...any)              {}
func (raftLogger) Info(...any)                        {}
func (raftLogger) Infof(string, ...any)               {}
func (l raftLogger) Warning(v ...any)                 { l.log.Debug("raft", "message", fmt.Sprint(v...)) }
func (l raftLogger) Warningf(format string, v ...any) { l.Warning(fmt.Sprintf(format, v...)) }
func (l raftLogger) Error(v ...any)                   { l.log.Error("raft", "message", fmt.Sprint(v...)) }
func (l raftLogger) Errorf(format string, v ...any)   { l.Error(fmt.Sprintf(format, v...)) }
func (l raftLogger) Fatal(v ...any)                   { l.Panic(v...) }
func (l raftLogger) Fatalf(format string, v ...any)   { l.Panicf(format, v...) }
func (l raftLogger) Panicf(format string, v ...any)   { l.Panic(fmt.Sprintf(format, v...)) }
func (raftLogger) Panic(v ...any) {
	panic(halt{fmt.Errorf("this member's log contradicts the ensemble's (%s). %s", fmt.Sprint(v...), wal.Remedy)})
}
