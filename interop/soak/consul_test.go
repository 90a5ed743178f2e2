package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

func (s *soak) consulRegistrar() registrar {
	return func(ctx context.Context, in instance) (lease, error) {
		_, err := s.send(ctx, http.MethodPut, "/v1/agent/service/register", fmt.Sprintf(
			`{"Name":%q,"ID":%q,"Port":%d,"Check":{"TTL":"%v","Status":"passing","DeregisterCriticalServiceAfter":"1m"}}`, in.service, in.id(), in.port, in.ttl))
		return lease{renew: func(ctx context.Context) error {
			_, err := s.send(ctx, http.MethodPut, "/v1/agent/check/pass/service:"+in.id(), "")
			return err
		}}, err
	}
}

func (s *soak) consulView(ctx context.Context, at faces, service string) (ports []int, err error) {
	var entries []struct{ Service struct{ Port int } }
	body, _, err := s.call(ctx, at, http.MethodGet, "/v1/health/service/"+service+"?passing", "")
	if err == nil {
		err = json.Unmarshal(body, &entries)
	}
	for _, entry := range entries {
		ports = append(ports, entry.Service.Port)
	}
	return ports, err
}

func dnsView(ctx context.Context, at faces, service string) (ports []int, err error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, at.dns)
	}}
	_, records, err := resolver.LookupSRV(ctx, "", "", service+".service.consul.")
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil, nil
	}
	for _, record := range records {
		ports = append(ports, int(record.Port))
	}
	return ports, err
}

// consulKey reads a counter. A key that does not exist is 0, with the version that creates it.
func (s *soak) consulKey(ctx context.Context, keyAndQuery string) (n, version int64, index string, err error) {
	var pairs []struct {
		Value       []byte
		ModifyIndex int64
	}
	body, header, err := s.call(ctx, s.anyMember(), http.MethodGet, "/v1/kv/"+keyAndQuery, "")
	if errors.Is(err, errNotFound) {
		return 0, 0, header.Get("X-Consul-Index"), nil
	}
	if err == nil {
		err = json.Unmarshal(body, &pairs)
	}
	if err != nil {
		return 0, 0, "", err
	}
	return s.decode(pairs[0].Value), pairs[0].ModifyIndex, header.Get("X-Consul-Index"), nil
}

var errRefused = errors.New("the answer is false")

// consulPut makes a request that is answered with true or false.
func (s *soak) consulPut(ctx context.Context, path, body string) error {
	answer, err := s.send(ctx, http.MethodPut, path, body)
	if err == nil && answer != "true" {
		err = errRefused
	}
	return err
}

func (s *soak) consulStore(key string) store {
	return store{
		read: func(ctx context.Context) (int64, int64, error) {
			n, version, _, err := s.consulKey(ctx, key)
			return n, version, err
		},
		write: func(ctx context.Context, n, version int64) error {
			return s.consulPut(ctx, fmt.Sprintf("/v1/kv/%s?cas=%d", key, version), encode(n))
		},
	}
}

// consulListener never gives up on a query, so one that is not woken shows as a lost notification.
func (s *soak) consulListener(key string) listener {
	return func(ctx context.Context, heard func(int64)) {
		for index := "0"; ctx.Err() == nil; {
			if n, _, next, err := s.consulKey(ctx, key+"?wait=10m&index="+index); err == nil {
				heard(n)
				index = next
			} else {
				sleep(ctx, 200*time.Millisecond)
			}
		}
	}
}

// startConsulLocks takes each turn in a session of its own, whose end releases the lock.
func (s *soak) startConsulLocks() {
	var holding atomic.Int32
	for range 2 {
		s.repeat("consul lock", 500*time.Millisecond, func(ctx context.Context) error {
			var session struct{ ID string }
			err := within(attempt, func(ctx context.Context) error {
				answer, err := s.send(ctx, http.MethodPut, "/v1/session/create", `{"TTL":"30s","LockDelay":"1ms"}`)
				return errors.Join(err, json.Unmarshal([]byte(answer), &session))
			})(ctx)
			if err != nil {
				return err
			}
			err = within(attempt, func(ctx context.Context) error { return s.consulPut(ctx, "/v1/kv/soak/lock?acquire="+session.ID, "") })(ctx)
			if err == nil {
				if holding.Add(1) > 1 {
					s.broken("two sessions hold Consul's lock")
				}
				sleep(ctx, 300*time.Millisecond)
				holding.Add(-1)
			}
			return errors.Join(err, retry(context.WithoutCancel(ctx), func(ctx context.Context) error {
				return s.consulPut(ctx, "/v1/session/destroy/"+session.ID, "")
			}))
		})
	}
}
