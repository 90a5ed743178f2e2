package interop

import (
	"fmt"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
)

func openConsul(t *testing.T, s *launch.Server) protocol {
	c := consulAt(t, listening(t, s, "HTTP"))
	return protocol{
		register: func(t *testing.T, service string) enrolment {
			require.NoError(t, c.Agent().ServiceRegister(&api.AgentServiceRegistration{
				ID: "app-9000", Name: service, Address: matrixHost, Port: matrixPort, Meta: map[string]string{"zone": "east", "built": "java"},
				Check: &api.AgentServiceCheck{TTL: "1h", Status: api.HealthPassing},
			}))
			return enrolment{
				setUp: func(up bool) {
					require.NoError(t, c.Agent().UpdateTTL("service:app-9000", "", map[bool]string{true: api.HealthPassing, false: api.HealthCritical}[up]))
				},
				remove: func() { require.NoError(t, c.Agent().ServiceDeregister("app-9000")) },
			}
		},
		list: func(_ *testing.T, service string) (seen []sighting, _ error) {
			entries, _, err := c.Health().Service(service, "", false, nil)
			for _, e := range entries {
				s := e.Service
				seen = append(seen, sighting{fmt.Sprint(s.Address, ":", s.Port), s.Meta["zone"], s.Meta["built"], e.Checks.AggregatedStatus() == api.HealthPassing})
			}
			return seen, err
		},
	}
}
