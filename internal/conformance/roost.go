package conformance

import (
	"context"
	"log"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/server"
)

func startRoost(dir string) (*server.Server, error) {
	return server.Start(server.Config{
		DataDir: dir, Listen: "127.0.0.1:0", MinSessionTimeout: time.Second, ReapInterval: 200 * time.Millisecond,
	})
}

// Roost returns a server that suits the suites, and ends with the test.
func Roost(t *testing.T) *server.Server {
	t.Helper()
	srv, err := startRoost(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, srv.Close()) })
	return srv
}

// OnRoost runs a suite twice at once: over TCP, and in process.
func OnRoost(t *testing.T, suite func(*testing.T, Target)) {
	var both sync.WaitGroup
	both.Go(func() { t.Run("tcp", func(t *testing.T) { suite(t, testproxy.TCP(Roost(t).Addr())) }) })
	both.Go(func() { t.Run("in-process", func(t *testing.T) { suite(t, Roost(t).Dial) }) })
	both.Wait()
}

// Scratch starts a server for an example.
func Scratch() (address string, stop func()) {
	dir, err := os.MkdirTemp("", "roost-example-")
	if err != nil {
		log.Fatal(err)
	}
	srv, err := startRoost(dir)
	if err != nil {
		log.Fatal(err)
	}
	return srv.Addr(), func() {
		srv.Close()
		os.RemoveAll(dir)
	}
}

// ScratchClient starts a server for an example, and connects to it.
func ScratchClient() (c *client.Client, stop func()) {
	address, stopServer := Scratch()
	c, err := client.Connect(context.Background(), client.Config{Servers: address})
	if err != nil {
		log.Fatal(err)
	}
	return c, func() {
		c.Close(context.Background())
		stopServer()
	}
}
