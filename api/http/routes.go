package httpapi

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/sluicemq/sluice/auth"
)

// profileTimeout is the longest that a profile or a trace may run.
const profileTimeout = 5 * time.Minute

// Route is one row of the table of all that a node serves over HTTP.
type Route struct {
	// Pattern is as for [http.ServeMux].
	Pattern string
	// Public routes are served to anybody, and must name nothing that is in the cluster. Every other one needs
	// authentication and the right to do Needs to the cluster, and finds its caller with [auth.CallerOf].
	Public bool
	Needs  auth.Operation
	// filters takes the place of Needs for a handler that shows each caller what it may see.
	filters bool

	// handler is nil on a node that does not serve the route.
	handler http.HandlerFunc
	// timeout takes the place of requestTimeout.
	timeout time.Duration
}

// Routes returns every route that some node may serve.
func Routes() []Route { return routes(Config{}) }

func routes(c Config) []Route {
	profile := func(handler http.HandlerFunc) http.HandlerFunc {
		if !c.Profiling {
			return nil
		}
		return handler
	}
	console := func(handler http.Handler) http.HandlerFunc {
		if c.Console == nil {
			return nil
		}
		return handler.ServeHTTP
	}
	return []Route{
		{Pattern: "GET /livez", Public: true, handler: check(func() error { return nil })},
		{Pattern: "GET /joinedz", Public: true, handler: check(c.Joined)},
		{Pattern: "GET /readyz", Public: true, handler: check(c.Ready)},
		{Pattern: "GET /metrics", Needs: auth.Describe, handler: c.Metrics},
		{Pattern: "GET /{$}", Public: true, handler: console(http.RedirectHandler("console/", http.StatusFound))},
		{Pattern: "GET /console/", filters: true, handler: console(c.Console)},
		// A profile slows the node and shows its insides, which is more than Describe should allow.
		{Pattern: "/debug/pprof/", Needs: auth.Alter, handler: profile(pprof.Index), timeout: profileTimeout},
		{Pattern: "/debug/pprof/profile", Needs: auth.Alter, handler: profile(pprof.Profile), timeout: profileTimeout},
		{Pattern: "/debug/pprof/symbol", Needs: auth.Alter, handler: profile(pprof.Symbol)},
		{Pattern: "/debug/pprof/trace", Needs: auth.Alter, handler: profile(pprof.Trace), timeout: profileTimeout},
	}
}

// check answers 200, or 503 with the reason.
func check(trouble func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := trouble(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
