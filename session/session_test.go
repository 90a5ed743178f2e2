package session_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/roost/roost/session"
)

func TestDeadlinesComeDueOnceInOrderAndNeverEarly(t *testing.T) {
	ids, times := rapid.Int64Range(1, 12), rapid.Int64Range(0, 50)
	rapid.Check(t, func(t *rapid.T) {
		var d session.Deadlines
		model := map[session.ID]time.Duration{}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				id, at := session.ID(ids.Draw(t, "id")), time.Duration(times.Draw(t, "at"))
				d.Set(id, at)
				model[id] = at
			},
			"remove": func(t *rapid.T) {
				id := session.ID(ids.Draw(t, "id"))
				d.Remove(id)
				delete(model, id)
			},
			"due": func(t *rapid.T) {
				now, last := time.Duration(times.Draw(t, "now")), time.Duration(0)
				for _, id := range d.Due(now) {
					require.Contains(t, model, id)
					require.True(t, last <= model[id] && model[id] <= now)
					last = model[id]
					delete(model, id)
				}
				for _, at := range model {
					require.Greater(t, at, now)
				}
			},
		})
	})
}

func TestDigestDependsOnContentsNotHistory(t *testing.T) {
	var direct, roundabout session.Table
	direct.Put(session.Session{ID: 1, Generation: 2})
	roundabout.Put(session.Session{ID: 9})
	roundabout.Put(session.Session{ID: 1, Generation: 1})
	roundabout.Remove(9)
	require.NotEqual(t, direct.Digest(), roundabout.Digest())
	roundabout.Put(session.Session{ID: 1, Generation: 2})
	require.Equal(t, direct.Digest(), roundabout.Digest())
	require.Equal(t, direct.All(), roundabout.All())
}
