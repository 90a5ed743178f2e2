package terminal

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"
)

// redrawInterval is also how long work must last before any progress is shown.
const redrawInterval = 250 * time.Millisecond

// Progress is a count that is redrawn in place, on one line of a terminal.
type Progress struct {
	count      atomic.Int64
	stop, done chan struct{}
}

// ShowProgress draws the count on w, through a format with one %d, until Close.
func ShowProgress(w io.Writer, format string) *Progress {
	p := &Progress{stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		width := 0
		for redraws := time.Tick(redrawInterval); ; {
			select {
			case <-redraws:
				text := fmt.Sprintf(format, p.count.Load())
				width = max(width, len(text))
				fmt.Fprintf(w, "\r%-*s", width, text)
			case <-p.stop:
				if width > 0 { // spaces, as not every Windows console knows escape sequences
					fmt.Fprint(w, "\r", strings.Repeat(" ", width), "\r")
				}
				return
			}
		}
	}()
	return p
}

// Add raises the count. Any goroutine may call it.
func (p *Progress) Add(n int) { p.count.Add(int64(n)) }

// Set replaces the count.
func (p *Progress) Set(n int) { p.count.Store(int64(n)) }

// Close wipes the line.
func (p *Progress) Close() {
	close(p.stop)
	<-p.done
}
