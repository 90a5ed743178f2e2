package lock

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

// forced is a healthy session whose lock node has been deleted.
type forced struct{ client.Conn }

func (forced) SafeUntil() time.Time { return time.Now().Add(time.Hour) }

func (forced) GetW(context.Context, string, *client.Watcher) ([]byte, znode.Stat, error) {
	return nil, znode.Stat{}, znode.ErrNoNode
}

func TestAHolderThatAsksHearsOfAForcedReleaseWithNoDelay(t *testing.T) {
	for _, ask := range []func(*Hold){func(h *Hold) { h.Context() }, func(h *Hold) { _ = h.Err() }} {
		h := &Hold{ticket: newTicket(&queue{path: "/l"}, forced{}, Exclusive, firstStance)}
		h.ctx, h.cancel = context.WithCancelCause(t.Context())
		h.guarding = time.AfterFunc(time.Hour, h.guard)
		ask(h)
		select {
		case <-h.ctx.Done():
		case <-time.After(time.Minute):
		}
		require.ErrorIs(t, context.Cause(h.ctx), ErrRemoved)
	}
}
