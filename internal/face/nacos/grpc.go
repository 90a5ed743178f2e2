package nacos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/roost/roost/internal/face/nacos/payload"
	"github.com/roost/roost/internal/face/web"
)

// net/http carries the protocol's two methods. A gRPC library would add 2.5 MB to
// every server's resident memory, and its start-up to every command.

const (
	// maxConnections bounds the gRPC connections. Further ones wait to be accepted.
	maxConnections = 60_000
	// maxStreamed bounds the bytes of a message on the stream, which are only the
	// set-up and acknowledgements.
	maxStreamed = 64 << 10
	// silence is how long a client may send nothing before it is pinged, and how long
	// it then has to answer. So a dead machine's instances go within twice that.
	silence = 10 * time.Second
	// transferTimeout is the time to send a request, or to take a message.
	transferTimeout = 30 * time.Second
)

// The statuses of gRPC itself. A request that was understood has statusOK, even if it fails.
const (
	statusOK            = "0"
	statusInvalid       = "3"
	statusExhausted     = "8"
	statusUnimplemented = "12"
	statusUnavailable   = "14"
)

var (
	errNoMethod = errors.New("the only methods are " + payload.UnaryPath + " and " + payload.StreamPath)
	errMoveOn   = errors.New("this server cannot keep the connection's instances: connect again")
)

type connectionKey struct{}

// ServeGRPC serves the gRPC protocol on listener, until the host stops. Browsers
// do not speak HTTP/2 without TLS, so no web page can reach it.
func (f *Face) ServeGRPC(listener net.Listener) {
	log := f.host.Logger()
	server := &http.Server{
		Handler: http.HandlerFunc(serveMethod), Protocols: new(http.Protocols), MaxHeaderBytes: maxStreamed,
		ReadHeaderTimeout: silence, IdleTimeout: transferTimeout, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		HTTP2: &http.HTTP2Config{SendPingTimeout: silence, PingTimeout: silence, WriteByteTimeout: transferTimeout},
		// A request names no connection. It belongs to the stream that shares its socket.
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, f.newConnection())
		},
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	context.AfterFunc(f.host.Context(), func() { server.Close() })
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped listening for Nacos", "address", listener.Addr(), "error", err)
		}
	}()
}

func serveMethod(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		http.Error(w, "this port speaks only Nacos's gRPC protocol", http.StatusUnsupportedMediaType)
		return
	}
	c, err := r.Context().Value(connectionKey{}).(*connection), errNoMethod
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Trailer", "Grpc-Status, Grpc-Message")
	s := stream{w, r, http.NewResponseController(w)}
	switch r.URL.Path {
	case payload.UnaryPath:
		var request payload.Message
		if request, err = s.first(web.MaxBodyBytes); err == nil {
			err = s.write(c.answer(r, request))
		}
	case payload.StreamPath:
		err = c.serveStream(s)
	}
	w.WriteHeader(http.StatusOK)
	if w.Header().Set("Grpc-Status", statusOf(err)); err != nil {
		w.Header().Set("Grpc-Message", strings.ReplaceAll(url.PathEscape(err.Error()), "%20", " "))
	}
}

func statusOf(err error) string {
	switch {
	case err == nil:
		return statusOK
	case errors.Is(err, payload.ErrTooLarge):
		return statusExhausted
	case errors.Is(err, errNoMethod), errors.Is(err, payload.ErrCompressed):
		return statusUnimplemented
	case errors.Is(err, errMoveOn):
		return statusUnavailable
	}
	return statusInvalid
}

// stream is one call. Setting a deadline fails only once it has ended.
type stream struct {
	w       io.Writer
	r       *http.Request
	control *http.ResponseController
}

func (s stream) first(limit int64) (payload.Message, error) {
	_ = s.control.SetReadDeadline(time.Now().Add(transferTimeout))
	m, err := payload.Read(s.r.Body, limit)
	if err != nil {
		return m, fmt.Errorf("cannot read the request: %w", err)
	}
	_ = s.control.SetReadDeadline(time.Time{})
	return m, nil
}

func (s stream) write(m payload.Message) error {
	_ = s.control.SetWriteDeadline(time.Now().Add(transferTimeout))
	_, err := s.w.Write(m.Frame())
	return err
}

func (s stream) push(m payload.Message) error {
	err := errors.Join(s.write(m), s.control.Flush())
	_ = s.control.SetWriteDeadline(time.Time{})
	return err
}
