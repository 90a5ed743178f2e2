package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
)

// Consul is a running HashiCorp Consul: one agent in development mode, which keeps
// everything in memory.
type Consul struct {
	Addr string // of its HTTP API

	server Server
	ports  *Ports
}

// FindConsul returns the path of the consul command.
func FindConsul() (string, error) {
	path, err := exec.LookPath("consul")
	if err != nil {
		return "", fmt.Errorf("cannot run Consul (conda-forge's consul package has it): %w", err)
	}
	return path, nil
}

// StartConsul runs the program at path with its files in dir, and waits until it
// serves. It listens only on loopback, and does not look for updates.
func StartConsul(ctx context.Context, path, dir string) (*Consul, error) {
	ports, err := ReservePorts(3)
	if err != nil {
		return nil, err
	}
	c := &Consul{Addr: loopback(ports.First), ports: ports}
	c.server.ConfigFile, c.server.LogFile = filepath.Join(dir, "consul.hcl"), filepath.Join(dir, "consul.log")
	c.server.command = []string{path, "agent", "-dev", "-config-file", c.server.ConfigFile}
	config := fmt.Appendf(nil, `
node_name = "peer"
bind_addr = %[1]q
client_addr = %[1]q
log_level = "warn"
disable_update_check = true
connect { enabled = false }
limits { http_max_conns_per_client = 100000 }
ports { http = %d, server = %d, serf_lan = %d, serf_wan = -1, dns = -1, grpc = -1 }
`, host, ports.First, ports.First+1, ports.First+2)
	ports.claims[2].Close() // its gossip needs the UDP port too, and so holds the claim itself
	if err = os.WriteFile(c.server.ConfigFile, config, 0o600); err == nil {
		err = c.server.Start()
	}
	if err == nil {
		err = c.waitServing(ctx)
	}
	if err != nil {
		output, _ := os.ReadFile(c.server.LogFile) // it may never have run
		return nil, errors.Join(fmt.Errorf("starting Consul: %w\n%s", err, output), c.Close())
	}
	return c, nil
}

// waitServing waits for the last step of its start, which is to list itself.
func (c *Consul) waitServing(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Addr+"/v1/health/service/consul?passing", nil)
	if err != nil {
		return err
	}
	return poll(ctx, func() error {
		if c.server.Crashed() {
			cancel()
			return errors.New("it exited")
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && !bytes.Contains(body, []byte("serfHealth")) {
			err = fmt.Errorf("it answers %q", body)
		}
		return err
	})
}

// PID returns the id of its process.
func (c *Consul) PID() int { return c.server.PID() }

// Close kills it and frees its ports.
func (c *Consul) Close() error {
	defer c.ports.Release()
	return c.server.Kill()
}
