//go:build unix

package server_test

import (
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
)

// BenchmarkRenewing50000Leases reports the cores that three members use together,
// idle and then with every lease renewed each 30 s through any of them.
func BenchmarkRenewing50000Leases(b *testing.B) {
	const leases, interval, burst = 50_000, 30 * time.Second, 5
	e := hosttest.StartEnsemble(b, server.Config{SelfPreservation: true})
	ids := make([]host.LeaseID, leases)
	require.NoError(b, fanout.Each(leases, func(i int) (err error) {
		terms := host.Terms{Class: host.Eureka, TTL: 3 * interval}
		ids[i], _, err = e[0].Host().Grant(b.Context(), anyone, terms, client.CreateOp(fmt.Sprint("/s/", i%500, "/", i), nil, leased))
		return err
	}))
	cores := func(work func()) float64 {
		var before, after syscall.Rusage
		began := time.Now()
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
		work()
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
		return float64(after.Utime.Nano()+after.Stime.Nano()-before.Utime.Nano()-before.Stime.Nano()) / float64(time.Since(began))
	}
	for b.Loop() {
		b.ReportMetric(cores(func() { time.Sleep(interval / 10) }), "idle-cores")
		b.ReportMetric(cores(func() {
			var renewing sync.WaitGroup
			began := time.Now()
			for i := range leases / 5 {
				if i%burst == 0 {
					time.Sleep(time.Until(began.Add(time.Duration(i) * interval / leases)))
				}
				renewing.Go(func() { assert.NoError(b, e[i%3].Host().Renew(b.Context(), ids[i])) })
			}
			renewing.Wait()
		}), "cores")
	}
}
