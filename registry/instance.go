package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/roost/roost/znode"
)

// Status says whether an instance should get traffic. Only Up does. Other
// clients may use other words.
type Status string

// The statuses of Spring Cloud and Eureka.
const (
	Up           Status = "UP"
	Down         Status = "DOWN"
	Starting     Status = "STARTING"
	OutOfService Status = "OUT_OF_SERVICE"
)

// Instance is one address at which a service runs.
type Instance struct {
	Service string
	ID      string // unique in the service; unset, it is made at random
	Address string // a host name or an IP address
	Port    int
	TLS     bool

	Zone     string
	Weight   float64           // its share under the Weighted policy; registering turns 0 into 1
	Metadata map[string]string // any key but "zone", "weight" and "instance_status"

	// Health is what the instance says of itself; unset, it is Up. Drained is
	// what an operator says, and overrides it.
	Health  Status
	Drained bool

	Permanent  bool      // it stays until it is deregistered
	Registered time.Time // unset, it is the time of registering

	// Extensions are stored in the record's "roost" object, which Curator and
	// Spring ignore.
	Extensions map[string]json.RawMessage

	source source
}

// Status is the instance's Health, or OutOfService if it is drained or has no weight.
func (in *Instance) Status() Status {
	if in.Drained || in.Weight == 0 {
		return OutOfService
	}
	return cmp.Or(in.Health, Up)
}

// HostPort returns the address to dial.
func (in *Instance) HostPort() string { return net.JoinHostPort(in.Address, strconv.Itoa(in.Port)) }

// Kept reports whether a Registration keeps the instance, and so takes over
// changes that others make to its record.
func (in *Instance) Kept() bool { return in.source.heals }

// Clone returns a copy that can be edited without touching in.
func (in *Instance) Clone() *Instance {
	c := *in
	c.Metadata, c.Extensions = map[string]string{}, maps.Clone(in.Extensions)
	maps.Copy(c.Metadata, in.Metadata)
	return &c
}

// MaxWeight keeps the sum of a service's weights finite and exact enough.
const MaxWeight = 1e9

// check says what, if anything, keeps the instance from being stored.
func (in *Instance) check() error {
	if err := checkService(in.Service); err != nil {
		return err
	}
	switch {
	case in.ID == "" || !utf8.ValidString(in.ID):
		return fmt.Errorf("%w: the id %q is empty or not UTF-8", ErrInvalid, in.ID)
	case !validHost(in.Address):
		return fmt.Errorf("%w: the address %q is not a host name or an IP address", ErrInvalid, in.Address)
	case in.Port < 1 || in.Port > math.MaxUint16:
		return fmt.Errorf("%w: the port is %d, and must be from 1 to 65535", ErrInvalid, in.Port)
	case !(in.Weight >= 0 && in.Weight <= MaxWeight):
		return fmt.Errorf("%w: the weight is %v, and must be from 0 to %v", ErrInvalid, in.Weight, MaxWeight)
	case in.Health == OutOfService:
		return fmt.Errorf("%w: %s is not a health status; drain the instance instead", ErrInvalid, in.Health)
	}
	for _, key := range [...]string{keyZone, keyWeight, keyStatus} {
		if _, ok := in.Metadata[key]; ok {
			return fmt.Errorf("%w: the metadata key %q is set from the instance's zone, weight or status", ErrInvalid, key)
		}
	}
	return nil
}

func validHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	return host != "" && utf8.ValidString(host) &&
		!strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || strings.ContainsRune("/\\:@?#[]%\x7f", r) })
}

func checkService(name string) error {
	if name == "" || strings.Contains(name, "/") || !znode.ValidPath("/"+name) {
		return fmt.Errorf("%w: the service name %q is not a node name", ErrInvalid, name)
	}
	return nil
}
