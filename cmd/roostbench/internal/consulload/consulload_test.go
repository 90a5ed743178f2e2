package consulload

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/consul"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/face/web/webtest"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
)

func TestRightAnswersAreTimedAndWrongOnesEndTheRun(t *testing.T) {
	site := web.New(hosttest.Start(t, server.Config{}).Host())
	consul.Mount(site, directory.New(site.Host, directory.Options{}))
	service, err := Register(t.Context(), strings.TrimPrefix(webtest.Serve(t, site), "http://"), 3)
	require.NoError(t, err)
	const waiters = 10
	blocked := func(context.Context) error {
		require.Eventually(t, func() bool { return site.Blocked() == waiters }, patience, time.Millisecond)
		return nil
	}
	for range 2 {
		took, err := service.TimeChange(t.Context(), waiters, blocked)
		require.NoError(t, err)
		require.GreaterOrEqual(t, took, time.Duration(0))
	}

	conns, err := service.Dial(t.Context(), 1)
	require.NoError(t, err)
	defer conns.Close()
	require.NoError(t, conns[0].Lookup())
	_, err = service.TimeChange(t.Context(), waiters, func(ctx context.Context) error {
		require.NoError(t, blocked(ctx))
		return conns[0].put("/v1/agent/service/deregister/i2", "")
	})
	require.ErrorIs(t, err, errWrong)
	require.ErrorIs(t, conns[0].Lookup(), errWrong)
}
