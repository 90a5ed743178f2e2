package server_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/roost/roost/client"
	"github.com/roost/roost/server"
)

// A program, or its tests, can run a server of their own.
func Example() {
	dir, err := os.MkdirTemp("", "roost")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	srv, err := server.Start(server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		log.Panic(err)
	}
	defer srv.Close()

	// Any ZooKeeper client can now connect to srv.Addr().
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Config{Servers: srv.Addr()})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close(ctx)
	children, _, err := c.Children(ctx, "/")
	fmt.Println(children, err)
	// Output: [zookeeper] <nil>
}

// A session inside the process needs no socket, and works with every recipe.
func ExampleServer_Connect() {
	dir, err := os.MkdirTemp("", "roost")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	srv, err := server.Start(server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		log.Panic(err)
	}
	defer srv.Close()

	ctx := context.Background()
	c, err := srv.Connect(ctx, client.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close(ctx)
	fmt.Println(c.Create(ctx, "/greeting", []byte("hello"), client.CreateOptions{}))
	// Output: /greeting <nil>
}
