package watch_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/roost/roost/watch"
)

type key struct {
	watcher int
	path    string
	kind    watch.Kind
}

func (k key) matches(ev watch.Event) bool {
	here, children := k.path == ev.Path, ev.Type == watch.ChildrenChanged
	switch k.kind {
	case watch.Data:
		return here && !children
	case watch.Children:
		return here && (children || ev.Type == watch.Deleted)
	case watch.Persistent:
		return here
	}
	return !children && (here || k.path == "/" || strings.HasPrefix(ev.Path, k.path+"/"))
}

func TestEachMatchingWatcherGetsAnEventOnce(t *testing.T) {
	paths := rapid.SampledFrom([]string{"/", "/a", "/ab", "/a/b", "/a/b/c", "/b"})
	kinds := rapid.SampledFrom([]watch.Kind{watch.Data, watch.Children, watch.Persistent, watch.Recursive})
	rapid.Check(t, func(t *rapid.T) {
		var table watch.Table[int]
		watchers := []*watch.Watcher[int]{{Owner: 0}, {Owner: 1}, {Owner: 2}}
		model := map[key]bool{}
		draw := func(t *rapid.T) key {
			return key{rapid.IntRange(0, 2).Draw(t, "watcher"), paths.Draw(t, "path"), kinds.Draw(t, "kind")}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				k := draw(t)
				table.Add(watchers[k.watcher], k.path, k.kind)
				model[k] = true
			},
			"remove": func(t *rapid.T) {
				k := draw(t)
				require.Equal(t, model[k], watchers[k.watcher].Kinds(k.path)&k.kind != 0)
				table.Remove(watchers[k.watcher], k.path, k.kind)
				delete(model, k)
			},
			"fire": func(t *rapid.T) {
				ev := watch.Event{Type: watch.Type(rapid.IntRange(1, 4).Draw(t, "type")), Path: paths.Draw(t, "path")}
				var want []int
				reached := map[int]bool{}
				for k := range model {
					if !k.matches(ev) {
						continue
					}
					if !reached[k.watcher] {
						reached[k.watcher], want = true, append(want, k.watcher)
					}
					if k.kind == watch.Data || k.kind == watch.Children {
						delete(model, k)
					}
				}
				require.ElementsMatch(t, want, table.Fire(nil, ev))
			},
		})
		for _, w := range watchers {
			table.RemoveAll(w)
			require.Zero(t, w.Bytes())
		}
		require.Zero(t, table.Len())
		require.Zero(t, table.Bytes())
	})
}
