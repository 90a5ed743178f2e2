package config_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

// eachTree runs a test over a client's session, then as a face inside the server.
// as returns a tree with the digest user:pw, or with none for "".
func eachTree(t *testing.T, test func(t *testing.T, as func(user string) client.Tree)) {
	t.Parallel()
	t.Run("client", func(t *testing.T) {
		s := hosttest.Start(t, server.Config{})
		test(t, func(user string) client.Tree {
			if user == "" {
				return s.Client()
			}
			return s.Client(client.Digest(user, "pw"))
		})
	})
	t.Run("face", func(t *testing.T) {
		s := hosttest.Start(t, server.Config{})
		test(t, func(user string) client.Tree {
			if user == "" {
				return s.Host().Tree(s.Caller(host.Credentials{}))
			}
			return s.Host().Tree(s.Caller(host.Credentials{User: user, Password: "pw"}))
		})
	})
}

func set(t *testing.T, tree client.Tree, name, text string) config.Document {
	t.Helper()
	d, err := config.NewStore(tree, config.Options{}).Set(t.Context(), name, []byte(text), config.Any)
	require.NoError(t, err)
	return d
}

func history(t *testing.T, tree client.Tree, name string) (lines []string) {
	t.Helper()
	versions, err := config.NewStore(tree, config.Options{}).History(t.Context(), name)
	require.NoError(t, err)
	for _, d := range versions {
		if d.Hidden {
			d.Data = []byte("hidden")
		}
		lines = append(lines, fmt.Sprintf("%d %s", d.Version, d.Data))
	}
	return lines
}

func user(name string, perms znode.Perm) znode.ACL {
	return znode.ACL{Perms: perms, Scheme: znode.SchemeDigest, ID: znode.DigestID(name + ":pw")}
}

func TestSetStoresTheBytesOnlyIfTheyParseAndTheRevisionIsRight(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		tree, ctx := as(""), t.Context()
		store, text := config.NewStore(tree, config.Options{}), []byte("\ufeffname: café  # note\r\n")
		_, err := store.Set(ctx, "a.yml", text, 0)
		require.ErrorIs(t, err, znode.ErrBadVersion)
		made, err := store.Set(ctx, "a.yml", text, config.Absent)
		require.NoError(t, err)
		stored, err := store.Get(ctx, "a.yml")
		require.NoError(t, err)
		require.Equal(t, made, stored)
		require.Equal(t, text, stored.Data)
		require.Equal(t, made, set(t, tree, "a.yml", string(text)), "equal bytes make no version")

		for _, stale := range []config.Revision{config.Absent, made.Revision - 1} {
			_, err = store.Set(ctx, "a.yml", nil, stale)
			require.ErrorIs(t, err, znode.ErrBadVersion)
			require.ErrorIs(t, store.Delete(ctx, "a.yml", stale), znode.ErrBadVersion)
		}
		_, err = store.Set(ctx, "a.yml", []byte("a: ["), made.Revision)
		require.ErrorAs(t, err, new(*config.SyntaxError))
		for _, name := range []string{"", "..", "x/a.yml", "\x01"} {
			_, err = store.Set(ctx, name, nil, config.Any)
			require.ErrorIs(t, err, znode.ErrInvalidPath)
		}
		require.Len(t, history(t, tree, "a.yml"), 1)

		lax, large := config.NewStore(tree, config.Options{Root: "/n/g", Unchecked: true}), make([]byte, config.MaxDocumentBytes+1)
		for _, large[0] = range []byte{1, 2} {
			_, err = lax.Set(ctx, "a.yml", large[:config.MaxDocumentBytes], config.Any)
			require.NoError(t, err)
		}
		_, err = lax.Set(ctx, "a.yml", large, config.Any)
		require.ErrorIs(t, err, client.ErrTooLarge)
	})
}

func TestOtherOperationsStandOrFallWithAChange(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		tree, ctx := as(""), t.Context()
		store, flags := config.NewStore(tree, config.Options{}), client.CreateOp("/flags", nil, client.CreateOptions{})
		_, err := store.Replace(ctx, "a", nil, config.Any, flags)
		require.ErrorIs(t, err, client.ErrInvalidArgument)
		second, err := store.Replace(ctx, "a", []byte("two"), set(t, tree, "a", "one").Revision, flags)
		require.NoError(t, err)
		for _, text := range []string{"two", "three"} {
			_, err = store.Replace(ctx, "a", []byte(text), second.Revision, flags)
			require.ErrorIs(t, err, znode.ErrNodeExists)
			var fault *client.Error
			require.ErrorAs(t, err, &fault)
			require.Zero(t, fault.Index, "its place among the caller's operations")
		}
		require.Equal(t, []string{"1 two", "0 one"}, history(t, tree, "a"))
	})
}

// interrupted is a tree on which something else happens before the first list.
type interrupted struct {
	client.Tree
	meanwhile func()
}

func (i interrupted) Children(ctx context.Context, path string) ([]string, znode.Stat, error) {
	i.meanwhile()
	return i.Tree.Children(ctx, path)
}

func TestADocumentMadeAgainAfterTheCheckOfItsRevisionIsSpared(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		tree, ctx := as(""), t.Context()
		slow := func(name string) *config.Store {
			return config.NewStore(interrupted{tree, sync.OnceFunc(func() {
				require.NoError(t, config.NewStore(tree, config.Options{}).Delete(ctx, name, config.Any))
				set(t, tree, name, "successor")
			})}, config.Options{})
		}
		_, err := slow("a").Set(ctx, "a", []byte("stale"), set(t, tree, "a", "first").Revision)
		require.ErrorIs(t, err, znode.ErrBadVersion)
		require.ErrorIs(t, slow("b").Delete(ctx, "b", set(t, tree, "b", "first").Revision), znode.ErrBadVersion)
		for _, name := range []string{"a", "b"} {
			require.Equal(t, []string{"0 successor"}, history(t, tree, name))
		}
	})
}

func TestAnEditorOfADeletedDocumentCannotTouchItsSuccessor(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		tree, ctx := as(""), t.Context()
		store := config.NewStore(tree, config.Options{})
		stale := set(t, tree, "a", "one")
		require.NoError(t, store.Delete(ctx, "a", set(t, tree, "a", "two").Revision))
		names, err := store.List(ctx)
		require.NoError(t, err)
		require.Empty(t, names)
		require.ErrorIs(t, store.Delete(ctx, "a", config.Any), znode.ErrNoNode)

		require.Equal(t, stale.Version, set(t, tree, "a", "anew").Version)
		_, err = store.Set(ctx, "a", []byte("one, edited"), stale.Revision)
		require.ErrorIs(t, err, znode.ErrBadVersion)
		require.ErrorIs(t, store.Delete(ctx, "a", stale.Revision), znode.ErrBadVersion)
		require.Equal(t, []string{"0 anew"}, history(t, tree, "a"))
	})
}

func TestEditorsNeverOverwriteEachOtherAndTheHistoryIsBounded(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		const editors, edits = 4, 10
		set(t, as(""), "n", "0")
		var editing sync.WaitGroup
		for range editors {
			store := config.NewStore(as(""), config.Options{})
			editing.Go(func() {
				for done := 0; done < edits; {
					d, err := store.Get(t.Context(), "n")
					n, _ := strconv.Atoi(string(d.Data))
					if err == nil {
						_, err = store.Set(t.Context(), "n", fmt.Append(nil, n+1), d.Revision)
					}
					if !errors.Is(err, znode.ErrBadVersion) && !assert.NoError(t, err) {
						return
					} else if err == nil {
						done++
					}
				}
			})
		}
		editing.Wait()
		var want []string
		for n := editors * edits; len(want) <= config.HistoryLength; n-- {
			want = append(want, fmt.Sprint(n, " ", n))
		}
		require.Equal(t, want, history(t, as(""), "n"))
	})
}

func TestRollbackMakesANewVersionOfOldBytes(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		tree, ctx := as(""), t.Context()
		store := config.NewStore(tree, config.Options{})
		first, second := set(t, tree, "a.yml", "a: 1\nb: 2\n"), set(t, tree, "a.yml", "a: 1\r\nb: 3\r\n")
		require.Equal(t, "--- a.yml (version 0)\n+++ a.yml (version 1)\n@@ -1,2 +1,2 @@\n a: 1\n-b: 2\n+b: 3\n", config.Diff(first, second))
		byHand, err := tree.Set(ctx, "/config/a.yml", []byte("by: hand"), 1)
		require.NoError(t, err)

		_, err = store.Rollback(ctx, "a.yml", 0, second.Revision)
		require.ErrorIs(t, err, znode.ErrBadVersion)
		_, err = store.Rollback(ctx, "a.yml", 1, config.Any)
		require.ErrorIs(t, err, znode.ErrNoNode)
		_, err = store.Rollback(ctx, "a.yml", 0, config.Revision(byHand.Mzxid))
		require.NoError(t, err)
		require.Equal(t, []string{"3 a: 1\nb: 2\n", "2 by: hand", "0 a: 1\nb: 2\n"}, history(t, tree, "a.yml"))
		earlier, err := store.GetVersion(ctx, "a.yml", 0)
		require.NoError(t, err)
		require.Equal(t, first.Modified, earlier.Modified)
	})
}

func TestTheHistoryIsNoMoreReadableThanItsDocument(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		amy, bob, eve, ctx := as("amy"), as("bob"), as("eve"), t.Context()
		restrict := func(acl ...znode.ACL) {
			_, err := amy.SetACL(ctx, "/config/a", append(acl, user("amy", znode.PermAll)), znode.AnyVersion)
			require.NoError(t, err)
		}
		set(t, amy, "a", "open")
		set(t, amy, "a", "secret")

		restrict(user("bob", znode.PermAll&^znode.PermAdmin))
		_, err := config.NewStore(eve, config.Options{}).History(ctx, "a")
		require.ErrorIs(t, err, znode.ErrNoAuth)
		_, _, err = eve.Children(ctx, "/config/a")
		require.ErrorIs(t, err, znode.ErrNoAuth, "so she cannot learn the versions' names")

		set(t, amy, "a", "amy's")
		set(t, bob, "a", "bob's") // he is shown no digest to copy
		require.Equal(t, []string{"3 bob's", "2 amy's", "1 secret", "0 open"}, history(t, bob, "a"))

		restrict(user("eve", znode.PermRead|znode.PermWrite))
		require.Equal(t, []string{"3 bob's", "2 hidden", "1 hidden", "0 open"}, history(t, eve, "a"))
		_, err = config.NewStore(eve, config.Options{}).Rollback(ctx, "a", 1, config.Any)
		require.ErrorIs(t, err, znode.ErrNoAuth)
		_, err = config.NewStore(eve, config.Options{}).Set(ctx, "a", nil, config.Any)
		require.EqualError(t, err, "keep the history of /config/a: permission denied")
	})
}
