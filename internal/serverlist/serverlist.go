// Package serverlist reads ZooKeeper's connect string, for the client and for the
// commands that speak to each server in turn.
package serverlist

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/roost/roost/znode"
)

// Parse splits a client.Config.Servers string into "HOST:PORT" addresses and a
// chroot, which is empty if there is none.
func Parse(servers string) (addresses []string, chroot string, err error) {
	list, suffix, _ := strings.Cut(strings.TrimSpace(servers), "/")
	if strings.HasSuffix(list, ":") && strings.HasPrefix(suffix, "/") {
		return nil, "", fmt.Errorf("servers %q: write HOST:PORT, with no scheme", servers)
	}
	if suffix != "" {
		chroot = "/" + suffix
		if err := znode.CheckPath(chroot); err != nil {
			return nil, "", fmt.Errorf("chroot: %w", err)
		}
	}
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if _, err := strconv.ParseUint(entry, 10, 16); err == nil {
			return nil, "", fmt.Errorf("server %q is only a port: write 127.0.0.1:%s", entry, entry)
		}
		address, ok := parseAddress(entry)
		if !ok {
			return nil, "", fmt.Errorf("server %q is not HOST:PORT with a port from 1 to 65535", entry)
		}
		addresses = append(addresses, address)
	}
	if len(addresses) == 0 {
		return nil, "", fmt.Errorf("servers %q names no server", servers)
	}
	return addresses, chroot, nil
}

func parseAddress(entry string) (string, bool) {
	const defaultPort = "2181"
	host, port, err := net.SplitHostPort(entry)
	if err != nil {
		host, port = strings.Trim(entry, "[]"), defaultPort
	}
	if _, err := netip.ParseAddr(host); err != nil && strings.Contains(host, ":") {
		return "", false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	plain := !strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == '[' || r == ']' })
	return net.JoinHostPort(host, port), err == nil && number > 0 && host != "" && plain
}
