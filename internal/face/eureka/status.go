package eureka

import (
	"cmp"
	"strings"

	"github.com/roost/roost/registry"
)

const unknown registry.Status = "UNKNOWN"

// parseStatus gives unknown, and false, for a word that Eureka lacks.
func parseStatus(word string) (registry.Status, bool) {
	switch status := registry.Status(strings.ToUpper(strings.TrimSpace(word))); status {
	case registry.Up, registry.Down, registry.Starting, registry.OutOfService, unknown:
		return status, true
	}
	return unknown, false
}

// standing is what Eureka's rules need beyond a record's Health and Drained. The
// override OUT_OF_SERVICE is the record's drain, so every protocol can set and clear it.
type standing struct {
	Override    registry.Status `json:"override,omitempty"`    // any other override
	SelfDrained bool            `json:"selfDrained,omitempty"` // the drain is a status that was sent, not an override
	Ailing      bool            `json:"ailing,omitempty"`      // its Health was sent after the drain, and shows instead
}

// status returns what Eureka's clients are told.
func (s *standing) status(in *registry.Instance) registry.Status {
	status := in.Status()
	if s.Ailing && in.Health != registry.Up {
		status = in.Health
	}
	status, _ = parseStatus(string(status))
	return status
}

// statusOf decodes the instance's standing only if that can make a difference.
func statusOf(in *registry.Instance) registry.Status {
	if in.Health == registry.Up {
		return in.Status()
	}
	s := extraOf(in).standing
	return s.status(in)
}

// override returns the override in force, if any.
func (s *standing) override(in *registry.Instance) registry.Status {
	if in.Drained && !s.SelfDrained {
		return registry.OutOfService
	}
	if status, ok := parseStatus(string(s.Override)); ok {
		return status
	}
	return ""
}

// settle makes in show status, under override if that is set.
func (s *standing) settle(in *registry.Instance, status, override registry.Status) {
	*s = standing{Override: override}
	in.Health, in.Drained = status, status == registry.OutOfService || override == registry.OutOfService
	if status == registry.OutOfService {
		in.Health, s.SelfDrained = registry.Up, override != registry.OutOfService
	}
	if override == registry.OutOfService {
		s.Override, s.Ailing = "", in.Health != registry.Up
	}
}

// register applies Eureka's rules to a registration that replaces old, which may be nil.
func (s *standing) register(in *registry.Instance, sent *instance, old *registry.Instance) {
	serving := func(status registry.Status) bool { return status == registry.Up || status == registry.OutOfService }
	status, _ := parseStatus(cmp.Or(sent.Status.trimmed(), string(registry.Up)))
	var override, stored registry.Status
	if old != nil {
		was := extraOf(old)
		if override, stored = was.override(old), old.Health; old.Drained && !was.Ailing {
			stored = registry.OutOfService
		}
	}
	if asked, _ := parseStatus(string(sent.OverriddenStatus)); asked != unknown {
		override = cmp.Or(override, asked)
	}
	switch {
	case !serving(status):
	case override != "":
		status = override
	case serving(stored):
		status = stored
	}
	s.settle(in, status, override)
}
