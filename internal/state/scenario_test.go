package state_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the expectations in testdata/scenarios")

// TestScenarios runs each line "command => result" of the scenario files.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("../../testdata/scenarios/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			got := newScenario(t).run(string(want))
			if *rewrite {
				require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
				return
			}
			require.Equal(t, strings.ReplaceAll(string(want), "\r", ""), got)
		})
	}
}

type scenario struct {
	*machine
	from     *state.Sender
	sessions session.ID
}

func newScenario(t require.TestingT) *scenario {
	s := &scenario{machine: newMachine(t)}
	s.step("session")
	return s
}

func (s *scenario) run(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		command, _, _ := strings.Cut(line, "=>")
		if command = strings.TrimSpace(command); command != "" && command[0] != '#' {
			if result := s.step(command); result != "" {
				command += " => " + result
			}
		}
		out.WriteString(command + "\n")
	}
	return out.String()
}

func (s *scenario) step(command string) string {
	verb, arg, _ := strings.Cut(command, " ")
	switch verb {
	case "session":
		s.sessions++
		s.from = s.open(s.sessions)
		s.from.Rules = state.RuleEnforceQuota
		return ""
	case "auth":
		s.from.Identities = append(s.from.Identities, znode.Identity{Scheme: "digest", ID: arg})
		return ""
	case "wait":
		s.now += int64(s.number(arg))
		return ""
	case "show":
		return s.show(arg)
	case "reap":
		s.apply(state.AppendReap(nil, arg, 0))
		return strings.Join(append([]string{"ok"}, s.events...), ", ")
	}
	request := s.parse(command)
	result := "ok"
	d := wire.NewDecoder(nil)
	if code := s.send(s.from, request); code != znode.OK {
		result = code.Error()
	} else if d = wire.NewDecoder(s.body); request.Op.IsCreate() {
		result = d.Text()
	} else if op, _ := d.MultiHeader(); request.Op == wire.OpMulti && op == wire.OpError {
		result = "failed"
		for more := true; more; _, more = d.MultiHeader() {
			result += fmt.Sprint(" ", d.Int())
		}
	}
	return strings.Join(append([]string{result}, s.events...), ", ")
}

func (s *scenario) number(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(s.t, err)
	return n
}

// parse reads "VERB PATH KEY:VALUE...", or "multi" and several of those between bars.
func (s *scenario) parse(command string) rawzk.Request {
	if items, ok := strings.CutPrefix(command, "multi "); ok {
		var requests []rawzk.Request
		for item := range strings.SplitSeq(items, " | ") {
			requests = append(requests, s.parse(item))
		}
		return rawzk.Multi(wire.OpMulti, requests...)
	}
	if command == "close" {
		return rawzk.Request{Op: wire.OpCloseSession}
	}
	words := strings.Fields(command)
	op := map[string]wire.Op{"create": wire.OpCreate, "delete": wire.OpDelete, "set": wire.OpSetData, "setacl": wire.OpSetACL, "check": wire.OpCheck}[words[0]]
	require.NotZero(s.t, op, command)
	w, acl := wire.Write{Op: op, Path: words[1], Version: znode.AnyVersion}, znode.OpenACL()
	for _, option := range words[2:] {
		switch key, value, _ := strings.Cut(option, ":"); key {
		case "data":
			w.Data = []byte(value)
		case "version":
			w.Version = int32(s.number(value))
		case "mode":
			w.Mode = znode.Mode(s.number(value))
		case "ttl":
			w.Op, w.TTL = wire.OpCreateTTL, int64(s.number(value))
		default: // PERMS:SCHEME:ID
			scheme, id, _ := strings.Cut(value, ":")
			acl = []znode.ACL{{Perms: znode.Perm(s.number(key)), Scheme: scheme, ID: id}}
		}
	}
	w.ACL = wire.AppendACL(nil, acl)
	return rawzk.Write(w)
}

func (s *scenario) show(path string) string {
	ref := s.Tree().Find(path)
	if ref == znode.None {
		return "missing"
	}
	var stat znode.Stat
	s.Tree().Stat(ref, &stat)
	return fmt.Sprintf("%q zxids %d/%d/%d versions %d/%d/%d owner %d acl %v", s.Tree().Data(ref), stat.Czxid, stat.Mzxid, stat.Pzxid,
		stat.Version, stat.Cversion, stat.Aversion, stat.EphemeralOwner, s.Tree().ACL(ref))
}
