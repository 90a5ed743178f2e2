// Command importer is another module's program. It embeds a server, and uses the
// registry and a lock.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/roost/roost/client"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	srv := must(server.Start(server.Config{DataDir: os.Args[1], Listen: "127.0.0.1:0"}))
	defer srv.Close()
	c := must(client.Connect(ctx, client.Config{Servers: srv.Addr()}))
	defer c.Close(ctx)

	must(lock.NewMutex(c, "/locks/job", lock.Options{}).Lock(ctx))
	services := registry.New(c, registry.Options{})
	must(services.Register(ctx, registry.Instance{Service: "web", ID: "one", Address: "127.0.0.1", Port: 8080}))
	found := must(services.Instances(ctx, "web")).All[0]
	fmt.Printf("%s:%d under a lock\n", found.Address, found.Port)
}
