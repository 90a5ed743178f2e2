// Package dns answers DNS queries for the registry's healthy instances, under
// Consul's names. It is authoritative for "consul." and never recurses.
//
// A query's source address can be forged, so it proves no identity: DNS shows only
// what anyone may read.
package dns

import (
	"context"
	"net"
	"strconv"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"

	"github.com/roost/roost/internal/face/directory"
)

const (
	// maxConnections bounds the TCP clients. Further ones wait to be accepted.
	maxConnections = 1024
	// maxUDPBytes is the largest answer over UDP, whatever the client offers. It
	// fits any link's packets, and limits what a forged query can set off.
	maxUDPBytes = 1232
	// portTries is how often a port that the system chose for TCP may prove taken for UDP.
	portTries = 20
)

// Serve listens at addr, over UDP and TCP, until the server stops. It returns the
// address with the port that it got.
func Serve(dir *directory.Directory, addr string) (string, error) {
	stream, packets, err := listen(addr)
	if err != nil {
		return "", err
	}
	h, handler := dir.Host(), &face{dir}
	context.AfterFunc(h.Context(), func() {
		stream.Close()
		packets.Close()
	})
	for _, server := range []*dns.Server{
		{Listener: netutil.LimitListener(stream, maxConnections), Handler: handler},
		{PacketConn: packets, UDPSize: maxUDPBytes, Handler: handler},
	} {
		go func() {
			if err := server.ActivateAndServe(); h.Context().Err() == nil {
				h.Logger().Error("stopped listening for DNS", "error", err)
			}
		}()
	}
	return stream.Addr().String(), nil
}

func listen(addr string) (net.Listener, net.PacketConn, error) {
	name, port, _ := net.SplitHostPort(addr) // Listen reports a bad address
	for try := 1; ; try++ {
		stream, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, nil, err
		}
		packets, err := net.ListenPacket("udp", net.JoinHostPort(name, strconv.Itoa(stream.Addr().(*net.TCPAddr).Port)))
		if err == nil {
			return stream, packets, nil
		}
		if stream.Close(); port != "0" || try == portTries {
			return nil, nil, err
		}
	}
}

type face struct{ dir *directory.Directory }

func (f *face) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	_, overUDP := w.RemoteAddr().(*net.UDPAddr)
	if w.WriteMsg(f.reply(query, overUDP)) != nil {
		w.Close()
	}
}

func (f *face) reply(query *dns.Msg, overUDP bool) *dns.Msg {
	reply, edns, size := new(dns.Msg).SetReply(query), query.IsEdns0(), dns.MaxMsgSize
	if overUDP {
		if size = dns.MinMsgSize; edns != nil {
			size = min(max(int(edns.UDPSize()), size), maxUDPBytes)
		}
	}
	switch {
	case len(query.Question) != 1:
		reply.Rcode = dns.RcodeFormatError
	case edns != nil && edns.Version() != 0:
		reply.Rcode = dns.RcodeBadVers
	case query.Opcode != dns.OpcodeQuery, query.Question[0].Qtype == dns.TypeAXFR, query.Question[0].Qtype == dns.TypeIXFR:
		reply.Rcode = dns.RcodeNotImplemented
	case query.Question[0].Qclass != dns.ClassINET && query.Question[0].Qclass != dns.ClassANY:
		reply.Rcode = dns.RcodeRefused
	default:
		f.answer(reply, size/smallestRecord+1)
	}
	if edns != nil {
		reply.SetEdns0(maxUDPBytes, false)
	}
	// Additional records that do not fit are no reason to ask again, and over TCP
	// there is no better way to ask.
	answers := len(reply.Answer)
	reply.Truncate(size)
	reply.Truncated = overUDP && len(reply.Answer) < answers
	return reply
}
