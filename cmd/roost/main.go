// Command roost is the coordination server and its command-line client.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/supervise"
)

// commands returns every command, in the order that help lists them.
func commands() []*cli.Command {
	return []*cli.Command{
		// Server
		serveCommand(),

		// Tree
		lsCommand(), treeCommand(), getCommand(), statCommand(), createCommand(), setCommand(), rmCommand(),
		watchCommand(), aclCommand(), exportCommand(), importCommand(),

		// Registry
		registerCommand(), servicesCommand(), resolveCommand(), drainCommand(), deregisterCommand(),

		// Locks
		lockCommand(), locksCommand(),

		// Configuration
		configCommand(),

		// Operations
		statusCommand(),
		membersCommand(),
		backupCommand(), restoreCommand(), verifyCommand(), importZooKeeperCommand(),

		// Other
		completionCommand(), versionCommand(),
	}
}

func main() {
	supervise.Guard()

	// Unhandled, a closed pipe would end the process with its session still open.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx := untilInterrupted()
	err := run(ctx, os.Args[1:])
	code := report(ctx, os.Stderr, err)
	if code == exitSignal+int(syscall.SIGINT) {
		program, _ := errors.AsType[programFailed](err)
		supervise.Interrupt(program.CtrlC)
	}
	os.Exit(code)
}

// interrupted is the cause of a context that a signal ended.
type interrupted struct{ signal syscall.Signal }

func (i interrupted) Error() string { return i.signal.String() }

// untilInterrupted returns a context that ends at the first signal asking the
// process to stop. Another, a second or more later, ends it without waiting.
func untilInterrupted() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		cancel(interrupted{number})
		time.Sleep(time.Second) // timeout(1) sends its signal twice
		signal.Stop(signals)
	}()
	return ctx
}
