// Package member reads and writes ZooKeeper's description of an ensemble
// member, as found in zoo.cfg, in reconfig requests and in /zookeeper/config.
package member

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Slot is a member's myid. It names a place in the ensemble, which outlives
// any one data directory.
type Slot uint32

// Member is one server.N line.
type Member struct {
	Slot         Slot
	PeerAddr     string // host:port; all traffic between members goes here
	ElectionPort int    // unused, but kept so that the line reads back as written
	Observer     bool
	ClientAddr   string // host:port, or empty if the line has none
}

// Parse reads "server.N=host:port[:port][:role][;[host:]clientPort]". The
// "server." may be left out.
func Parse(line string) (Member, error) {
	m, err := parse(line)
	if err != nil {
		return Member{}, fmt.Errorf("member %q: %w (want server.N=host:port:port[:observer][;[host:]clientPort])", line, err)
	}
	return m, nil
}

func parse(line string) (m Member, err error) {
	key, value, ok := strings.Cut(line, "=")
	if !ok {
		return m, errors.New("there is no =")
	}
	if m.Slot, err = ParseSlot(strings.TrimPrefix(strings.TrimSpace(key), "server.")); err != nil {
		return m, err
	}
	peer, client, hasClient := strings.Cut(value, ";")
	if err = m.parsePeer(strings.TrimSpace(peer)); err != nil || !hasClient {
		return m, err
	}
	if strings.Contains(client, ";") {
		return m, errors.New("it has a second client port: name the one for TLS with secureClientPort")
	}
	if client = strings.TrimSpace(client); !strings.Contains(client, ":") {
		client = "0.0.0.0:" + client
	}
	host, port, err := net.SplitHostPort(client)
	if err != nil {
		return m, err
	}
	m.ClientAddr, err = address(host, port)
	return m, err
}

func (m *Member) parsePeer(text string) (err error) {
	if strings.Contains(text, "|") {
		return errors.New("a member can have only one peer address")
	}
	afterHost := strings.IndexByte(text, ']') + 1 // an IPv6 address has colons of its own
	parts := strings.Split(text[afterHost:], ":")
	parts[0] = strings.Trim(text[:afterHost]+parts[0], "[]")
	if role := strings.ToLower(parts[len(parts)-1]); role == "observer" || role == "participant" {
		m.Observer, parts = role == "observer", parts[:len(parts)-1]
	}
	if len(parts) < 2 || len(parts) > 3 {
		return errors.New("it needs a host, one or two ports, and at most the role participant or observer")
	}
	if m.PeerAddr, err = address(parts[0], parts[1]); err != nil {
		return err
	}
	m.ElectionPort, err = parsePort(parts[len(parts)-1])
	return err
}

func address(host, port string) (string, error) {
	if host == "" || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("[],;=|/", r) }) {
		return "", fmt.Errorf("%q is not a host", host)
	}
	n, err := parsePort(port)
	return net.JoinHostPort(host, strconv.Itoa(n)), err
}

func parsePort(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a port", text)
	}
	return int(n), nil
}

// ParseSlot reads a myid.
func ParseSlot(text string) (Slot, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a server id", text)
	}
	return Slot(n), nil
}

// String returns the line as it stands in /zookeeper/config.
func (m Member) String() string {
	role := "participant"
	if m.Observer {
		role = "observer"
	}
	line := fmt.Sprintf("server.%d=%s:%d:%s", m.Slot, m.PeerAddr, m.ElectionPort, role)
	if m.ClientAddr != "" {
		line += ";" + m.ClientAddr
	}
	return line
}
