package config_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// connect stands in for client.Connect, with a server of the example's own.
func connect(ctx context.Context) (c *client.Client, done func()) {
	dir := must(os.MkdirTemp("", "roost"))
	srv := must(server.Start(server.Config{DataDir: dir, Listen: "127.0.0.1:0"}))
	c = must(srv.Connect(ctx, client.Config{}))
	return c, func() {
		if err := errors.Join(c.Close(ctx), srv.Close(), os.RemoveAll(dir)); err != nil {
			log.Panic(err)
		}
	}
}

// A program follows its settings, and never gets a version that it cannot use.
func ExampleWatch() {
	ctx := context.Background()
	c, done := connect(ctx)
	defer done()
	store := config.NewStore(c, config.Options{})
	must(store.Set(ctx, "cart.yml", []byte("url: postgres://${db.host:localhost}/cart"), config.Absent))

	type Settings struct {
		URL     string        `config:"url,required"`
		Timeout time.Duration `default:"5s"`
	}
	changed := make(chan error)
	source := config.Source{App: "cart", Profiles: []string{"prod"}}
	live := must(config.Watch(ctx, c, source, func(_ Settings, err error) { changed <- err }))
	defer live.Close()
	fmt.Println(live.Get())

	for _, text := range []string{"db.host=db1", "timeout=soon"} {
		must(store.Set(ctx, "cart-prod.properties", []byte(text), config.Any))
		err := <-changed
		fmt.Println(live.Get(), err)
	}
	// Output:
	// {postgres://localhost/cart 5s}
	// {postgres://db1/cart 5s} <nil>
	// {postgres://db1/cart 5s} /config/cart-prod.properties: timeout: "soon" is not a duration with a unit, such as 500ms or 1h30m
}

// Of two editors who start from one version, the second is refused.
func ExampleStore() {
	ctx := context.Background()
	c, done := connect(ctx)
	defer done()
	store := config.NewStore(c, config.Options{})

	read := must(store.Set(ctx, "cart.yml", []byte("pool: 8\n"), config.Absent))
	saved := must(store.Set(ctx, "cart.yml", []byte("pool: 16\n"), read.Revision))
	_, err := store.Set(ctx, "cart.yml", []byte("pool: 2\n"), read.Revision)
	fmt.Println(err)

	fmt.Print(config.Diff(saved, must(store.Rollback(ctx, "cart.yml", read.Version, saved.Revision))))
	// Output:
	// version does not match: cart.yml has changed, and is now at version 1
	// --- cart.yml (version 1)
	// +++ cart.yml (version 2)
	// @@ -1,1 +1,1 @@
	// -pool: 16
	// +pool: 8
}

func ExampleCheck() {
	fmt.Println(config.Check("cart.json", []byte("{\n  \"pool\": 8,\n}")))
	// Output: cart.json: line 3, column 1: invalid character '}' looking for beginning of object key string
}
