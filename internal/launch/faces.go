package launch

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
)

// WithFaces returns r set to serve HTTP, DNS and Nacos on free ports, which change
// with each process. Server.Listening tells which.
func (r Roost) WithFaces() Roost {
	r.Args = slices.Concat(r.Args, []string{"--http", loopback(0), "--dns", loopback(0), "--nacos-grpc", loopback(0)})
	return r
}

// Listening waits until the server's latest process has logged where it listens for
// a protocol, such as "HTTP" or "DNS", and returns that HOST:PORT.
func (s *Server) Listening(ctx context.Context, protocol string) (addr string, err error) {
	line := regexp.MustCompile(`msg="listening for (clients|` + regexp.QuoteMeta(protocol) + `)" \w+=(?:http://)?(\S+)\s`)
	err = poll(ctx, func() error {
		output, err := os.ReadFile(s.LogFile)
		// Each process names its address for clients first.
		if found := line.FindAllSubmatch(output, -1); found != nil && string(found[len(found)-1][1]) == protocol {
			addr = string(found[len(found)-1][2])
		} else if err == nil {
			err = fmt.Errorf("server %d does not listen for %s", s.ID, protocol)
		}
		return err
	})
	return addr, err
}
