package main

import (
	"context"
	"crypto/md5" //nolint:gosec // The protocol compares documents by it.
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/report"
	"github.com/roost/roost/internal/face/nacos/payload"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/launch"
)

const (
	// nacosDocument is the fields that name the document, in a gRPC request.
	nacosDocument = `"dataId":"bench.yml","group":"DEFAULT_GROUP"`
	nacosService  = `"serviceName":"bench"`
	// nacosTrialTimeout ends a trial in which a listener is never told.
	nacosTrialTimeout = time.Minute
)

// audience is many Nacos clients, each with connections of its own.
type audience struct {
	listeners, trials int

	url     string
	conns   []*payload.Conn // the last is the publisher's
	pollers []*http.Client
	version int
	sent    atomic.Bool // this version's change
}

func (b *bench) nacosCommand() *cli.Command {
	a, l := &audience{}, &lab{bench: b, only: "roost"}
	return b.command("nacos", "measure how soon a change reaches many Nacos clients", l.action(func(c *cli.Context) error {
		return l.withRunning(c.Context, []launch.Program{l.programs[0].(launch.Roost).WithFaces()}, 1, func(clusters []*cluster) error {
			return a.measure(c.Context, b, clusters[0])
		})
	}), []cli.Flag{
		countFlag(&a.listeners, "listeners", 1000, 10_000, "connect `N` listeners"),
		countFlag(&a.trials, "trials", 9, maxRounds, "take the median of `N` changes"),
	}, l.roostFlags())
}

// delivery is one way for a change to reach a client.
type delivery struct {
	name   string
	target report.Target
	ready  func(ctx context.Context, i int) error // if set, it runs before each trial
	await  func(ctx context.Context, i int) error // returns when client i has the change
	change func(ctx context.Context) error
}

func (a *audience) measure(ctx context.Context, b *bench, server *cluster) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	web, webErr := server.Servers[0].Listening(ctx, "HTTP")
	addr, err := server.Servers[0].Listening(ctx, "Nacos")
	if err = errors.Join(webErr, err); err != nil {
		return err
	}
	a.url, a.conns = "http://"+web+"/nacos/v1/cs/configs/listener", make([]*payload.Conn, a.listeners+1)
	for i := range a.conns {
		if a.conns[i], err = payload.Dial(ctx, addr); err != nil {
			return err
		}
		defer a.conns[i].Close()
		a.pollers = append(a.pollers, &http.Client{Transport: new(http.Transport)})
		defer a.pollers[i].CloseIdleConnections()
	}
	if err := a.publish(ctx); err != nil {
		return err
	}
	table, target := b.table(fmt.Sprintf("Nacos, %d listeners", a.listeners), "", roostName), report.Target{Limit: 0.1}
	run := func(d delivery) error {
		b.progress("measuring: %s", d.name)
		row := report.Row{Name: d.name, Unit: report.Seconds, Target: d.target}
		for range a.trials {
			took, err := a.trial(ctx, server, d)
			if err != nil {
				return err
			}
			row.Subject.Add(took.Seconds())
		}
		table.Rows = append(table.Rows, row)
		return nil
	}
	if err := run(delivery{"A document's change, by HTTP long poll", target, nil, a.poll, a.publish}); err != nil {
		return err
	}
	if err := fanout.Each(a.listeners, func(i int) error {
		return a.call(ctx, i, "SubscribeServiceRequest", `{"subscribe":true,`+nacosService+`}`, `"hosts":[]`)
	}); err != nil {
		return err
	}
	listen := func(ctx context.Context, i int) error { return a.listen(ctx, i, a.version, "") }
	told := func(_ context.Context, i int) error {
		return a.pushed(i, "ConfigChangeNotifyRequest", `"dataId":"bench.yml"`)
	}
	for _, d := range []delivery{
		{"A document's change, by gRPC push", target, listen, told, a.publish},
		{"The same, until all have fetched it", report.Target{}, listen, func(ctx context.Context, i int) error {
			if err := told(ctx, i); err != nil {
				return err
			}
			return errors.Join(a.listen(ctx, i, a.version-1, "bench.yml"), a.call(ctx, i, "ConfigQueryRequest", "{"+nacosDocument+"}", nacosMD5(a.version)))
		}, a.publish},
		{"An instance's change, by gRPC push", target, nil, func(_ context.Context, i int) error {
			return a.pushed(i, "NotifySubscriberRequest", fmt.Sprintf(`"weight":%d,`, a.version))
		}, func(ctx context.Context) error {
			return a.call(ctx, a.listeners, "InstanceRequest",
				fmt.Sprintf(`{"type":"registerInstance",%s,"instance":{"ip":"10.0.0.1","port":80,"weight":%d}}`, nacosService, a.version), "")
		}},
	} {
		if err := run(d); err != nil {
			return err
		}
	}
	return nil
}

// trial times one change, from sending it until the last listener has it.
func (a *audience) trial(ctx context.Context, server *cluster, d delivery) (time.Duration, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer time.AfterFunc(nacosTrialTimeout, func() { fail(errors.New("a listener was never told")) }).Stop()
	if d.ready != nil {
		if err := fanout.Each(a.listeners, func(i int) error { return d.ready(ctx, i) }); err != nil {
			return 0, err
		}
	}
	a.version++
	a.sent.Store(false)
	var waiting sync.WaitGroup
	for i := range a.listeners {
		waiting.Go(func() {
			if err := d.await(ctx, i); err != nil {
				fail(err)
			}
		})
	}
	if _, err := awaitIdle(ctx, server.pids()); err != nil {
		return 0, err
	}
	began, all := time.Now(), make(chan time.Time, 1)
	go func() {
		waiting.Wait()
		all <- time.Now()
	}()
	a.sent.Store(true)
	if err := d.change(ctx); err != nil {
		return 0, err
	}
	select {
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	case last := <-all:
		return last.Sub(began), context.Cause(ctx)
	}
}

// nacosContent is about 1 KB.
func nacosContent(version int) string {
	return fmt.Sprintf("version: %d\npadding: %s\n", version, strings.Repeat("x", 1000))
}

func nacosMD5(version int) string {
	return fmt.Sprintf("%x", md5.Sum([]byte(nacosContent(version)))) //nolint:gosec // As above.
}

func (a *audience) listen(ctx context.Context, i, version int, want string) error {
	return a.call(ctx, i, "ConfigBatchListenRequest", fmt.Sprintf(`{"configListenContexts":[{%s,"md5":%q}]}`, nacosDocument, nacosMD5(version)), want)
}

func (a *audience) publish(ctx context.Context) error {
	content, _ := json.Marshal(nacosContent(a.version)) // a string cannot fail
	return a.call(ctx, a.listeners, "ConfigPublishRequest", fmt.Sprintf(`{%s,"content":%s}`, nacosDocument, content), "")
}

func expectText(answer []byte, err error, texts ...string) error {
	for _, text := range texts {
		if err == nil && !strings.Contains(string(answer), text) {
			err = fmt.Errorf("the answer %.300q lacks %s", answer, text)
		}
	}
	return err
}

func (a *audience) call(ctx context.Context, i int, kind, body, want string) error {
	answer, err := a.conns[i].Call(ctx, payload.Message{Type: kind, Body: []byte(body)})
	return expectText(answer.Body, err, `"success":true`, want)
}

// pushed passes over the server's reminders of an earlier change.
func (a *audience) pushed(i int, kind, want string) error {
	for {
		if push, err := a.conns[i].Next(); err != nil || push.Type == kind && a.sent.Load() {
			return expectText(push.Body, err, want)
		}
	}
}

func (a *audience) poll(ctx context.Context, i int) error {
	form := url.Values{"Listening-Configs": {"bench.yml\x02DEFAULT_GROUP\x02" + nacosMD5(a.version-1) + "\x01"}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Long-Pulling-Timeout", fmt.Sprint(nacosTrialTimeout.Milliseconds()))
	response, err := a.pollers[i].Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return expectText(answer, err, "bench.yml%02DEFAULT_GROUP%01")
}
