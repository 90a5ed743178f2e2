package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

func TestOneSweepRemovesAllThatHasLapsedUnlessALimitIsSet(t *testing.T) {
	const batches, perBatch = 6, 2000
	name, open := strings.Repeat("n", 2*maxReapBytes/(batches*perBatch)), wire.AppendACL(nil, znode.OpenACL())
	for limit, left := range map[int]int{0: 0, 60_000: 2000} {
		inVirtualTime(t, Config{ReapInterval: 10 * time.Second, MaxReapsPerMinute: limit}, func(t *testing.T, _ *Server, dial func(time.Duration) peer) {
			p, items := dial(patientSession), make([]rawzk.Request, perBatch)
			p.must(create("/p"))
			for batch := range batches {
				for i := range items {
					items[i] = rawzk.Write(wire.Write{Op: wire.OpCreateTTL, Path: fmt.Sprint("/p/", batch, name, i), ACL: open, Mode: znode.TTL, TTL: 1})
				}
				p.must(rawzk.Multi(wire.OpMulti, items...))
			}
			count := rawzk.Path(wire.OpGetAllChildrenNumber, "/p")
			require.EqualValues(t, batches*perBatch, p.must(count).Int())
			time.Sleep(15 * time.Second)
			require.EqualValues(t, left, p.must(count).Int())
		})
	}
}
