// Package httpapi is a node's HTTP listener: health checks for whatever runs the node, metrics, and Go's profiles.
//
// Liveness depends on nothing but the process, so that a node is not killed for a lost quorum or during a long
// recovery.
package httpapi

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxBodyBytes   = 1 << 20
	maxHeaderBytes = 64 << 10
)

// Config says what a [Server] reports.
type Config struct {
	// Joined returns why the node does not serve, or nil if it does. Ready returns why it is not to be counted on
	// while another node is stopped. Neither may block, and anybody may read what they return.
	Joined, Ready func() error
	// Metrics serves /metrics.
	Metrics http.HandlerFunc
	// Console serves /console/, and is nil on a node without one.
	Console http.Handler
	// Hosts are the names by which a node without authentication may be asked.
	Hosts Hosts
	// Profiling adds /debug/pprof/.
	Profiling bool
	Logger    *slog.Logger
}

// Server answers HTTP requests.
type Server struct {
	http   http.Server
	hosts  Hosts
	access atomic.Pointer[Access]
}

// New returns a server that is not listening yet.
func New(config Config) *Server {
	s := newServer(routes(config), config.Logger)
	s.hosts = config.Hosts
	return s
}

func newServer(table []Route, logger *slog.Logger) *Server {
	s, mux := new(Server), http.NewServeMux()
	for _, route := range table {
		if route.handler != nil {
			mux.Handle(route.Pattern, s.serve(route))
		}
	}
	s.http = http.Server{
		// A browser sends its credentials with a form on any site.
		Handler:           http.MaxBytesHandler(http.NewCrossOriginProtection().Handler(mux), maxBodyBytes),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	return s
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
