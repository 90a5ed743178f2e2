package web

import (
	"context"
	"errors"
	stdlog "log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/socket"
)

const (
	// maxConnections bounds those of all listeners together. Further ones are closed.
	maxConnections = 60_000
	// maxHeaderBytes bounds a request's line and headers. Past it, the answer is 431.
	maxHeaderBytes = 64 << 10

	// A client has these times to send its headers, to send its whole request, and
	// to take the answer, or its connection is closed. Site.Block extends the last.
	headerTimeout = 10 * time.Second
	readTimeout   = 30 * time.Second
	writeTimeout  = time.Minute
	// idleTimeout outlasts the pause between heartbeats, and the 90 s for which
	// Go's clients keep a connection, so that they do not race with its close.
	idleTimeout = 2 * time.Minute
	// drainTimeout is how long requests have to finish when the server stops.
	drainTimeout = time.Second
)

// Serve serves the site on listeners until stop is called. stop answers the
// blocked requests, lets the others finish, and closes the listeners.
func (s *Site) Serve(listeners ...net.Listener) (stop func()) {
	log := s.Host.Logger()
	var open atomic.Int64
	server := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeaderBytes, ErrorLog: stdlog.New(&errorLog{log: log}, "", 0),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				open.Add(-1)
			} else if state == http.StateNew && open.Add(1) > maxConnections {
				c.Close()
			}
		},
	}
	var serving sync.WaitGroup
	for _, listener := range listeners {
		serving.Go(func() {
			if err := server.Serve(socket.Lean(listener)); !errors.Is(err, http.ErrServerClosed) {
				log.Error("stopped listening for HTTP", "address", listener.Addr(), "error", err)
			}
		})
	}
	return func() {
		s.stop()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
		serving.Wait()
	}
}
