package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Server is one member of a Cluster. It keeps its ports and files from one
// process to the next. Start, stop and freeze it from one goroutine at a time.
type Server struct {
	ID         int
	Addr       string // for clients
	DataDir    string
	ConfigFile string
	LogFile    string // the output of all its processes so far

	observer        bool
	listens, dialed peerAddrs // they differ when Options.Route is set
	command         []string
	process         atomic.Pointer[process]
	frozen          atomic.Bool
}

type peerAddrs struct{ quorum, election string }

type process struct {
	*os.Process
	exited  chan struct{}
	err     error // set before exited is closed
	stopped bool  // by Kill or Terminate
}

func (s *Server) key() string { return "server." + strconv.Itoa(s.ID) }

func (s *Server) line(addrs peerAddrs) string {
	role := "participant"
	if s.observer {
		role = "observer"
	}
	return fmt.Sprintf("%s:%s:%s;%s", addrs.quorum, portOf(addrs.election), role, s.Addr)
}

// Start runs a new process, and does not wait for it to serve.
func (s *Server) Start() error {
	if s.Running() {
		return fmt.Errorf("server %d is already running", s.ID)
	}
	output, err := os.OpenFile(s.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(s.ConfigFile), output, output
	cmd.Env = Environ(filepath.Dir(cmd.Dir))
	if err := StartChild(cmd); err != nil {
		return err
	}
	p := &process{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	s.frozen.Store(false)
	s.process.Store(p)
	return nil
}

// Environ returns this process's environment, less the variables that would
// override a server's zoo.cfg, and with dir as the user's configuration directory.
func Environ(dir string) []string {
	var env []string
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "ROOST_") {
			env = append(env, entry)
		}
	}
	return append(env, "HOME="+dir, "XDG_CONFIG_HOME="+dir, "AppData="+dir)
}

// Running reports whether the server has a process, frozen or not.
func (s *Server) Running() bool {
	p := s.process.Load()
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Crashed reports whether the server's latest process has exited without being told to.
func (s *Server) Crashed() bool {
	p := s.process.Load()
	return p != nil && !s.Running() && !p.stopped
}

// PID returns the id of the server's latest process, or 0 if it has had none.
func (s *Server) PID() int {
	if p := s.process.Load(); p != nil {
		return p.Pid
	}
	return 0
}

// Kill sends SIGKILL, if the server is running, and waits for it to exit.
func (s *Server) Kill() error { return s.stop(os.Kill) }

// Terminate sends SIGTERM, if the server is running, and waits for it to exit.
func (s *Server) Terminate() error { return s.stop(syscall.SIGTERM) }

func (s *Server) stop(signal os.Signal) error {
	p := s.process.Load()
	if !s.Running() {
		return nil
	}
	p.stopped = true
	err := p.Signal(signal)
	if err == nil && s.frozen.Load() {
		err = s.Thaw()
	}
	if err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.exited
	return nil
}

// Freeze sends SIGSTOP.
func (s *Server) Freeze() error { return s.setFrozen(true) }

// Thaw sends SIGCONT.
func (s *Server) Thaw() error { return s.setFrozen(false) }

func (s *Server) setFrozen(frozen bool) error {
	p := s.process.Load()
	if p == nil {
		return fmt.Errorf("server %d was never started", s.ID)
	}
	s.frozen.Store(frozen)
	return freeze(p.Process, frozen)
}

// Restart kills the server if it is running, starts it and waits until it serves.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Kill(); err != nil {
		return err
	}
	if err := s.Start(); err != nil {
		return err
	}
	return s.WaitServing(ctx)
}

// Wipe kills the server if it is running, and leaves it only its myid file.
func (s *Server) Wipe() error {
	if err := s.Kill(); err != nil {
		return err
	}
	return errors.Join(
		os.RemoveAll(s.DataDir),
		os.MkdirAll(s.DataDir, 0o700),
		os.WriteFile(filepath.Join(s.DataDir, "myid"), fmt.Appendln(nil, s.ID), 0o600),
	)
}

// WaitServing waits until the server takes writes and, unless it is an observer,
// votes. It fails if the process exits.
func (s *Server) WaitServing(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return poll(ctx, func() error {
		if p := s.process.Load(); p != nil && !s.Running() {
			cancel(errors.Join(errors.New("it exited"), p.err))
		}
		mode, err := s.Mode(ctx)
		if err == nil && (mode == "read-only" || mode == "observer" && !s.observer) {
			err = fmt.Errorf("its mode is still %s", mode)
		}
		if err != nil {
			return fmt.Errorf("server %d is not serving: %w", s.ID, err)
		}
		return nil
	})
}

// Mode returns standalone, leader, follower, observer or read-only. It fails if
// the server is not serving.
func (s *Server) Mode(ctx context.Context) (string, error) {
	text, err := s.Ask(ctx, "srvr")
	if err != nil {
		return "", err
	}
	_, rest, ok := strings.Cut(text, "\nMode: ")
	if !ok {
		return "", fmt.Errorf("srvr says %q", text)
	}
	mode, _, _ := strings.Cut(rest, "\n")
	return mode, nil
}

// askTimeout is needed because a ZooKeeper that is starting can accept a
// connection and never answer it.
const askTimeout = 3 * time.Second

// Ask sends a four-letter word and returns the answer.
func (s *Server) Ask(ctx context.Context, word string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

// poll calls try until it succeeds or ctx ends.
func poll(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(err, context.Cause(ctx))
		case <-time.After(20 * time.Millisecond):
		}
	}
}
