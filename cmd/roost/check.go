package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/roost/roost/registry"
)

// failuresToGoDown keeps one slow answer from taking an instance out of service.
const failuresToGoDown = 2

// healthCheck is register's --check.
type healthCheck struct {
	url               *url.URL
	interval, timeout time.Duration
}

// newHealthCheck returns nil if no check is asked for.
func newHealthCheck(c *call) (*healthCheck, error) {
	if !c.IsSet("check") {
		if c.IsSet("check-interval") || c.IsSet("check-timeout") {
			return nil, usagef("--check-interval and --check-timeout need --check")
		}
		return nil, nil
	}
	u, err := url.Parse(c.String("check"))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" && (u.Scheme != "tcp" || u.Port() == "") {
		return nil, usagef("--check takes a URL such as http://10.0.0.5:8080/health or tcp://10.0.0.5:5432")
	}
	h := &healthCheck{u, c.Duration("check-interval"), c.Duration("check-timeout")}
	if min(h.interval, h.timeout) <= 0 {
		return nil, usagef("--check-interval and --check-timeout must be above 0")
	}
	return h, nil
}

// run keeps the instance's health up to date until ctx or the registration ends.
func (h *healthCheck) run(ctx context.Context, registration *registry.Registration, out *output) {
	for ticks, failures := time.Tick(h.interval), 0; ; {
		err := h.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		was := registration.Instance().Health
		health := was
		if err == nil {
			health, failures = registry.Up, 0
		} else if failures++; failures >= failuresToGoDown {
			health = registry.Down
		}
		if health != was {
			if err != nil {
				out.note("the check failed: %v", err)
			}
			// Checks go on through an outage: the change is stored as soon as it can be.
			brief, cancel := context.WithTimeout(ctx, h.interval)
			_ = registration.SetHealth(brief, health)
			cancel()
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		case <-registration.Done():
			return
		}
	}
}

// checkClient uses no proxy, and a new connection each time, as a caller would.
var checkClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (h *healthCheck) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, h.timeout, fmt.Errorf("no answer within %v", h.timeout))
	defer cancel()
	if h.url.Scheme == "tcp" {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", h.url.Host)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.url.String(), nil)
	if err != nil {
		return err
	}
	response, err := checkClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s answered %s", h.url.Redacted(), response.Status)
	}
	return nil
}
