// Package console is the web console: static files, and the JSON that they ask for.
//
// The page at / and /ui/VIEW holds no data, so it loads without credentials and can
// offer to sign in. Its script keeps the credentials and sends them in a header, so
// there is no cookie for another site to borrow. A visible page asks again each
// second. Every answer is one page of rows, what is dear is shared between all
// consoles, and nothing runs while none is open.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
)

//go:embed assets
var assets embed.FS

// policy lets the page load only its own files, and makes the browser refuse any
// attempt to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// mediaTypes does not depend on the machine's tables, as the standard lookup does.
var mediaTypes = map[string]string{
	"html": "text/html; charset=utf-8", "js": "text/javascript; charset=utf-8", "css": "text/css; charset=utf-8", "svg": "image/svg+xml",
}

type console struct {
	site *web.Site
	host host.Host
	dir  *directory.Directory

	ensemble shared[ensemble]
	sessions shared[[]host.Session]
	listings listings
}

// Mount serves / and /ui/ on site.
func Mount(site *web.Site, dir *directory.Directory) {
	site.Mount(func() http.Handler { return (&console{site: site, host: site.Host, dir: dir}).routes() }, "/{$}", "/ui/")
}

func (s *console) routes() http.Handler {
	mux := http.NewServeMux()
	for _, view := range []string{"/{$}", "/ui/{$}", "/ui/services", "/ui/locks", "/ui/tree", "/ui/config", "/ui/sessions"} {
		mux.HandleFunc("GET "+view, func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, "index", "html") })
	}
	mux.HandleFunc("GET /ui/assets/{file}", func(w http.ResponseWriter, r *http.Request) {
		name, extension, _ := strings.Cut(r.PathValue("file"), ".")
		serveAsset(w, r, name, extension)
	})
	for pattern, handler := range map[string]http.Handler{
		"GET /ui/api/status":    read(s, s.status),
		"GET /ui/api/overview":  read(s, s.overview),
		"GET /ui/api/services":  read(s, s.services),
		"GET /ui/api/instances": read(s, s.instances),
		"GET /ui/api/locks":     read(s, s.locks),
		"GET /ui/api/children":  read(s, s.children),
		"GET /ui/api/node":      read(s, s.node),
		"GET /ui/api/documents": read(s, s.documents),
		"GET /ui/api/document":  read(s, s.document),
		"GET /ui/api/sessions":  read(s, s.listSessions),

		"POST /ui/api/instance/drain":    write(s, s.drain),
		"POST /ui/api/instance/evict":    write(s, s.evict),
		"POST /ui/api/lock/release":      write(s, s.release),
		"POST /ui/api/node/create":       write(s, s.createNode),
		"POST /ui/api/node/set":          write(s, s.setNode),
		"POST /ui/api/node/delete":       write(s, s.deleteNode),
		"POST /ui/api/document/check":    write(s, s.checkDocument),
		"POST /ui/api/document/set":      write(s, s.setDocument),
		"POST /ui/api/document/rollback": write(s, s.rollBack),
		"POST /ui/api/document/delete":   write(s, s.deleteDocument),
		"POST /ui/api/session/close":     write(s, s.closeSession),
	} {
		mux.Handle(pattern, handler)
	}
	return mux
}

func serveAsset(w http.ResponseWriter, r *http.Request, name, extension string) {
	content, err := assets.ReadFile("assets/" + name + "." + extension)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", mediaTypes[extension])
	header.Set("Content-Security-Policy", policy)
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	header.Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}
