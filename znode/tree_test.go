package znode

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type contents map[string]string

func read(t require.TestingT, tree *Tree) contents {
	got := contents{}
	for ref := range tree.Subtree(Root) {
		path := tree.Path(ref)
		require.Equal(t, ref, tree.Find(path))
		got[path] = string(tree.Data(ref))
	}
	require.Len(t, got, tree.Len())
	return got
}

func thaw(t require.TestingT, f *Frozen) *Tree {
	var l Loader
	for r := range f.Records() {
		require.NoError(t, l.Add(r))
	}
	f.Release()
	require.NotNil(t, l.Tree())
	return l.Tree()
}

// change makes one random change to both the tree and the model.
func change(t *rapid.T, tree *Tree, model contents, zxid int64) {
	path := rapid.SampledFrom(slices.Sorted(maps.Keys(model))).Draw(t, "path")
	ref, data := tree.Find(path), rapid.StringMatching("[xy]{0,3}").Draw(t, "data")
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case kind == 0 && ref != Root && tree.NumChildren(ref) == 0:
		tree.Remove(ref, zxid)
		delete(model, path)
	case kind == 1:
		tree.SetData(ref, []byte(data), tree.Version(ref)+1, Stamp{zxid, zxid})
		model[path] = data
	default:
		name := rapid.StringMatching("[a-d]").Draw(t, "name")
		life := rapid.SampledFrom([]Lifetime{{}, {}, {WithSession, 7}, {WithChildren, 0}}).Draw(t, "lifetime")
		if tree.Child(ref, name) == None && tree.Lifetime(ref).Kind != WithSession {
			tree.Add(ref, name, []byte(data), []ACL{{PermAll, SchemeDigest, "u:" + data}}, life, Stamp{zxid, zxid})
			model[Join(path, name)] = data
		}
	}
}

func TestTreeFollowsAModelThroughRollbacksAndSnapshots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tree, model, zxid := NewTree(), contents{"/": ""}, int64(0)
		frozen, frozenModel, frozenDigest := tree.Freeze(), maps.Clone(model), tree.Digest()
		t.Repeat(map[string]func(*rapid.T){
			"change": func(t *rapid.T) { zxid++; change(t, tree, model, zxid) },
			"transaction": func(t *rapid.T) {
				before, digest := maps.Clone(model), tree.Digest()
				keep := rapid.Bool().Draw(t, "keep")
				tree.Begin()
				defer func() { // drawing may abandon the step
					if keep {
						tree.Commit()
						return
					}
					tree.Rollback()
					model = before
					require.Equal(t, digest, tree.Digest())
				}()
				for range rapid.IntRange(0, 8).Draw(t, "changes") {
					change(t, tree, model, zxid)
				}
			},
			"snapshot": func(t *rapid.T) {
				old := thaw(t, frozen)
				require.Equal(t, frozenModel, read(t, old))
				require.Equal(t, frozenDigest, old.Digest())
				frozen, frozenModel, frozenDigest = tree.Freeze(), maps.Clone(model), tree.Digest()
			},
			"": func(t *rapid.T) {
				require.Equal(t, model, read(t, tree))
				users, ephemerals, containers := 0, 0, 0
				for _, e := range tree.acls.entries {
					users += e.users
				}
				for ref := range tree.Subtree(Root) {
					switch tree.Lifetime(ref).Kind {
					case WithSession:
						ephemerals++
					case WithChildren:
						containers++
					}
				}
				require.Equal(t, tree.Len(), users)
				require.Len(t, tree.Ephemerals(7), ephemerals)
				require.Len(t, tree.reapable, containers)
			},
		})
	})
}

func TestEveryChildIsFoundAfterGrowthAndRemoval(t *testing.T) {
	const n = 50_000
	tree := NewTree()
	for i := range n {
		tree.Add(Root, fmt.Sprint(i), nil, OpenACL(), Lifetime{}, Stamp{})
	}
	for i := 0; i < n; i += 2 {
		tree.Remove(tree.Child(Root, fmt.Sprint(i)), 1)
	}
	for i := range n {
		require.Equal(t, i%2 == 1, tree.Child(Root, fmt.Sprint(i)) != None, i)
	}
}

func TestAViewIsUnmovedByChangesWhileItIsRead(t *testing.T) {
	const n = 20_000
	tree := NewTree()
	for i := range n {
		tree.Add(Root, fmt.Sprint(i), []byte("old"), OpenACL(), Lifetime{}, Stamp{})
	}
	digest, views := tree.Digest(), []*Frozen{tree.Freeze(), tree.Freeze()}
	var readers sync.WaitGroup
	for _, view := range views {
		readers.Go(func() {
			defer view.Release()
			var l Loader
			for r := range view.Records() {
				assert.NoError(t, l.Add(r))
			}
			assert.Equal(t, digest, l.Tree().Digest())
		})
	}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		if ref := tree.Child(Root, fmt.Sprint(i)); i%2 == 0 {
			tree.SetData(ref, []byte("new"), 1, Stamp{1, 1})
		} else {
			tree.Remove(ref, 1)
			tree.Add(Root, fmt.Sprint("new", i), nil, []ACL{{PermRead, SchemeWorld, "anyone"}}, Lifetime{}, Stamp{1, 1})
		}
	}
	readers.Wait()
	tree.SetData(Root, nil, 1, Stamp{})
	require.Empty(t, tree.views)
}

func TestAViewKeepsOnlyTheChangedNodesThatItHasYetToRead(t *testing.T) {
	tree := NewTree()
	var refs []Ref
	for i := range 1000 {
		refs = append(refs, tree.Add(Root, fmt.Sprint(i), nil, OpenACL(), Lifetime{}, Stamp{}))
	}
	view := tree.Freeze()
	for r := range view.Records() {
		if r.Name == "500" {
			for _, i := range []int{10, 400, 900, 900} {
				tree.SetData(refs[i], []byte("x"), 1, Stamp{})
			}
			require.Equal(t, []Ref{refs[900]}, slices.Collect(maps.Keys(view.aside)))
		}
		require.Empty(t, r.Data)
	}
	require.Empty(t, view.aside)
}

func TestLoaderRefusesARepeatedName(t *testing.T) {
	var l Loader
	require.NoError(t, l.Add(&Record{ACL: OpenACL(), Children: 3}))
	require.NoError(t, l.Add(&Record{Name: "a", ACL: OpenACL()}))
	require.NoError(t, l.Add(&Record{Name: "a", ACL: OpenACL()}))
	require.ErrorContains(t, l.Add(&Record{Name: "b", ACL: OpenACL()}), `"/a" is repeated`)
	require.Nil(t, l.Tree())
}

func TestDepthCostsOnlyTheNames(t *testing.T) {
	tree, ref := NewTree(), Root
	for range 5000 {
		ref = tree.Add(ref, "level", nil, OpenACL(), Lifetime{}, Stamp{})
	}
	require.Equal(t, strings.Repeat("/level", 5000), tree.Path(ref))
	require.EqualValues(t, 5000*len("level"), tree.Bytes())
	require.Equal(t, tree.Digest(), thaw(t, tree.Freeze()).Digest())
}

func TestNullDataIsNotEmptyData(t *testing.T) {
	tree := NewTree()
	ref := tree.Add(Root, "a", nil, OpenACL(), Lifetime{}, Stamp{})
	require.Nil(t, tree.Data(ref))
	null := tree.Digest()
	tree.SetData(ref, []byte{}, 0, Stamp{})
	require.Equal(t, []byte{}, tree.Data(ref))
	require.NotEqual(t, null, tree.Digest())
}

func TestAPageFillsItsAllocation(t *testing.T) {
	const header = 8 // what the allocator adds to an object with pointers
	require.LessOrEqual(t, int(unsafe.Sizeof(page{}))+header, 8192)
}
