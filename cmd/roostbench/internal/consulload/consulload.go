// Package consulload loads a server that speaks Consul's API, and checks every answer.
//
// It writes requests to the socket itself, and decodes only an answer that differs
// from the last, since a client library would cost more than the server does. Like
// such a library, it has one request at a time on a connection.
package consulload

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	lookupPath = "/v1/health/service/roostbench?passing"
	// patience is how long a connection may be silent before the run fails.
	patience = time.Minute
)

// Service is a service with instances on one server. Each has a TTL check.
type Service struct {
	addr      string
	instances int
	firstDown bool // TimeChange turns the first instance's check over
}

// Register makes the service, and returns once lookups find it.
func Register(ctx context.Context, addr string, instances int) (*Service, error) {
	s := &Service{addr: addr, instances: instances}
	conns, err := s.Dial(ctx, 1)
	if err != nil {
		return nil, err
	}
	defer conns.Close()
	for i := range instances {
		err := conns[0].put("/v1/agent/service/register", fmt.Sprintf(`{"ID":"i%d","Name":"roostbench","Address":"127.0.0.1","Port":%d,`+
			`"Tags":["v1"],"Meta":{"zone":"east"},"Check":{"TTL":"24h","Status":"passing"}}`, i, 1+i))
		if err != nil {
			return nil, err
		}
	}
	// Consul's catalog trails its agent.
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := conns[0].Lookup(); !errors.Is(err, errWrong) || time.Now().After(deadline) {
			return s, err
		}
	}
}

var errWrong = errors.New("a wrong answer")

// check decodes an answer, which must list exactly the healthy instances.
func (s *Service) check(body []byte) error {
	var entries []struct{ Service struct{ Port int } }
	if err := json.Unmarshal(body, &entries); err != nil {
		return fmt.Errorf("%w: %w", errWrong, err)
	}
	var got, want []int
	for _, e := range entries {
		got = append(got, e.Service.Port)
	}
	for i := range s.instances {
		if i > 0 || !s.firstDown {
			want = append(want, 1+i)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		return fmt.Errorf("%w: it lists %d instances, and not the %d that are healthy", errWrong, len(got), len(want))
	}
	return nil
}

// Conn is one connection.
type Conn struct {
	service *Service
	socket  net.Conn
	detach  func() bool
	in      *bufio.Reader
	lookup  []byte

	index   string // of the last answer
	body    bytes.Buffer
	checked []byte // the last answer that was decoded
}

// Conns is several connections.
type Conns []*Conn

// Dial opens n connections, which close when ctx ends.
func (s *Service) Dial(ctx context.Context, n int) (conns Conns, _ error) {
	for range n {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", s.addr)
		if err != nil {
			conns.Close()
			return nil, err
		}
		conns = append(conns, &Conn{
			service: s, socket: socket, detach: context.AfterFunc(ctx, func() { socket.Close() }),
			in: bufio.NewReaderSize(socket, 64<<10), lookup: s.request(http.MethodGet, lookupPath, ""),
		})
	}
	return conns, nil
}

// Close closes them all.
func (conns Conns) Close() {
	for _, c := range conns {
		c.detach()
		c.socket.Close()
	}
}

func (s *Service) request(method, path, body string) []byte {
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", method, path, s.addr, len(body), body)
}

func (c *Conn) send(request []byte) error {
	if err := c.socket.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := c.socket.Write(request)
	return err
}

func (c *Conn) receive() error {
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	c.body.Reset()
	c.index = response.Header.Get("X-Consul-Index")
	if _, err = io.Copy(&c.body, response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the answer is %s: %.200q", response.Status, c.body.Bytes())
	}
	return err
}

func (c *Conn) exchange(request []byte) error {
	if err := c.send(request); err != nil {
		return err
	}
	return c.receive()
}

func (c *Conn) put(path, body string) error {
	return c.exchange(c.service.request(http.MethodPut, path, body))
}

// Lookup asks for the healthy instances.
func (c *Conn) Lookup() error {
	if err := c.exchange(c.lookup); err != nil || c.checked != nil && bytes.Equal(c.body.Bytes(), c.checked) {
		return err
	}
	if err := c.service.check(c.body.Bytes()); err != nil {
		return err
	}
	c.checked = bytes.Clone(c.body.Bytes())
	return nil
}

// TimeChange blocks n lookups, each on its own connection, and changes one check. It
// returns the time from sending that change until the last has its whole answer.
// settle must wait until the server has taken up the queries.
func (s *Service) TimeChange(ctx context.Context, n int, settle func(context.Context) error) (time.Duration, error) {
	conns, err := s.Dial(ctx, n+1)
	if err != nil {
		return 0, err
	}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer conns.Close()
	writer, readers := conns[0], conns[1:]
	if err := writer.Lookup(); err != nil {
		return 0, err
	}
	blocking := s.request(http.MethodGet, lookupPath+"&index="+writer.index, "")
	answered, failures := make([]time.Time, n), make([]error, n)
	for i, c := range readers {
		if err := c.send(blocking); err != nil {
			return 0, err
		}
		c.body.Grow(2 * writer.body.Len())
		waiting.Go(func() {
			failures[i] = c.receive()
			answered[i] = time.Now()
		})
	}
	if err := settle(ctx); err != nil {
		return 0, err
	}

	s.firstDown = !s.firstDown
	began := time.Now()
	if err := writer.put("/v1/agent/check/"+map[bool]string{true: "fail", false: "pass"}[s.firstDown]+"/service:i0", ""); err != nil {
		return 0, err
	}
	waiting.Wait()
	for i, c := range readers {
		if failures[i] == nil && (i == 0 || !bytes.Equal(c.body.Bytes(), readers[0].body.Bytes())) {
			failures[i] = s.check(c.body.Bytes())
		}
	}
	return slices.MaxFunc(answered, time.Time.Compare).Sub(began), cmp.Or(failures...)
}
