package web

import (
	"log/slog"
	"strings"
	"sync"
	"time"
)

// handshakeLogInterval bounds the lines that failed TLS handshakes can cause.
const handshakeLogInterval = 50 * time.Millisecond

// errorLog takes what net/http has to say, a message at each Write.
type errorLog struct {
	log *slog.Logger

	mu   sync.Mutex
	last time.Time
}

func (e *errorLog) Write(p []byte) (int, error) {
	message := strings.TrimSpace(string(p))
	rest, handshake := strings.CutPrefix(message, "http: TLS handshake error from ")
	switch client, reason, _ := strings.Cut(rest, ": "); {
	case !handshake:
		e.log.Warn(message)
	case reason == "EOF" || strings.HasSuffix(reason, "reset by peer"): // a health check, which only connects
	case e.due():
		e.log.Warn("closed an HTTPS connection", "client", client, "reason", reason)
	}
	return len(p), nil
}

func (e *errorLog) due() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.last) < handshakeLogInterval {
		return false
	}
	e.last = time.Now()
	return true
}
