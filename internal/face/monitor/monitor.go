// Package monitor serves metrics and profiles over HTTP.
package monitor

import (
	"io"
	"net/http"
	"net/http/pprof"

	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/metrics"
)

// Mount adds /metrics, for whoever the server lets in, and /debug/pprof/, for admins.
func Mount(site *web.Site, writeMetrics func(io.Writer) error) {
	site.Handle("GET /metrics", web.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		if _, err := site.Caller(r, ""); err != nil {
			return err
		}
		w.Header().Set("Content-Type", metrics.ContentType)
		_ = writeMetrics(w) // the scraper has left
		return nil
	}))

	// The command line is left out, since it may hold secrets.
	for name, serve := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		site.Handle("GET /debug/pprof/"+name, web.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
			caller, err := site.Caller(r, "")
			if err != nil {
				return err
			}
			if !caller.Admin {
				return web.Errorf(http.StatusUnauthorized, "profiling needs the admin token or the super user")
			}
			serve(w, r)
			return nil
		}))
	}
}
