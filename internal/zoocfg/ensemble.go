package zoocfg

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/textfile"
)

// minElectionTimeout is two of the leader's heartbeats.
const minElectionTimeout = 100 * time.Millisecond

func (l *loader) ensemble() {
	l.peerTLS()
	l.cfg.Reconfig = l.boolean("reconfigEnabled", false)
	l.cfg.ListenOnAllIPs = l.boolean("quorumListenOnAllIPs", false)
	if l.cfg.PeerListen = l.text("peerListenAddress"); l.cfg.PeerListen != "" && !isAddress(l.cfg.PeerListen) {
		l.fail(l.entries["peerListenAddress"], "%q is not HOST:PORT", l.cfg.PeerListen)
	}
	timeout, _ := l.number("electionTimeout", 1, math.MaxInt32)
	l.cfg.ElectionTimeout = cmp.Or(l.from.ElectionTimeout, millis(timeout))
	if t := l.cfg.ElectionTimeout; t != 0 && t < minElectionTimeout {
		l.failf("an election timeout of %v is too short: the least is %v", t, minElectionTimeout)
	}
	if path := l.path("peerSecretFile", l.from.PeerSecretFile); path != "" {
		secret, err := textfile.ReadSecret(path)
		if err != nil {
			l.failf("reading the peer secret: %w (make one with: openssl rand -hex 32 > FILE)", err)
		}
		l.cfg.PeerSecret = []byte(secret)
	}

	members := l.members()
	// As in ZooKeeper, a file's one server line makes no ensemble. HBase and the
	// Docker image write such a line.
	standalone := l.boolean("standaloneEnabled", true)
	alone := standalone && len(members) == 1 && len(l.from.Members) == 0 || len(members) == 0
	l.cfg.ReconfigToOne = !standalone
	self := l.self(members, alone)
	l.peerType(self)
	l.listen(self)
	if alone {
		return
	}
	for _, m := range members {
		l.cfg.Members = append(l.cfg.Members, m.String())
	}
}

func (l *loader) members() []member.Member {
	if path := l.path("dynamicConfigFile", ""); path != "" && len(l.from.Members) == 0 {
		l.addDynamicFile(path)
	}
	lines, source := l.from.Members, "--member"
	for _, e := range l.withPrefix("server.") {
		if e.used = true; len(l.from.Members) > 0 {
			continue
		}
		if value := l.text(e.key); value != "" || e.value == "" { // else text has complained
			lines, source = append(lines, e.key+"="+value), e.source
		}
	}
	members, err := member.ParseList(lines)
	if err != nil {
		l.failf("%s: %w", source, err)
	}
	return members
}

func (l *loader) addDynamicFile(path string) {
	dynamic, err := readTable(path)
	if err != nil {
		l.fail(l.entries["dynamicConfigFile"], "%w", err)
		return
	}
	for _, e := range l.withPrefix("server.") {
		if e.source == l.from.File {
			l.fail(e, "dynamicConfigFile is set, so this line belongs in %s", path)
		}
	}
	for _, e := range dynamic.withPrefix("") {
		kind, _, _ := strings.Cut(e.key, ".")
		switch {
		case e.key == "version":
		case kind != "server" && kind != "group" && kind != "weight":
			l.fail(e, "a dynamic file holds only server.N lines: move this key to the main file")
		case !l.has(e.key):
			l.put(e)
		}
	}
}

// self sets this server's id and returns its line, which is zero if it has none.
func (l *loader) self(members []member.Member, alone bool) member.Member {
	text, source := l.from.ID, "--id"
	var err error
	if text == "" {
		source = filepath.Join(l.cfg.DataDir, "myid")
		text, err = textfile.Read(source)
		text, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	}
	var slot member.Slot
	if err == nil {
		if slot, err = member.ParseSlot(text); err != nil {
			err = fmt.Errorf("%s: %w", source, err)
		}
	}
	l.cfg.ID = uint32(slot)
	i := slices.IndexFunc(members, func(m member.Member) bool { return m.Slot == slot })
	const advice = "the N of this server's server.N line"
	switch {
	case err == nil && i >= 0:
		return members[i]
	case alone && l.from.ID == "" && len(members) == 1:
		l.cfg.ID = uint32(members[0].Slot)
		return members[0]
	case alone && (l.from.ID == "" || err == nil && len(members) == 0): // such a server needs no myid
	case errors.Is(err, fs.ErrNotExist):
		l.failf("%s is missing: write %s into it, or give --id N", source, advice)
	case err != nil:
		l.failf("%w; it must be %s", err, advice)
	case len(l.errs) == 0: // else the line may be one of those refused
		l.failf("%s says %d, but there is no server.%d among the members: it must be %s", source, slot, slot, advice)
	}
	return member.Member{}
}

func (l *loader) peerType(self member.Member) {
	const key = "peerType"
	switch role := strings.ToLower(l.text(key)); role {
	case "":
	case "observer", "participant":
		if self.Observer != (role == "observer") {
			l.log.Warn("peerType disagrees with this server's server.N line, which decides", "peerType", role)
		}
	default:
		l.fail(l.entries[key], "%q is neither participant nor observer", role)
	}
}

func (l *loader) listen(self member.Member) {
	host := strings.Trim(l.text("clientPortAddress"), "[]")
	port, hasPort := l.number("clientPort", 0, math.MaxUint16)
	static := net.JoinHostPort(cmp.Or(host, "0.0.0.0"), strconv.Itoa(port))
	switch {
	case l.from.Listen != "":
		l.cfg.Listen = l.from.Listen
		if !isAddress(l.from.Listen) {
			l.failf("--listen %q is not HOST:PORT, such as 127.0.0.1:2181 or :2181", l.from.Listen)
		}
	case host != "" && !hasPort:
		l.fail(l.entries["clientPortAddress"], "it needs a clientPort too")
	case !hasPort:
		l.cfg.Listen = self.ClientAddr
	case self.ClientAddr == "":
		l.cfg.Listen = static
	case !strings.HasSuffix(self.ClientAddr, ":"+strconv.Itoa(port)) || !isWildcard(static) && static != self.ClientAddr:
		l.fail(l.entries["clientPort"], "it says %s, but server.%d says %s: remove one of them", static, self.Slot, self.ClientAddr)
	default:
		l.cfg.Listen = self.ClientAddr
	}
}

func isAddress(text string) bool {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

func isWildcard(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return net.ParseIP(host).IsUnspecified()
}
