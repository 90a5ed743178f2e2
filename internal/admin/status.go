package admin

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
)

var (
	// ErrNotServing means that a server runs, but is without a quorum or still starting.
	ErrNotServing = errors.New("it has no quorum, or is still starting")

	errForeign = errors.New("it does not speak the ZooKeeper protocol: is this the client port?")
)

// Status is what a roost or ZooKeeper server says about itself.
type Status struct {
	Role        string `json:"role"` // standalone, leader, follower, observer or read-only
	Zxid        int64  `json:"-"`
	Nodes       int64  `json:"nodes"`
	Connections int64  `json:"connections"` // without the one that asked
	Sessions    *int64 `json:"sessions"`    // in the whole ensemble; nil unless mntr is allowed
	Version     string `json:"version"`
}

// Status uses four-letter words, so it needs no session, quorum or credentials.
func (c Client) Status(ctx context.Context) (Status, error) {
	srvr, err := c.askWord(ctx, "srvr")
	if err != nil {
		return Status{}, err
	}
	mntr, _ := c.askWord(ctx, "mntr") // it adds only the sessions
	return parseStatus(srvr, mntr)
}

func (c Client) askWord(ctx context.Context, word string) (string, error) {
	conn, hangUp, err := c.dial(ctx)
	if err != nil {
		return "", err
	}
	defer hangUp()
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(io.LimitReader(conn, maxAnswerBytes))
	return string(answer), explainSilence(err)
}

func parseStatus(srvr, mntr string) (Status, error) {
	if strings.Contains(srvr, "not currently serving requests") {
		return Status{}, ErrNotServing
	}
	if srvr == "" {
		return Status{}, errors.New("it hung up: is this the client port, does it need TLS, and is maxClientCnxns reached?")
	}
	said := fields(srvr, ": ")
	zxid, err := strconv.ParseUint(said["Zxid"], 0, 63)
	if err != nil || said["Mode"] == "" {
		return Status{}, errForeign
	}
	s := Status{Role: said["Mode"], Zxid: int64(zxid)}
	s.Version, _, _ = strings.Cut(said["Zookeeper version"], ",")
	s.Nodes, _ = strconv.ParseInt(said["Node count"], 10, 64)
	s.Connections, _ = strconv.ParseInt(said["Connections"], 10, 64)
	s.Connections = max(s.Connections, 1) - 1
	if n, err := strconv.ParseInt(fields(mntr, "\t")["zk_global_sessions"], 10, 64); err == nil {
		s.Sessions = &n
	}
	return s, nil
}

func fields(text, separator string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, separator)
		found[key] = strings.TrimSpace(value)
	}
	return found
}
