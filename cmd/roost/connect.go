package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/serverlist"
	"github.com/roost/roost/znode"
)

const (
	// Without --connect-timeout, each server listed gets connectTimeout, up to
	// three of them.
	connectTimeout = 3 * time.Second
	// closeTimeout bounds the goodbye, after which the session is left to expire.
	closeTimeout = 2 * time.Second
)

// session runs a task that has an end. Its context ends on Ctrl-C, and when the
// servers have been out of reach for the connect timeout.
func (c *call) session(do func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithCancel(c)
	defer cancel()
	giveUp := time.AfterFunc(time.Hour, cancel)
	defer giveUp.Stop()
	onState := func(state client.State) {
		switch state {
		case client.Connected:
			giveUp.Stop()
		case client.Suspended:
			giveUp.Reset(c.connectTimeout())
		}
	}
	err := c.connected(onState, func(cl *client.Client) error { return do(ctx, cl) })
	if err != nil && ctx.Err() != nil && c.Err() == nil {
		return failf(exitUnreachable, "%s", without(err, context.Canceled))
	}
	return err
}

// standby runs a task that lasts through outages, and reports those.
func (c *call) standby(do func(*client.Client) error) error {
	changes, printed := make(chan string, 64), make(chan struct{})
	go func() { // the client must not wait for a stalled terminal
		defer close(printed)
		for message := range changes {
			c.out.note("%s", message)
		}
	}()
	messages := map[client.State]string{
		client.Suspended: "lost the connection; trying again",
		client.Lost:      "lost the session",
	}
	err := c.connected(func(state client.State) {
		if message, ok := messages[state]; ok && len(changes) < cap(changes) {
			changes <- message
		}
		messages[client.Connected] = "connected again"
	}, do)
	close(changes)
	<-printed
	return err
}

// connected opens a session for do, and closes it whatever happens.
func (c *call) connected(onState func(client.State), do func(*client.Client) error) error {
	config := client.Config{
		Servers:        c.String("server"),
		SessionTimeout: c.Duration("session-timeout"),
		MaxRequestSize: c.Int("max-request-size"),
		OnState:        onState,
		TLS:            c.tls(),
	}
	if credentials := cmp.Or(c.String("auth"), c.fallbackAuth); credentials != "" {
		user, password, err := splitCredentials(credentials)
		if err != nil {
			return err
		}
		config.Credentials = []client.Credential{client.Digest(user, password)}
	}
	switch {
	case config.Servers == "": // as from an unset shell variable, which must not mean the local server
		return usagef("--server or ROOST_SERVER is empty")
	case config.SessionTimeout <= 0 || c.connectTimeout() <= 0:
		return usagef("--session-timeout and --connect-timeout must be above 0")
	}

	ctx, cancel := context.WithTimeout(c, c.connectTimeout())
	defer cancel()
	cl, err := client.Connect(ctx, config)
	if errors.Is(err, context.DeadlineExceeded) {
		return failf(exitUnreachable, "%s\n%s", without(err, context.DeadlineExceeded), c.connectAdvice(err.Error()))
	} else if err != nil {
		return err
	}
	err = do(cl)
	closing, cancelClosing := c.goodbye()
	defer cancelClosing()
	if cl.Close(closing) != nil && err == nil { // otherwise err is the reason
		c.out.note("could not close the session: whatever it holds stays until it times out")
	}
	if chroot := c.chroot(); chroot != "" && errors.Is(err, znode.ErrNoNode) {
		return fmt.Errorf("%w\nPaths are relative to the chroot %s.", err, chroot) //nolint:revive,staticcheck // A whole sentence, for a person.
	}
	return err
}

func (c *call) chroot() string {
	_, chroot, _ := serverlist.Parse(c.String("server")) // connecting reports a fault
	return chroot
}

// goodbye returns a context for tidying up, which outlasts Ctrl-C.
func (c *call) goodbye() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(c), closeTimeout)
}

// without drops from err's text a last cause that would mean nothing to the user.
func without(err, cause error) string { return strings.TrimSuffix(err.Error(), ": "+cause.Error()) }

func (c *call) connectTimeout() time.Duration {
	if c.IsSet("connect-timeout") {
		return c.Duration("connect-timeout")
	}
	return connectTimeout * time.Duration(min(1+strings.Count(c.String("server"), ","), 3))
}

func splitCredentials(credentials string) (user, password string, err error) {
	user, password, ok := strings.Cut(credentials, ":")
	if !ok || user == "" {
		return "", "", usagef("credentials must be USER:PASSWORD") // never echoed: they may be a bare password
	}
	return user, password, nil
}

// untilStopped is for commands that run until Ctrl-C, which is their normal end.
func (c *call) untilStopped(err error) error {
	if c.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
