package state_test

import (
	"bytes"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// machine is a State with a record of what it was given and what it said.
type machine struct {
	*state.State
	t       require.TestingT
	now     int64
	log     []byte
	events  []string
	code    znode.Error
	body    []byte
	outcome state.Outcome
}

func newMachine(t require.TestingT) *machine { return &machine{State: state.New(), t: t, now: 1000} }

func (m *machine) Changed(ev watch.Event, _ []znode.ACL) {
	m.events = append(m.events, fmt.Sprintf("%s %v", ev.Path, ev.Type))
}

func (m *machine) Replied(_ state.Ticket, _ int32, code znode.Error, body []byte) {
	m.code, m.body = code, bytes.Clone(body)
}

func (m *machine) Connected(_ state.Ticket, o state.Outcome, _ session.Session) { m.outcome = o }
func (m *machine) SessionAttached(session.Session)                              {}
func (m *machine) ACLChanged(string)                                            {}
func (m *machine) SessionEnded(session.ID)                                      {}

func (m *machine) apply(record []byte) {
	m.events, m.log = nil, append(m.log, record...)
	rest, err := m.Apply(record, state.Origin{Time: m.now, Local: true}, m)
	require.NoError(m.t, err)
	require.Empty(m.t, rest)
}

func (m *machine) connect(c state.Connect) state.Outcome {
	c.Session.Timeout = 4 * time.Second
	m.apply(c.Record())
	return m.outcome
}

func (m *machine) open(id session.ID) *state.Sender {
	require.Equal(m.t, state.Attached, m.connect(state.Connect{Session: session.Session{ID: id}}))
	return &state.Sender{Session: id, Generation: 1}
}

func record(from *state.Sender, r rawzk.Request) []byte {
	frame := wire.EndFrame(append(wire.BeginRequest(nil, 1, r.Op), r.Body...), 0)
	return wire.EndFrame(append(from.BeginRequests(nil), frame...), 0)
}

func (m *machine) send(from *state.Sender, r rawzk.Request) znode.Error {
	m.apply(record(from, r))
	return m.code
}

func (m *machine) must(from *state.Sender, requests ...rawzk.Request) {
	for _, r := range requests {
		require.Equal(m.t, znode.OK, m.send(from, r))
	}
}

func (m *machine) has(path string) bool { return m.Tree().Find(path) != znode.None }

func (m *machine) snapshot() []byte {
	var b bytes.Buffer
	s := m.Snapshot()
	defer s.Release()
	_, err := s.WriteTo(&b)
	require.NoError(m.t, err)
	return b.Bytes()
}
