package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/certs"
	"github.com/roost/roost/internal/serverlist"
	"github.com/roost/roost/internal/textfile"
	"github.com/roost/roost/znode"
)

// This file has what the commands share that ask a server through package admin.

// adminFlags is clientFlags for a command that may need the admin token.
func adminFlags(own ...cli.Flag) []cli.Flag {
	return clientFlags(append(own, &cli.StringFlag{
		Name: "admin-token-file", EnvVars: variable("admin-token-file"), TakesFile: true,
		Usage: "the `FILE` " + admin.TokenFile + " in the server's data directory; or use --auth as the super user",
	})...)
}

// adminToken is empty if none was given.
func (c *call) adminToken() (string, error) {
	path := c.String("admin-token-file")
	if path == "" {
		return "", nil
	}
	switch token, err := textfile.ReadSecret(path); {
	case errors.Is(err, fs.ErrPermission):
		return "", failf(exitDenied, "reading the admin token: %w. Run this as the server's user", err)
	case err != nil:
		return "", fmt.Errorf("reading the admin token: %w. It is the file %s in the server's data directory", err, admin.TokenFile)
	default:
		return token, nil
	}
}

// adminClients returns a client of each server in --server.
func (c *call) adminClients() (clients []admin.Client, err error) {
	addrs, _, err := serverlist.Parse(c.String("server"))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", client.ErrInvalidConfig, err)
	}
	if c.connectTimeout() <= 0 {
		return nil, usagef("--connect-timeout must be above 0")
	}
	if auth := c.String("auth"); auth != "" {
		if _, _, err := splitCredentials(auth); err != nil {
			return nil, err
		}
	}
	dial := admin.DialTCP
	if files := c.tls(); files != nil {
		store, err := certs.Open(certs.Files{Cert: files.CertFile, Key: files.KeyFile, CA: files.CAFile}, slog.New(slog.DiscardHandler))
		if err != nil {
			return nil, usagef("%w", err)
		}
		dial = store.Dialer(dial, files.ServerName)
	}
	for _, addr := range addrs {
		clients = append(clients, admin.Client{Addr: addr, Auth: c.String("auth"), Dial: dial, ConnectTimeout: c.Duration("connect-timeout")})
	}
	return clients, nil
}

// anyServer asks the servers in turn until one obliges, beginning with the last that
// did. It moves on while nothing can have been done, which includes a denial, since
// each server has a token of its own. It also does after any of the harmless errors.
func (c *call) anyServer(ask func(admin.Client) error, harmless ...error) error {
	clients, err := c.adminClients()
	if err != nil {
		return err
	}
	harmless = append(harmless, admin.ErrUnreachable, znode.ErrNoAuth, znode.ErrAuthFailed)
	code, failures := exitUnreachable, error(nil)
	for range clients {
		cl := clients[c.obliging]
		err := ask(cl)
		switch {
		case err == nil:
			return nil
		case c.Err() != nil:
			return c.Err()
		case errors.Is(err, admin.ErrNotRoost):
			return fmt.Errorf("%s %w", cl.Addr, err)
		case !slices.ContainsFunc(harmless, func(e error) bool { return errors.Is(err, e) }):
			return err
		case exitCode(err) != exitFailure:
			code = exitCode(err)
		}
		failures = errors.Join(failures, fmt.Errorf("%s: %w", cl.Addr, err))
		c.obliging = (c.obliging + 1) % len(clients)
	}
	if code == exitUnreachable {
		failures = errors.Join(failures, errors.New("see what the servers say with roost status, or name others with --server"))
	}
	return exitError{code, failures}
}
