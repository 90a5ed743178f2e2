package registry_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/conformance"
	"github.com/roost/roost/registry"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// startProductCenter serves /getInfo and registers it. kill acts as kill -9
// does: the sockets close, and nobody tells the registry.
func startProductCenter(servers, id string) (kill func()) {
	ctx := context.Background()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, id) }))

	alive, die := context.WithCancel(ctx)
	c, err := client.Connect(ctx, client.Config{
		Servers: servers, SessionTimeout: 3 * time.Second,
		Dial: func(_ context.Context, address string) (net.Conn, error) { // only so that it can be killed
			socket, err := new(net.Dialer).DialContext(alive, "tcp", address)
			if err == nil {
				context.AfterFunc(alive, func() { socket.Close() })
			}
			return socket, err
		},
	})
	check(err)
	_, err = registry.New(c, registry.Options{}).Register(ctx, registry.Instance{
		Service: "product-center", ID: id, Address: "127.0.0.1", Port: web.Listener.Addr().(*net.TCPAddr).Port,
	})
	check(err)

	return func() {
		web.Close()
		die()
		for c.State() == client.Connected {
			time.Sleep(time.Millisecond)
		}
		c.Close(alive) // it can reach no server now
	}
}

// A user-center calls two product-center instances by name, in turn. One is
// killed: no call fails, and the dead one leaves the list.
func Example() {
	ctx := context.Background()
	servers, stop := conformance.Scratch() // in your program, the servers' addresses
	defer stop()
	killA, killB := startProductCenter(servers, "a"), startProductCenter(servers, "b")
	defer killA()

	// The user-center.
	c, err := client.Connect(ctx, client.Config{Servers: servers})
	check(err)
	defer c.Close(ctx)
	services := registry.New(c, registry.Options{})
	transport := services.Transport(registry.TransportOptions{})
	defer transport.Close()
	web := &http.Client{Transport: transport}
	callTwice := func() (answers []string) {
		for range 2 {
			response, err := web.Get("http://product-center/getInfo")
			check(err)
			answer, err := io.ReadAll(response.Body)
			check(err)
			response.Body.Close()
			answers = append(answers, string(answer))
		}
		slices.Sort(answers) // the turn starts with either
		return answers
	}
	fmt.Println("answers:", callTwice(), callTwice())

	killB()
	fmt.Println("with b killed:", callTwice(), callTwice())

	for list, err := range services.Watch(ctx, "product-center") {
		check(err)
		if len(list.All) == 1 {
			fmt.Println("still listed:", list.All[0].ID)
			break
		}
	}
	// Output:
	// answers: [a b] [a b]
	// with b killed: [a a] [a a]
	// still listed: a
}

func ExampleCache() {
	ctx := context.Background()
	c, stop := conformance.ScratchClient() // in your program, client.Connect
	defer stop()
	services := registry.New(c, registry.Options{})
	for _, zone := range []string{"east", "west"} {
		_, err := services.RegisterPermanent(ctx, registry.Instance{Service: "db", ID: zone, Address: "db." + zone, Port: 5432, Zone: zone})
		check(err)
	}

	cache := services.Cache("db", registry.Balance{Zone: "west"})
	defer cache.Close()
	db, err := cache.Pick(ctx)
	check(err)
	fmt.Println(db.HostPort())

	check(services.Drain(ctx, "db", "west"))
	_, err = cache.Wait(ctx, func(list registry.Snapshot) bool { return len(list.Up) == 1 })
	check(err)
	db, err = cache.Pick(ctx)
	check(err)
	fmt.Println(db.HostPort())
	// Output:
	// db.west:5432
	// db.east:5432
}
