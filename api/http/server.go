// Package httpapi is a node's HTTP listener: health checks for whatever runs the node, and Go's profiles.
//
// Liveness depends on nothing but the process, so that a node is not killed for a lost quorum or during a long
// recovery.
package httpapi

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Config says what a [Server] reports.
type Config struct {
	// Joined returns why the node does not serve, or nil if it does. Ready returns why it is not to be counted on
	// while another node is stopped. Neither may block.
	Joined, Ready func() error
	// Profiling adds /debug/pprof/.
	Profiling bool
	Logger    *slog.Logger
}

// Server answers HTTP requests.
type Server struct{ http http.Server }

// New returns a server that is not listening yet.
func New(config Config) *Server {
	mux := http.NewServeMux()
	mux.Handle("GET /livez", check(func() error { return nil }))
	mux.Handle("GET /joinedz", check(config.Joined))
	mux.Handle("GET /readyz", check(config.Ready))
	if config.Profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return &Server{http: http.Server{
		Handler:           mux,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}}
}

// Serve answers on the listener until Close, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close ends the listener and every connection.
func (s *Server) Close() error { return s.http.Close() }

// check answers 200, or 503 with the reason.
func check(trouble func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if err := trouble(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
