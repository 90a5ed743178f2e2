package main

import (
	"context"
	"io"
	"math"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

// checkPath returns the node that an argument names. One trailing slash is
// dropped, as completion leaves it there.
func checkPath(arg string) (string, error) {
	path := arg
	if len(arg) > 2 {
		path = strings.TrimSuffix(arg, "/")
	}
	err := znode.CheckPath(path)
	if err != nil && arg != "" && znode.ValidPath("/"+path) {
		return "", usagef("%w (did you mean /%s?)", err, path)
	}
	return path, err
}

// pathAction makes the Action of a command whose first argument is a node.
func pathAction(do func(c *call, path string) error) cli.ActionFunc {
	return action(func(c *call) error {
		path, err := checkPath(c.args[0])
		if err != nil {
			return err
		}
		return do(c, path)
	})
}

// sessionAction is pathAction for a command that needs only a session besides.
func sessionAction(do func(ctx context.Context, c *call, cl *client.Client, path string) error) cli.ActionFunc {
	return pathAction(func(c *call, path string) error {
		return c.session(func(ctx context.Context, cl *client.Client) error { return do(ctx, c, cl, path) })
	})
}

func versionFlag(of string) cli.Flag {
	return &cli.Int64Flag{Name: "version", Base: 10, Value: int64(znode.AnyVersion), DefaultText: "any", Usage: "only if the " + of + " is at version `N`"}
}

func (c *call) version() (int32, error) {
	version := c.Int64("version")
	if version < int64(znode.AnyVersion) || version > math.MaxInt32 {
		return 0, usagef("--version must be from 0 to %d", math.MaxInt32)
	}
	return int32(version), nil
}

func fileFlag(what string) cli.Flag {
	return &cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "read " + what + " from `FILE`"}
}

func sizeFlag() cli.Flag {
	return &cli.IntFlag{
		Name: "max-request-size", EnvVars: []string{"ROOST_MAX_REQUEST_SIZE"}, Base: 10, Value: client.DefaultMaxRequestSize,
		Usage: "the server's jute.maxbuffer, in `BYTES`",
	}
}

// data returns the DATA argument, or what "-" or --file stands for. It returns
// nil if there is none.
func (c *call) data() ([]byte, error) {
	file := c.String("file")
	switch given := len(c.args) > 1; {
	case given && c.IsSet("file"):
		return nil, usagef("give DATA or --file, not both")
	case given && c.args[1] != "-":
		return []byte(c.args[1]), nil
	case given:
		file = "-"
	case !c.IsSet("file"):
		return nil, nil
	}
	return readInput(c, file, func(r io.Reader) ([]byte, error) {
		limit := c.Int("max-request-size")
		data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
		if len(data) > limit {
			return nil, failf(exitFailure, "the data is too large: the limit for a request is %d bytes", limit)
		}
		if len(data) == 0 && err == nil { // as when the command before a pipe has failed
			return nil, failf(exitFailure, "the input is empty, so nothing was stored: if that is meant, give '' as DATA")
		}
		return data, err
	})
}

// readInput has read go through a file, or standard input for "-". Ctrl-C ends
// the wait, which it could not do to the read itself.
func readInput[T any](c *call, file string, read func(io.Reader) (T, error)) (T, error) {
	if file == "-" && isTerminal(os.Stdin) {
		c.out.note("reading from the terminal until Ctrl-D (on Windows, Ctrl-Z)")
	}
	var value, none T
	done := make(chan error, 1)
	go func() {
		f := os.Stdin
		var err error
		if file != "-" {
			if f, err = os.Open(file); err != nil {
				done <- err
				return
			}
			defer f.Close()
		}
		value, err = read(f)
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-c.Done():
		return none, c.Err()
	}
}
