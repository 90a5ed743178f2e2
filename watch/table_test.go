package watch_test

import (
	"maps"
	"slices"
	"strconv"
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
				require.Equal(t, model[k], watchers[k.watcher].Has(k.path, k.kind))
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
			"": func(t *rapid.T) {
				const some = watch.Data | watch.Recursive
				anyones, firsts := map[string]bool{}, map[string]bool{}
				for k := range model {
					if k.kind&some != 0 {
						if anyones[k.path] = true; k.watcher == 0 {
							firsts[k.path] = true
						}
					}
				}
				require.Equal(t, len(model), table.Len())
				require.Equal(t, len(model), watchers[0].Len()+watchers[1].Len()+watchers[2].Len())
				require.Equal(t, slices.Sorted(maps.Keys(anyones)), slices.Sorted(table.Paths(some)))
				require.Equal(t, slices.Sorted(maps.Keys(firsts)), slices.Sorted(watchers[0].Paths(some)))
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

// BenchmarkFireBesideOtherWatches should not depend on how many there are.
func BenchmarkFireBesideOtherWatches(b *testing.B) {
	for _, others := range []int{1000, 10_000} {
		b.Run(strconv.Itoa(others), func(b *testing.B) {
			var table watch.Table[int]
			for i := range others {
				table.Add(&watch.Watcher[int]{Owner: i}, "/a", watch.Children|watch.Persistent)
			}
			table.Add(&watch.Watcher[int]{}, "/a", watch.Recursive)
			var owners []int
			for b.Loop() {
				owners = table.Fire(owners[:0], watch.Event{Type: watch.DataChanged, Path: "/a/b"})
			}
			require.Len(b, owners, 1)
		})
	}
}
