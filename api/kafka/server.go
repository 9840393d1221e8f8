// Package kafkaapi is the broker's Kafka door. It only translates: every rule about topics and records lives in
// package broker, behind both doors.
//
// Each connection has one goroutine, which reads requests and acts on them in order. A produce is appended at
// once and answered when it has replicated, so pipelined ones wait together. Any other request first waits for
// the produces before it, and is answered before the next is read. Replies keep the order of their requests.
//
// Produce and Fetch are read and written here, so that their batches are never copied and their state is reused.
// All other requests go through kmsg. To add one, give it a file and a row in [requestTable].
package kafkaapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/internal/warnings"
)

// The defaults of [Config].
const (
	DefaultMaxRequestBytes = 100 << 20
	DefaultMaxFetchBytes   = 16 << 20
)

// acceptPause is the wait after a failed accept, as when the process is out of descriptors.
const acceptPause = 100 * time.Millisecond

// Config holds a server's limits. A zero field takes its default.
type Config struct {
	Logger *slog.Logger
	// MaxRequestBytes is socket.request.max.bytes: a larger request closes its connection.
	MaxRequestBytes int
	// MaxFetchBytes is fetch.max.bytes: the most batches in one reply, unless the first alone is larger.
	MaxFetchBytes int
	// Clients holds the limits that the doors share.
	Clients *limit.Clients
	// Metrics gets the counts of requests. It may be nil.
	Metrics *metrics.Registry
}

var errShutdown = errors.New("the broker is shutting down")

// Server serves the Kafka protocol for one broker.
type Server struct {
	broker   *broker.Broker
	config   Config
	requests table
	refusals *warnings.Log

	// serving ends when Shutdown begins, and flushing when its time is up.
	serving, flushing         context.Context
	stopServing, stopFlushing context.CancelCauseFunc

	mu      sync.Mutex // orders additions to running before Shutdown's wait
	running sync.WaitGroup
}

// New returns a server for b.
func New(b *broker.Broker, c Config) *Server {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, DefaultMaxRequestBytes)
	c.MaxFetchBytes = cmp.Or(c.MaxFetchBytes, DefaultMaxFetchBytes)
	if c.Clients == nil {
		c.Clients = limit.New(limit.Config{Logger: c.Logger})
	}
	s := &Server{broker: b, config: c, requests: requestTable(), refusals: c.Clients.Warnings}
	s.requests.countIn(c.Metrics)
	s.serving, s.stopServing = context.WithCancelCause(context.Background())
	s.flushing, s.stopFlushing = context.WithCancelCause(context.Background())
	return s
}

// Serve takes connections from l until [Server.Shutdown], and then closes it and returns nil. It may start before
// the broker is ready.
func (s *Server) Serve(l net.Listener) error {
	defer l.Close()
	defer context.AfterFunc(s.serving, func() { _ = l.Close() })()
	for {
		socket, err := l.Accept()
		switch {
		case err == nil:
			s.admit(socket)
		case s.serving.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.refusals.Warn("cannot accept a Kafka connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) admit(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving.Err() != nil {
		_ = socket.Close()
		return
	}
	s.running.Go(func() { s.serve(socket) })
}

// Shutdown stops reading requests, answers those that it has begun, and closes every connection. If ctx ends
// first, it drops the remaining replies and returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.stopServing(errShutdown)
	s.mu.Unlock()
	inTime := context.AfterFunc(ctx, func() { s.stopFlushing(errShutdown) })
	s.running.Wait()
	if !inTime() {
		return ctx.Err()
	}
	return nil
}
