package kv

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

func FuzzAKeyStaysInItsPlace(f *testing.F) {
	for _, key := range []string{"a", "config", "config/a/b", "config/a/", "config/../services", "../state", "/", "%/%25", "config/\x00🙂"} {
		f.Add(key, uint(7))
	}
	f.Fuzz(func(t *testing.T, key string, cut uint) {
		if key == "" || checkKey(key) != nil {
			return
		}
		path := pathOf(key)
		require.NoError(t, znode.CheckPath(path))
		require.True(t, isShared(path) || strings.HasPrefix(path, ownRoot+"/"))
		require.Equal(t, key, keyOf(path))

		require.NoError(t, znode.CheckPath(notePath(key)))
		require.NotContains(t, flatName(key), "/")
		prefix := key[:cut%uint(len(key)+1)]
		require.True(t, slices.ContainsFunc(folders(prefix), func(folder string) bool { return strings.HasPrefix(path, folder+"/") }))
	})
}

// interrupted runs meanwhile between the planning of its first transaction and its writing.
type interrupted struct {
	host.Host
	meanwhile func()
}

func (h *interrupted) Tree(caller *host.Caller) client.Tree {
	if run := h.meanwhile; run != nil {
		h.meanwhile = nil
		run()
	}
	return h.Host.Tree(caller)
}

func TestCASNoticesAKeyThatIsDeletedAndMadeAgain(t *testing.T) {
	h, ctx, caller := hosttest.Start(t, server.Config{}).Host(), t.Context(), new(host.Caller)
	other := &Store{host: h}
	replace := func(ctx context.Context) {
		_, err := other.Delete(ctx, caller, "k", nil)
		require.NoError(t, err)
		_, err = other.Put(ctx, caller, Put{Key: "k", Value: []byte("theirs")})
		require.NoError(t, err)
	}
	replace(ctx)
	seen, err := other.Read(caller, Query{Key: "k"})
	require.NoError(t, err)

	slow := &Store{host: &interrupted{h, func() { replace(ctx) }}}
	done, err := slow.Put(ctx, caller, Put{Key: "k", Value: []byte("ours"), CAS: &seen.Index})
	require.NoError(t, err)
	require.False(t, done)
}
