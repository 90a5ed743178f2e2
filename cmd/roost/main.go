// Command roost is the coordination server and its command-line client.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"
)

// commands returns every command, in the order that help lists them.
func commands() []*cli.Command {
	return []*cli.Command{
		// Server

		// Tree

		// Operations

		// Other
		versionCommand(),
	}
}

func main() {
	// Unhandled, a closed pipe would end the process with its session still open.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx := untilInterrupted()
	os.Exit(report(ctx, os.Stderr, run(ctx, os.Args[1:])))
}

// interrupted is the cause of a context that a signal ended.
type interrupted struct{ signal syscall.Signal }

func (i interrupted) Error() string { return i.signal.String() }

// untilInterrupted returns a context that ends at the first signal asking the
// process to stop. A second one ends the process without waiting.
func untilInterrupted() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel(interrupted{number})
	}()
	return ctx
}
