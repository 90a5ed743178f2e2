package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/conformance"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	address, stop := conformance.Scratch() // in your program, the servers' addresses
	defer stop()

	c, err := client.Connect(ctx, client.Config{Servers: address + "/myapp"})
	check(err)
	defer c.Close(ctx)

	_, err = c.Create(ctx, "/config/colour", []byte("blue"), client.CreateOptions{Parents: client.PersistentParents})
	check(err)
	data, stat, err := c.Get(ctx, "/config/colour")
	check(err)
	fmt.Println(string(data))

	// Of two writers who read the same version, only the first succeeds.
	_, err = c.Set(ctx, "/config/colour", []byte("green"), stat.Version)
	check(err)
	_, err = c.Set(ctx, "/config/colour", []byte("red"), stat.Version)
	fmt.Println(errors.Is(err, znode.ErrBadVersion), err)
	// Output:
	// blue
	// true set /config/colour: version does not match
}

func ExampleClient_Multi() {
	ctx := context.Background()
	c, stop := conformance.ScratchClient()
	defer stop()

	_, err := c.Multi(ctx,
		client.CreateOp("/done", nil, client.CreateOptions{}),
		client.DeleteOp("/pending", znode.AnyVersion))
	fmt.Println(err)

	exists, _, err := c.Exists(ctx, "/done")
	check(err)
	fmt.Println(exists)
	// Output:
	// transaction: delete /pending: node does not exist
	// false
}

func ExampleClient_WatchChildren() {
	ctx := context.Background()
	c, stop := conformance.ScratchClient()
	defer stop()

	_, err := c.Create(ctx, "/jobs/a", nil, client.CreateOptions{Parents: client.PersistentParents})
	check(err)

	for update, err := range c.WatchChildren(ctx, "/jobs") {
		check(err)
		for _, change := range update.Changes {
			fmt.Println(change.Path, change.Type)
			if change.Type == watch.Deleted {
				return
			}
			check(c.Delete(ctx, change.Path, znode.AnyVersion))
		}
	}
	// Output:
	// /jobs/a created
	// /jobs/a deleted
}

func ExampleWatcher() {
	ctx := context.Background()
	c, stop := conformance.ScratchClient()
	defer stop()

	w := client.NewWatcher()
	defer w.Close()
	_, _, err := c.ExistsW(ctx, "/ready", w)
	check(err)

	_, err = c.Create(ctx, "/ready", nil, client.CreateOptions{})
	check(err)

	event, err := w.Next(ctx)
	check(err)
	fmt.Println(event.Path, event.Type)
	// Output: /ready created
}
