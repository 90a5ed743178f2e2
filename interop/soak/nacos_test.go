package soak

import (
	"context"
	"crypto/md5" //nolint:gosec // The protocol names a document's version by it.
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/roost/roost/internal/face/nacos/payload"
)

const nacosGroup = "DEFAULT_GROUP"

func (s *soak) nacosRegistrar() registrar {
	return func(ctx context.Context, in instance) (lease, error) {
		query := fmt.Sprintf("?serviceName=%s&ip=127.0.0.1&port=%d", in.service, in.port)
		metadata := fmt.Sprintf(`{"preserved.heart.beat.interval":"1000","preserved.heart.beat.timeout":"%d","preserved.ip.delete.timeout":"%d"}`,
			in.ttl.Milliseconds(), 2*in.ttl.Milliseconds())
		_, err := s.send(ctx, http.MethodPost, "/nacos/v1/ns/instance"+query+"&metadata="+url.QueryEscape(metadata), "")
		return lease{renew: func(ctx context.Context) error {
			answer, err := s.send(ctx, http.MethodPut, "/nacos/v1/ns/instance/beat"+query, "")
			if err == nil && !strings.Contains(answer, `"code":10200`) {
				err = fmt.Errorf("%s: %w", answer, errNotFound)
			}
			return err
		}}, err
	}
}

func (s *soak) nacosView(ctx context.Context, at faces, service string) (ports []int, err error) {
	var answer struct{ Hosts []struct{ Port int } }
	body, _, err := s.call(ctx, at, http.MethodGet, "/nacos/v1/ns/instance/list?healthyOnly=true&serviceName="+service, "")
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	for _, host := range answer.Hosts {
		ports = append(ports, host.Port)
	}
	return ports, err
}

// grpcConn is a connection of a Nacos 2 client.
type grpcConn struct {
	*payload.Conn
	ctx  context.Context // ends with the connection
	drop context.CancelFunc
}

// dialGRPC gives pushed the type of each push. The connection outlasts ctx.
func (s *soak) dialGRPC(ctx context.Context, pushed func(kind string)) (c grpcConn, err error) {
	c.ctx, c.drop = context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, c.drop)()
	if c.Conn, err = payload.Dial(c.ctx, s.anyMember().grpc); err != nil {
		c.drop()
		return c, err
	}
	context.AfterFunc(c.ctx, func() { c.Close() })
	go func() {
		defer c.drop()
		for push, err := c.Next(); err == nil; push, err = c.Next() {
			pushed(push.Type)
		}
	}()
	return c, nil
}

type grpcAnswer struct {
	Success          bool
	Message, Content string
	ChangedConfigs   []json.RawMessage
}

func (c grpcConn) ask(ctx context.Context, kind, format string, args ...any) (answer grpcAnswer, err error) {
	ctx, cancel := context.WithTimeout(ctx, attempt)
	defer cancel()
	m, err := c.Call(ctx, payload.Message{Type: kind, Body: fmt.Appendf(nil, format, args...)})
	if err == nil {
		err = json.Unmarshal(m.Body, &answer)
	}
	if err == nil && !answer.Success {
		err = fmt.Errorf("%s: %s", kind, answer.Message)
	}
	return answer, err
}

// grpcRegistrar subscribes to the instance's service too. When a health check
// fails it registers through another member, and only then hangs up on the last.
func (s *soak) grpcRegistrar() registrar {
	return func(ctx context.Context, in instance) (lease, error) {
		var conns []grpcConn
		var registered bool // through the last of them
		hangUp := func(keep int) {
			for ; len(conns) > keep; conns = conns[1:] {
				conns[0].drop()
			}
		}
		renew := func(ctx context.Context) error {
			if registered {
				_, err := conns[0].ask(ctx, "HealthCheckRequest", "{}")
				registered = err == nil
				return err
			}
			c, err := s.dialGRPC(ctx, func(string) {})
			if err != nil {
				return err
			}
			conns = append(conns, c)
			if _, err = c.ask(ctx, "SubscribeServiceRequest", `{"serviceName":%q,"subscribe":true}`, in.service); err == nil {
				_, err = c.ask(ctx, "InstanceRequest", `{"serviceName":%q,"type":"registerInstance",
					"instance":{"ip":"127.0.0.1","port":%d,"weight":1,"healthy":true,"enabled":true,"ephemeral":true}}`, in.service, in.port)
			}
			if registered = err == nil; registered {
				hangUp(1)
			}
			return err
		}
		err := renew(ctx)
		if err != nil {
			hangUp(0)
		}
		return lease{renew: renew, crash: func() { hangUp(0) }}, err
	}
}

func digest(content string) string { return fmt.Sprintf("%x", md5.Sum([]byte(content))) } //nolint:gosec // As above.

// nacosStore writes a document through Nacos's API, and reads it through package config.
func (s *soak) nacosStore(name string) store {
	return store{read: s.documentStore(name).read, write: func(ctx context.Context, n, _ int64) error {
		form := url.Values{"dataId": {name}, "group": {nacosGroup}, "content": {encode(n)}, "casMd5": {digest(encode(n - 1))}}
		_, err := s.send(ctx, http.MethodPost, "/nacos/v1/cs/configs?"+form.Encode(), "")
		return err
	}}
}

// longPoller fetches the document only when it is told of a change.
func (s *soak) longPoller(name string) listener {
	return func(ctx context.Context, heard func(int64)) {
		for content := ""; ctx.Err() == nil; {
			listening := url.QueryEscape(name + "\x02" + nacosGroup + "\x02" + digest(content) + "\x01")
			at := s.anyMember()
			changed, _, err := s.call(ctx, at, http.MethodPost, "/nacos/v1/cs/configs/listener?Listening-Configs="+listening, "", "Long-Pulling-Timeout", "600000")
			if err == nil && len(changed) > 0 {
				var body []byte
				if body, _, err = s.call(ctx, at, http.MethodGet, "/nacos/v1/cs/configs?group="+nacosGroup+"&dataId="+name, ""); err == nil {
					content = string(body)
					heard(s.decode(body))
				}
			}
			if err != nil {
				sleep(ctx, 200*time.Millisecond)
			}
		}
	}
}

// grpcListener moves to another member when a health check fails.
func (s *soak) grpcListener(name string) listener {
	return func(ctx context.Context, heard func(int64)) {
		var content string
		catchUp := func(c grpcConn) error {
			for {
				answer, err := c.ask(ctx, "ConfigBatchListenRequest",
					`{"listen":true,"configListenContexts":[{"dataId":%q,"group":%q,"md5":%q}]}`, name, nacosGroup, digest(content))
				if err != nil || len(answer.ChangedConfigs) == 0 {
					return err
				}
				if answer, err = c.ask(ctx, "ConfigQueryRequest", `{"dataId":%q,"group":%q}`, name, nacosGroup); err != nil {
					return err
				}
				content = answer.Content
				heard(s.decode([]byte(content)))
			}
		}
		for ; ctx.Err() == nil; sleep(ctx, 200*time.Millisecond) {
			pushes := make(chan struct{}, 1)
			c, err := s.dialGRPC(ctx, func(string) {
				select {
				case pushes <- struct{}{}:
				default:
				}
			})
			if err == nil {
				err = catchUp(c)
			}
			for err == nil {
				select {
				case <-pushes:
					err = catchUp(c)
				case <-time.After(2 * time.Second):
					_, err = c.ask(ctx, "HealthCheckRequest", "{}")
				case <-c.ctx.Done():
					err = errors.New("the stream has ended")
				}
			}
			c.drop()
		}
	}
}
