package directory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// The limits of checks.
const (
	MaxChecks = 16     // on one instance
	MaxProbes = 20_000 // HTTP and TCP checks on all instances
	MaxOutput = 4096   // bytes; the rest is cut off

	minInterval    = time.Second // a shorter one is raised to it
	defaultTimeout = 10 * time.Second
	maxTimeout     = time.Minute // a longer one is lowered to it
)

// CheckStatus is the result of a check. Only Critical takes an instance down.
type CheckStatus string

// The statuses.
const (
	Passing  CheckStatus = "passing"
	Warning  CheckStatus = "warning"
	Critical CheckStatus = "critical"
)

func (s CheckStatus) check() error {
	if s != Passing && s != Warning && s != Critical {
		return fmt.Errorf("%w: the check's status %q is not passing, warning or critical", registry.ErrInvalid, s)
	}
	return nil
}

// Kind says how a check gets its status.
type Kind string

// The kinds.
const (
	// TTL turns critical when Interval passes without a Report, or on a leased
	// instance without a renewal of its lease.
	TTL Kind = "ttl"
	// HTTP passes on a 2xx status, and warns on 429.
	HTTP Kind = "http"
	// TCP passes if a connection is accepted.
	TCP Kind = "tcp"
)

// Check is one of an instance's health checks.
type Check struct {
	ID       string        `json:"id"` // unique in the instance
	Name     string        `json:"name,omitempty"`
	Notes    string        `json:"notes,omitempty"`
	Kind     Kind          `json:"kind"`
	Interval time.Duration `json:"interval"` // between probes, or the TTL
	// DeregisterAfter, if set, removes the instance once the check has been critical
	// for that long. An election, or registering again, restarts the time.
	DeregisterAfter time.Duration `json:"deregisterAfter,omitempty"`

	Status CheckStatus `json:"status"`           // unset, it starts as Critical
	Output string      `json:"output,omitempty"` // as of the last change of Status

	// Probe is for registering an HTTP or TCP check. It is stored encrypted, so an
	// Entry's checks lack it. They can still be given to Register as they are.
	Probe *Probe `json:"-"`

	// The directory sets these.
	Sealed []byte       `json:"sealed,omitempty"`
	Lease  host.LeaseID `json:"lease,omitempty,string"` // times a permanent instance's TTL check, and owns nothing
	Since  int64        `json:"since,omitempty"`        // when Status changed or DeregisterAfter restarted, in Unix milliseconds
}

// Probe is what an HTTP or TCP check dials.
type Probe struct {
	Target     string        // a URL, or HOST:PORT
	Timeout    time.Duration // unset, ten seconds
	Method     string        // unset, GET
	Header     http.Header
	Body       string
	SkipVerify bool // accept any certificate
}

func countProbes(checks []Check) (n int) {
	for i := range checks {
		if checks[i].Kind != TTL {
			n++
		}
	}
	return n
}

func findCheck(checks []Check, id string) *Check {
	if i := slices.IndexFunc(checks, func(c Check) bool { return c.ID == id }); i >= 0 {
		return &checks[i]
	}
	return nil
}

func (c *Check) set(status CheckStatus, output string) {
	if c.Status != status {
		c.Status, c.Output, c.Since = status, strings.ToValidUTF8(output[:min(len(output), MaxOutput)], ""), time.Now().UnixMilli()
	}
}

// admit returns a copy of a registration's checks, with their defaults filled in.
func (d *Directory) admit(ctx context.Context, caller *host.Caller, checks []Check) ([]Check, error) {
	if len(checks) > MaxChecks {
		return nil, fmt.Errorf("%w: it has %d checks, and the limit is %d", registry.ErrInvalid, len(checks), MaxChecks)
	}
	checks = slices.Clone(checks)
	for i := range checks {
		c := &checks[i]
		c.Status = cmp.Or(c.Status, Critical)
		err := c.Status.check()
		switch {
		case err != nil:
			return nil, err
		case c.ID == "" || len(c.ID) > MaxName || findCheck(checks[:i], c.ID) != nil:
			err = fmt.Errorf("its id must be unique, with 1 to %d bytes", MaxName)
		case c.Interval <= 0 || c.Interval > host.MaxTTL:
			err = fmt.Errorf("its interval or TTL must be above 0 and at most %v", host.MaxTTL)
		case c.Kind == TTL, c.Probe == nil && c.Sealed != nil:
		case c.Probe == nil || c.Kind != HTTP && c.Kind != TCP:
			err = errors.New("it must be a TTL, HTTP or TCP check")
		default:
			err = d.vet(ctx, c.Kind, c.Probe, caller.Addr)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: check %q: %w", registry.ErrInvalid, c.ID, err)
		}
		c.Interval = max(c.Interval, minInterval)
	}
	return checks, nil
}

// arm returns the checks to store in e, which replace had.
func (d *Directory) arm(ctx context.Context, e *Entry, checks, had []Check) (_ []Check, err error) {
	if added := countProbes(checks) - countProbes(had); added > 0 {
		if err := errors.Join(d.services.catchUp(ctx), d.groups.catchUp(ctx)); err != nil {
			return nil, err
		}
		if d.Stats().Probes+added > MaxProbes {
			return nil, fmt.Errorf("%w: the limit is %d HTTP and TCP checks", znode.ErrQuotaExceeded, MaxProbes)
		}
	}
	checks = slices.Clone(checks)
	for i := range checks {
		c, old := &checks[i], findCheck(had, checks[i].ID)
		if old == nil || old.Kind != c.Kind {
			old = &Check{}
			old.set(c.Status, c.Output)
		}
		c.Status, c.Output, c.Since, c.Lease = old.Status, old.Output, old.Since, d.vouched(e.Path, *old).Lease
		if c.Status == Critical && c.DeregisterAfter > 0 {
			c.Since = time.Now().UnixMilli() // or one that has just restarted could go before its first check
		}
		if c.Kind == TTL {
			c.Sealed = old.Sealed
			err = d.wind(ctx, e, c)
		} else if c.Probe != nil {
			job, _ := json.Marshal(errand{*c.Probe, c.Kind, e.From}) // plain fields cannot fail
			c.Sealed = old.Sealed
			err = d.seal(ctx, e.Path, c, job)
		}
		if c.Probe = nil; err != nil {
			return nil, err
		}
	}
	return checks, nil
}

// wind gives a vouched TTL check its full time again, and seals it. A lease that it
// leaves behind lapses.
func (d *Directory) wind(ctx context.Context, e *Entry, c *Check) (err error) {
	if err = d.renewCheck(ctx, e, c); errors.Is(err, host.ErrNoLease) {
		c.Lease, _, err = d.host.Grant(ctx, host.System(), host.Terms{Class: e.Origin, TTL: c.Interval.Truncate(time.Millisecond)})
	}
	if err != nil {
		return err
	}
	return d.seal(ctx, e.Path, c, nil)
}

// renewCheck fails with host.ErrNoLease if the check needs a new lease.
func (d *Directory) renewCheck(ctx context.Context, e *Entry, c *Check) error {
	if !e.Permanent || c.Status == Critical {
		return nil
	}
	if lease, ok := d.host.Lease(c.Lease); !ok || lease.TTL != c.Interval.Truncate(time.Millisecond) {
		return host.ErrNoLease
	}
	return d.host.Renew(ctx, c.Lease)
}

// current reports whether e is still the latest version of its node.
func (d *Directory) current(ctx context.Context, e *Entry) bool {
	if d.host.SyncQuietly(ctx) != nil {
		return false
	}
	_, stat, err := d.host.Tree(host.System()).Exists(ctx, e.Path)
	return err == nil && stat == e.Stat
}

// Report is the heartbeat of a TTL check, through the face that registered it. It
// writes neither the tree nor the log unless the status changes.
func (c Catalog) Report(ctx context.Context, caller *host.Caller, origin host.Class, e *Entry, id string, status CheckStatus, output string) error {
	if err := cmp.Or(owned(e, origin), status.check(), mayWrite(caller, e)); err != nil {
		return err
	}
	// Most heartbeats bring no news, and need not decode the record.
	if check := findCheck(e.Checks, id); check != nil && check.Kind == TTL && check.Status == status && c.d.current(ctx, e) {
		if err := c.d.renewCheck(ctx, e, new(c.d.vouched(e.Path, *check))); !errors.Is(err, host.ErrNoLease) {
			return err
		}
	}
	return c.d.modify(ctx, caller, e, func(now *Entry) error {
		check := findCheck(now.Checks, id)
		if check == nil {
			return fmt.Errorf("%w: it has no check %q", registry.ErrNotFound, id)
		}
		if check.Kind != TTL {
			return fmt.Errorf("%w: check %q has no TTL", registry.ErrInvalid, id)
		}
		*check = c.d.vouched(now.Path, *check)
		check.set(status, output)
		return c.d.wind(ctx, now, check)
	})
}
