package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"

	"github.com/roost/roost/internal/face/console"
	"github.com/roost/roost/internal/face/consul"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/dns"
	"github.com/roost/roost/internal/face/eureka"
	"github.com/roost/roost/internal/face/monitor"
	"github.com/roost/roost/internal/face/nacos"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/zoocfg"
	"github.com/roost/roost/server"
)

// mountFaces starts everything that the server speaks beside ZooKeeper's protocol.
// It all ends with the host's context.
func mountFaces(_ *call, srv *server.Server, site *web.Site, settings zoocfg.Registry) error {
	dir := directory.New(site.Host, directory.Options{NoPayload: settings.NullPayload, CheckNetworks: settings.CheckNetworks})
	monitor.Mount(site, func(w io.Writer) error { return errors.Join(srv.WriteMetrics(w), dir.WriteMetrics(w)) })
	eureka.Mount(site, dir)
	consul.Mount(site, dir)
	nacosFace := nacos.Mount(site, dir)
	if settings.NacosGRPC != "" {
		listener, err := net.Listen("tcp", settings.NacosGRPC)
		if err != nil {
			return fmt.Errorf("cannot listen for Nacos: %w (choose another address with --nacos-grpc)", err)
		}
		nacosFace.ServeGRPC(listener)
		site.Host.Logger().Info("listening for Nacos", "address", listener.Addr())
	}
	console.Mount(site, dir)
	if settings.DNS != "" {
		addr, err := dns.Serve(dir, settings.DNS)
		if err != nil {
			return fmt.Errorf("cannot listen for DNS: %w (choose another address with --dns)", err)
		}
		site.Host.Logger().Info("listening for DNS", "address", addr)
	}
	return nil
}

// serveFaces mounts the faces and serves HTTP until stop is called.
func serveFaces(c *call, srv *server.Server, settings zoocfg.HTTP, registry zoocfg.Registry) (stop func(), _ error) {
	h := host.Of(srv)
	site := web.New(h, settings.HostNames...)
	if err := mountFaces(c, srv, site, registry); err != nil {
		return nil, err
	}
	var listeners []net.Listener
	for i, addr := range slices.Concat(settings.Listen, settings.Secure) {
		scheme := "http"
		if i >= len(settings.Listen) {
			scheme = "https"
		}
		listener, err := listenHTTP(addr, settings.AnyPort && scheme == "http", h.Logger())
		if err != nil {
			for _, open := range listeners {
				open.Close()
			}
			return nil, fmt.Errorf("cannot listen for HTTP: %w (choose another address with --%s)", err, scheme)
		}
		if scheme == "https" {
			listener = tls.NewListener(listener, srv.TLSConfig())
		}
		h.Logger().Info("listening for HTTP", "url", scheme+"://"+listener.Addr().String())
		listeners = append(listeners, listener)
	}
	return site.Serve(listeners...), nil
}

func listenHTTP(addr string, anyPort bool, log *slog.Logger) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err == nil || !anyPort {
		return listener, err
	}
	name, _, _ := net.SplitHostPort(addr)
	listener, again := net.Listen("tcp", net.JoinHostPort(name, "0"))
	if again != nil {
		return nil, err
	}
	log.Warn("the default HTTP port is taken, so this server uses a free one: choose a lasting one with --http", "taken", addr)
	return listener, nil
}
