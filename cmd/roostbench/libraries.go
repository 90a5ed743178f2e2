package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/roost/roost/client"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

const (
	connectLimit = 30 * time.Second
	// Where every instance that the benchmark registers claims to be. Nothing dials it.
	instanceAddress, instancePort = "127.0.0.1", 8080
)

// own is roost's client, lock and registry.
type own struct {
	client   *client.Client
	registry *registry.Registry
}

func connectOwn(ctx context.Context, addr string) (library, error) {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	c, err := client.Connect(ctx, client.Config{Servers: addr})
	if err != nil {
		return nil, err
	}
	return own{c, registry.New(c, registry.Options{})}, nil
}

func (o own) create(ctx context.Context, path string, data []byte) error {
	_, err := o.client.Create(ctx, path, data, client.CreateOptions{})
	return err
}

func (o own) get(ctx context.Context, path string) ([]byte, error) {
	data, _, err := o.client.Get(ctx, path)
	return data, err
}

func (o own) set(ctx context.Context, path string, data []byte) (int32, error) {
	stat, err := o.client.Set(ctx, path, data, znode.AnyVersion)
	return stat.Version, err
}

func (o own) lock(ctx context.Context, path string) (func() error, error) {
	hold, err := lock.NewMutex(o.client, path, lock.Options{}).Lock(ctx)
	return func() error { return hold.Unlock(ctx) }, err
}

func (o own) register(ctx context.Context, service, id string) (func() error, error) {
	registration, err := o.registry.Register(ctx, registry.Instance{Service: service, ID: id, Address: instanceAddress, Port: instancePort})
	return func() error { return registration.Close(ctx) }, err
}

func (o own) instances(ctx context.Context, service string) ([]string, error) {
	snapshot, err := o.registry.Instances(ctx, service)
	ids := make([]string, len(snapshot.All))
	for i, instance := range snapshot.All {
		ids[i] = instance.ID
	}
	return ids, err
}

func (o own) close(ctx context.Context) error { return o.client.Close(ctx) }

// bare is go-zookeeper/zk with its defaults, and the least that a program must
// add to it to have a registry.
type bare struct{ conn *zk.Conn }

// record is an instance as Spring Cloud Zookeeper stores it.
type record struct {
	Name        string `json:"name"`
	ID          string `json:"id"`
	Address     string `json:"address"`
	Port        int    `json:"port"`
	Registered  int64  `json:"registrationTimeUTC"`
	ServiceType string `json:"serviceType"`
	Payload     struct {
		Class    string            `json:"@class"`
		ID       string            `json:"id"`
		Name     string            `json:"name"`
		Metadata map[string]string `json:"metadata"`
	} `json:"payload"`
}

var bareACL = zk.WorldACL(zk.PermAll)

func connectBare(_ context.Context, addr string) (library, error) {
	conn, _, err := zk.Connect([]string{addr}, client.DefaultSessionTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, err
	}
	// Connect does not wait for the session, and the first call does.
	if _, err := conn.Create(registry.DefaultRoot, nil, 0, bareACL); err != nil && !errors.Is(err, zk.ErrNodeExists) {
		conn.Close()
		return nil, err
	}
	return bare{conn}, nil
}

func (b bare) create(_ context.Context, path string, data []byte) error {
	_, err := b.conn.Create(path, data, 0, bareACL)
	return err
}

func (b bare) get(_ context.Context, path string) ([]byte, error) {
	data, _, err := b.conn.Get(path)
	return data, err
}

func (b bare) set(_ context.Context, path string, data []byte) (int32, error) {
	stat, err := b.conn.Set(path, data, znode.AnyVersion)
	if err != nil {
		return 0, err
	}
	return stat.Version, nil
}

func (b bare) lock(_ context.Context, path string) (func() error, error) {
	mutex := zk.NewLock(b.conn, path, bareACL)
	return mutex.Unlock, mutex.Lock()
}

func (b bare) register(ctx context.Context, service, id string) (func() error, error) {
	r := record{Name: service, ID: id, Address: instanceAddress, Port: instancePort, Registered: time.Now().UnixMilli(), ServiceType: "DYNAMIC"}
	r.Payload.Class, r.Payload.ID, r.Payload.Name = registry.SpringPayloadClass, id, service
	r.Payload.Metadata = map[string]string{"instance_status": "UP"}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	parent := registry.DefaultRoot + "/" + service
	path, err := b.conn.Create(parent+"/"+id, data, zk.FlagEphemeral, bareACL)
	if errors.Is(err, zk.ErrNoNode) { // only for a service's first instance, which has no rival
		if err = b.create(ctx, parent, nil); err == nil {
			return b.register(ctx, service, id)
		}
	}
	return func() error { return b.conn.Delete(path, znode.AnyVersion) }, err
}

func (b bare) instances(ctx context.Context, service string) ([]string, error) {
	parent := registry.DefaultRoot + "/" + service
	names, _, err := b.conn.Children(parent)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(names))
	for i, name := range names {
		var r record
		data, err := b.get(ctx, parent+"/"+name)
		if err == nil {
			err = json.Unmarshal(data, &r)
		}
		if err != nil {
			return nil, err
		}
		ids[i] = r.ID
	}
	return ids, nil
}

func (b bare) close(context.Context) error {
	b.conn.Close()
	return nil
}
