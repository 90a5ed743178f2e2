package main

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/supervise"
	"github.com/roost/roost/registry"
)

// expirySlack is how late ZooKeeper may be in expiring a session, and a little more.
const expirySlack = 3 * time.Second

func registerCommand() *cli.Command {
	return &cli.Command{
		Name:     "register",
		Category: categoryRegistry,
		Usage:    "list an instance of a service while a command runs",
		Description: `Keeps the instance under /services/NAME, through outages, until CMD ends or roost is
told to stop, and exits with CMD's status. CMD finds the id in ROOST_INSTANCE_ID, and
is killed if roost is.

With no CMD it prints the id, and keeps the instance until interrupted.

With --check the instance is STARTING until the check first passes, DOWN while it
keeps failing, and UP again once it passes.`,
		ArgsUsage: "NAME HOST:PORT " + programUsage,
		Flags: registryFlags(
			&cli.StringFlag{Name: "id", DefaultText: "HOST:PORT", Usage: "the instance's `ID` within the service"},
			&cli.StringSliceFlag{Name: "meta", Usage: "metadata, as `KEY=VALUE`"},
			&cli.StringFlag{Name: "zone", Usage: "the `ZONE` that it runs in"},
			&cli.Float64Flag{Name: "weight", Value: 1, Usage: "its share of the traffic, as a `NUMBER`"},
			boolFlag("tls", "it speaks TLS on that port"),
			boolFlag("permanent", "exit at once, and leave it listed until 'roost deregister'"),
			&cli.StringFlag{Name: "check", Usage: "an http or https `URL` that must answer 2xx, or tcp://HOST:PORT"},
			&cli.DurationFlag{Name: "check-interval", Value: 2 * time.Second, Usage: "check every `DURATION`"},
			&cli.DurationFlag{Name: "check-timeout", Value: 2 * time.Second, Usage: "fail a check after `DURATION`"},
		),
		CustomHelpTemplate: examples(
			"roost register web 10.0.0.5:8080",
			"roost register web 10.0.0.5:8080 --check http://10.0.0.5:8080/health -- ./web",
			"roost register db 10.0.0.9:5432 --permanent --zone eu-1 --meta role=primary",
		),
		Action: action(register),
	}
}

func register(c *call) error {
	instance, err := describeInstance(c)
	if err != nil {
		return err
	}
	check, err := newHealthCheck(c)
	if err != nil {
		return err
	}
	if c.Bool("permanent") {
		if c.program != nil || check != nil {
			return usagef("--permanent exits at once, so it cannot go with a command or --check")
		}
		return c.withRegistry(func(ctx context.Context, r *registry.Registry) error {
			stored, err := r.RegisterPermanent(ctx, instance)
			if err == nil {
				c.printInstance(stored, stored.ID)
			}
			return err
		})
	}
	if err := c.findProgram(); err != nil {
		return err
	}
	if check != nil {
		instance.Health = registry.Starting
	}
	return c.standby(func(cl *client.Client) error {
		registration, err := startRegistration(c, cl, instance)
		if err != nil {
			return err
		}
		// Not c's lifetime: CMD may well carry on after a signal.
		ctx, cancel := context.WithCancel(context.WithoutCancel(c))
		var checker sync.WaitGroup
		if check != nil {
			checker.Go(func() { check.run(ctx, registration, c.out) })
		}
		err = keepRegistered(c, registration)
		cancel()
		checker.Wait()

		ctx, cancel = c.goodbye()
		defer cancel()
		_ = registration.Close(ctx) // a failure is left to the closing of the session
		return err
	})
}

func describeInstance(c *call) (registry.Instance, error) {
	in := registry.Instance{
		Service: c.args[0], ID: c.String("id"), TLS: c.Bool("tls"),
		Zone: c.String("zone"), Weight: c.Float64("weight"), Metadata: map[string]string{},
	}
	host, port, err := net.SplitHostPort(c.args[1])
	if err == nil {
		in.Port, err = strconv.Atoi(port)
	}
	switch in.Address = host; {
	case err != nil:
		return in, usagef("%q is not HOST:PORT, such as 10.0.0.5:8080", c.args[1])
	case host == "" || net.ParseIP(host).IsUnspecified():
		return in, usagef("%q is an address to listen on: give the one that clients should dial", c.args[1])
	case in.Weight <= 0:
		return in, usagef("--weight must be above 0")
	}
	if !c.IsSet("id") {
		in.ID = in.HostPort()
	}
	for _, pair := range c.StringSlice("meta") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return in, usagef("--meta takes KEY=VALUE, not %q", pair)
		}
		in.Metadata[key] = value
	}
	_, err = in.Encode()
	return in, err
}

func startRegistration(c *call, cl *client.Client, instance registry.Instance) (*registry.Registration, error) {
	conn, err := cl.Conn(c)
	if err != nil {
		return nil, err
	}
	options, quiet := c.registryOptions(), true
	options.OnState = func(in *registry.Instance, state registry.State) {
		switch state {
		case registry.Conflict:
			c.out.note("another session has the id %s; waiting for it to end", in.ID)
		case registry.Registered:
			say := c.out.note
			if quiet { // a plain start is no news for a log
				say = c.out.hint
			}
			say("%s %s is registered, and %s", in.Service, in.ID, in.Status())
		}
		quiet = false
	}
	// Long enough for the session of a crashed earlier run to expire.
	ctx, cancel := context.WithTimeout(c, conn.Timeout()+expirySlack)
	defer cancel()
	registration, err := registry.New(cl, options).Register(ctx, instance)
	switch {
	case errors.Is(err, registry.ErrConflict) && c.Err() == nil:
		return nil, failf(exitConflict, "%s (--id picks another)", without(err, context.DeadlineExceeded))
	case errors.Is(err, context.DeadlineExceeded):
		return nil, failf(exitUnreachable, "register %s: %s did not answer in time", instance.Service, c.String("server"))
	}
	return registration, err
}

// keepRegistered returns when the instance should no longer be listed.
func keepRegistered(c *call, registration *registry.Registration) error {
	in := registration.Instance()
	if c.program != nil {
		// Callers should stop coming while CMD shuts down. SIGHUP is often a reload.
		stopping, stop := signal.NotifyContext(context.WithoutCancel(c), os.Interrupt, syscall.SIGTERM)
		defer stop()
		go func() {
			select {
			case <-stopping.Done():
				_ = registration.Close(stopping) // it goes on in the background
			case <-registration.Done():
				if errors.Is(registration.Err(), registry.ErrDeregistered) {
					c.out.note("%s %s was deregistered; the command runs on", in.Service, in.ID)
				}
			}
		}()
		return c.runProgram(supervise.Job{Env: []string{"ROOST_INSTANCE_ID=" + in.ID}})
	}
	c.printInstance(in, in.ID)
	if err := c.out.flush(); err != nil {
		return err
	}
	c.out.hint("it stays until you press Ctrl-C")
	select {
	case <-c.Done():
	case <-registration.Done():
		c.out.note("%s %s was deregistered", in.Service, in.ID)
	}
	return nil
}
