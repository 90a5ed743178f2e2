package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

func (s *soak) eurekaRegistrar() registrar {
	return func(ctx context.Context, in instance) (lease, error) {
		app := "/eureka/apps/" + strings.ToUpper(in.service)
		_, err := s.send(ctx, http.MethodPost, app, fmt.Sprintf(`{"instance":{"instanceId":%q,"app":%q,"vipAddress":%q,
			"hostName":"127.0.0.1","ipAddr":"127.0.0.1","status":"UP","port":{"$":%d,"@enabled":"true"},"dataCenterInfo":{"name":"MyOwn"},
			"leaseInfo":{"renewalIntervalInSecs":1,"durationInSecs":%.0f}}}`, in.id(), strings.ToUpper(in.service), in.service, in.port, in.ttl.Seconds()))
		return lease{renew: func(ctx context.Context) error {
			_, err := s.send(ctx, http.MethodPut, app+"/"+in.id(), "")
			return err
		}}, err
	}
}

func (s *soak) eurekaView(ctx context.Context, at faces, service string) (ports []int, err error) {
	var answer struct {
		Applications struct {
			Application []struct {
				Name     string
				Instance []struct {
					Status string
					Port   struct {
						Number int `json:"$"`
					}
				}
			}
		}
	}
	_, _, deltaErr := s.call(ctx, at, http.MethodGet, "/eureka/apps/delta", "") // The member keeps a history for these.
	body, _, err := s.call(ctx, at, http.MethodGet, "/eureka/apps", "")
	if err = errors.Join(deltaErr, err); err == nil {
		err = json.Unmarshal(body, &answer)
	}
	for _, app := range answer.Applications.Application {
		for _, in := range app.Instance {
			if strings.EqualFold(app.Name, service) && in.Status == "UP" {
				ports = append(ports, in.Port.Number)
			}
		}
	}
	return ports, err
}
