package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/report"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/launch"
)

// instancesPerApp is the size of each application in the fleet.
const instancesPerApp = 100

// fleet is many Eureka instances, as Spring Cloud registers them.
type fleet struct {
	instances, connections, rounds int
	interval                       time.Duration

	url     string
	clients []*http.Client // one for each connection
}

func (b *bench) eurekaCommand() *cli.Command {
	f, l := &fleet{}, &lab{bench: b, only: "roost"}
	return b.command("eureka", "measure roost under many Eureka instances", l.action(func(c *cli.Context) error {
		return l.withRunning(c.Context, []launch.Program{l.programs[0].(launch.Roost).WithFaces()}, 1, func(clusters []*cluster) error {
			return f.measure(c.Context, b, clusters[0])
		})
	}), []cli.Flag{
		countFlag(&f.instances, "instances", 50_000, 500_000, "register `N` instances"),
		countFlag(&f.connections, "connections", 10_000, 50_000, "spread their heartbeats over `N` connections"),
		durationFlag(&f.interval, "interval", 30*time.Second, 10*time.Millisecond, "renew each instance every `DURATION`"),
		countFlag(&f.rounds, "rounds", 3, maxRounds, "take the median of `N` intervals, and of as many fetches"),
	}, l.roostFlags())
}

func (f *fleet) measure(ctx context.Context, b *bench, server *cluster) error {
	addr, err := server.Servers[0].Listening(ctx, "HTTP")
	if err != nil {
		return err
	}
	f.url = "http://" + addr + "/eureka/apps/"
	for range min(f.connections, f.instances) {
		transport := &http.Transport{DisableCompression: true, MaxConnsPerHost: 1}
		defer transport.CloseIdleConnections()
		f.clients = append(f.clients, &http.Client{Transport: transport})
	}
	b.progress("registering %d instances", f.instances)
	if err := fanout.Each(f.instances, func(i int) error { return f.register(ctx, i, "UP") }); err != nil {
		return err
	}
	rows := []report.Row{
		{Name: "Heartbeats", Detail: fmt.Sprintf("every %v, %d connections", f.interval, len(f.clients)), Unit: report.Cores, Target: report.Target{Limit: 0.1}},
		{Name: "First full fetch", Detail: "JSON, gzip", Unit: report.Seconds},
		{Name: "Full fetch from the cache", Unit: report.Seconds},
		{Name: "Full fetch after a change", Unit: report.Seconds},
		{Name: "Resident memory", Unit: report.Bytes},
	}
	beats, first, cached, changed, memory := &rows[0].Subject, &rows[1].Subject, &rows[2].Subject, &rows[3].Subject, &rows[4].Subject
	if err := f.fetch(ctx, 0, first); err != nil {
		return err
	}
	for round := range f.rounds {
		b.progress("renewing for %v", f.interval)
		if _, err := awaitIdle(ctx, server.pids()); err != nil {
			return err
		}
		began := time.Now()
		used, err := cpuDuring(func() error { return f.renewAll(ctx) }, server.pids())
		if err != nil {
			return err
		}
		beats.Add(used[0] / f.interval.Seconds())
		if took := time.Since(began); took > f.interval*11/10 {
			beats.Note = fmt.Sprintf("a round fell behind, and took %v", took.Round(time.Millisecond))
		}
		down := 1 - round%2
		if err := errors.Join(f.fetch(ctx, 1-down, cached), f.register(ctx, 0, [...]string{"UP", "DOWN"}[down]), f.fetch(ctx, down, changed)); err != nil {
			return err
		}
	}
	resident, err := server.resident()
	memory.Add(resident)
	b.table(fmt.Sprintf("Eureka, %d instances", f.instances), "", roostName).Rows = rows
	return err
}

func fleetNames(i int) (app, address, id string) {
	app, address = fmt.Sprint("app-", i/instancesPerApp), fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)
	return app, address, address + ":" + app + ":8080"
}

// ask sends a request as instance i.
func (f *fleet) ask(ctx context.Context, i int, method, path, body string, want int) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, f.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "Accept-Encoding": {"gzip"}}
	response, err := f.clients[i%len(f.clients)].Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != want {
		err = fmt.Errorf("%s %s: %s: %.200q", method, request.URL, response.Status, answer)
	}
	return answer, err
}

func (f *fleet) register(ctx context.Context, i int, status string) error {
	app, address, id := fleetNames(i)
	_, err := f.ask(ctx, i, http.MethodPost, app, fmt.Sprintf(`{"instance":{"instanceId":%q,"app":"%[2]s","hostName":"%[3]s","ipAddr":"%[3]s",
		"status":%[4]q,"port":{"$":8080,"@enabled":"true"},"securePort":{"$":443,"@enabled":"false"},"vipAddress":"%[2]s","secureVipAddress":"%[2]s",
		"homePageUrl":"http://%[3]s:8080/","statusPageUrl":"http://%[3]s:8080/actuator/info","healthCheckUrl":"http://%[3]s:8080/actuator/health",
		"dataCenterInfo":{"name":"MyOwn"},"leaseInfo":{"durationInSecs":3600},"metadata":{"management.port":"8080","zone":"a"},
		"lastDirtyTimestamp":"1700000000000"}}`, id, app, address, status), http.StatusNoContent)
	return err
}

// renewAll renews every instance once, evenly spread over the interval.
func (f *fleet) renewAll(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var senders sync.WaitGroup
	began := time.Now()
	for first := range f.clients {
		senders.Go(func() {
			for i := first; i < f.instances && sleep(ctx, time.Until(began.Add(f.interval/time.Duration(f.instances)*time.Duration(i)))) == nil; i += len(f.clients) {
				app, _, id := fleetNames(i)
				if _, err := f.ask(ctx, i, http.MethodPut, app+"/"+id+"?status=UP&lastDirtyTimestamp=1700000000000", "", http.StatusOK); err != nil {
					fail(err)
				}
			}
		})
	}
	senders.Wait()
	return context.Cause(ctx)
}

// fetch times a full fetch until its last byte, and then checks what it holds.
func (f *fleet) fetch(ctx context.Context, wantDown int, times *report.Series) error {
	began := time.Now()
	compressed, err := f.ask(ctx, 0, http.MethodGet, "", "", http.StatusOK)
	if err != nil {
		return err
	}
	times.Add(time.Since(began).Seconds())
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return err
	}
	plain, err := io.ReadAll(reader)
	up, down := bytes.Count(plain, []byte(`"status":"UP"`)), bytes.Count(plain, []byte(`"status":"DOWN"`))
	if err == nil && (up != f.instances-wantDown || down != wantDown) {
		err = fmt.Errorf("the full fetch has %d instances up and %d down, not %d and %d", up, down, f.instances-wantDown, wantDown)
	}
	return err
}
