//go:build unix

package supervise

import (
	"encoding/json"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardEnv tells a guard that it is one, and which descriptor is its link.
const guardEnv = "ROOST_GUARD_FD"

// order goes from the supervisor to the guard.
type order struct {
	Start    *start         `json:",omitempty"` // in the first order only
	Deadline time.Duration  `json:",omitempty"` // on the machine's clock
	Signal   syscall.Signal `json:",omitempty"`
	Abort    bool           `json:",omitempty"`
}

// start holds bytes, as JSON would alter an argument that is not UTF-8.
type start struct {
	Path       []byte
	Args       [][]byte
	Foreground bool // give the program the terminal on standard input
	Grace      time.Duration
}

// news goes from the guard to the supervisor.
type news struct {
	Failure string              `json:",omitempty"` // the program could not be started
	PID     int                 `json:",omitempty"` // it has started, and leads a group of that number
	Paused  syscall.Signal      `json:",omitempty"` // this signal has suspended it
	Ended   *syscall.WaitStatus `json:",omitempty"` // it has ended by itself, and its processes are gone
	Stopped bool                `json:",omitempty"` // the guard has ended it
}

// link is one end of the socket between the supervisor and the guard.
type link[Out, In order | news] struct {
	encoder  *json.Encoder
	received chan In // closed when the other process has gone
}

func newLink[Out, In order | news](socket *os.File) link[Out, In] {
	l := link[Out, In]{json.NewEncoder(socket), make(chan In)}
	go func() {
		defer close(l.received)
		for decoder := json.NewDecoder(socket); ; {
			var message In
			if decoder.Decode(&message) != nil {
				return
			}
			l.received <- message
		}
	}()
	return l
}

// send ignores failure: the loss of the other process shows on received.
func (l link[Out, In]) send(message Out) { _ = l.encoder.Encode(message) }

// machineClock reads a clock that both processes share. A deadline sent as time
// left would grow by however long the sender was paused before sending it.
func machineClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

// catchSignals returns the signals that are meant for the program. One that is
// ignored, as under nohup, stays so, and the program inherits that.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGTSTP} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}
