package server

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// maxNoisyPerSecond bounds the log lines that clients can cause. The next line
// that is let through says how many were dropped.
const maxNoisyPerSecond = 20

// noisyLog is for messages that a client can cause at will.
type noisyLog struct {
	logger *slog.Logger

	mu               sync.Mutex
	second           time.Time
	written, dropped int
}

func (n *noisyLog) log(level slog.Level, msg string, attrs ...slog.Attr) {
	n.mu.Lock()
	if time.Since(n.second) >= time.Second {
		n.second, n.written = time.Now(), 0
	}
	if n.written++; n.written > maxNoisyPerSecond {
		n.dropped++
		n.mu.Unlock()
		return
	}
	if n.dropped > 0 {
		attrs, n.dropped = append(attrs, slog.Int("dropped_lines", n.dropped)), 0
	}
	n.mu.Unlock()
	n.logger.LogAttrs(context.Background(), level, msg, attrs...)
}
