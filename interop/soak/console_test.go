package soak

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// startConsole asks one member at a time for what each of the console's pages asks.
func (s *soak) startConsole() {
	s.repeat("console", time.Second, within(2*attempt, func(ctx context.Context) (failed error) {
		at := s.anyMember()
		for _, question := range []string{
			"status", "overview", "services", "instances?path=/services/" + shop, "locks", "children?path=/counters/watched",
			"node?path=/counters/watched", "documents", "document?name=shop.properties", "sessions",
		} {
			_, _, err := s.call(ctx, at, http.MethodGet, "/ui/api/"+question, "", "Authorization", "Bearer "+at.token)
			failed = errors.Join(failed, err)
		}
		return failed
	}))
}
