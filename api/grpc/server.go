// Package grpcapi is a broker's gRPC door. It translates between proto/sluice/v1 and package broker, one file
// for each family of calls, and holds no rule about logs or topics of its own.
//
// The broker's callbacks never wait for the network, and what gRPC holds for a connection counts against the budgets
// that both doors share.
package grpcapi

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	// maxCallsPerConnection bounds the calls, streams included, on one connection. Further ones wait.
	maxCallsPerConnection = 1024
	// maxCalls bounds them over all connections. Further ones are refused.
	maxCalls = 32768
	// maxCallsPerHost bounds them over the connections from one address, which so leaves some to the others.
	maxCallsPerHost = maxCalls / 4 * 3
	// tlsReadBuffer holds a TLS record, which is all that one read can return.
	tlsReadBuffer = 16 << 10
	// maxHeaderBytes bounds the metadata of one call.
	maxHeaderBytes = 64 << 10
	// handshakeTimeout is how long a new connection may take to begin speaking HTTP/2.
	handshakeTimeout = 10 * time.Second
)

// Config is what a [Server] needs beside its broker.
type Config struct {
	// Logger gets the stacks of panics. Nil discards them.
	Logger *slog.Logger
	// Gateway is served beside the broker's own services, if it is given.
	Gateway sluicev1.GatewayServiceServer
	// Clients holds the limits that the doors share.
	Clients *limit.Clients
	// Metrics gets the counts of requests. It may be nil.
	Metrics *metrics.Registry
	// TLS says that the listeners encrypt.
	TLS bool
}

// Server serves the public gRPC API of one broker, with health and reflection.
type Server struct {
	broker *broker.Broker
	logger *slog.Logger
	grpc   *gate
	health *health.Server
	calls  atomic.Int32
	meters *meters

	// stopping ends when Shutdown begins.
	stopping context.Context //nolint:containedctx // it is the server's lifetime, which streams derive from
	stop     context.CancelFunc
	// workers are the goroutines that outlive the call that started them, if only briefly.
	workers sync.WaitGroup
}

// New returns a server for b, which must be shut down. Until b is ready, health says NOT_SERVING and other
// calls wait.
func New(b *broker.Broker, config Config) *Server {
	s := &Server{broker: b, logger: config.Logger, health: health.NewServer(), meters: &meters{clients: config.Clients}}
	if s.logger == nil {
		s.logger = slog.New(slog.DiscardHandler)
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.grpc = &gate{authenticator: b.Authenticator(), ready: b.Ready(), stopping: s.stopping.Done()}
	options := wire.ServerOptions()
	if config.TLS {
		options = append(options, grpc.ReadBufferSize(tlsReadBuffer))
	}
	s.grpc.Server = grpc.NewServer(append(options,
		wire.CloseIdle(config.Clients.IdleTimeout()),
		grpc.StatsHandler(s.meters),
		grpc.MaxConcurrentStreams(maxCallsPerConnection),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.UnaryInterceptor(s.unary),
		grpc.StreamInterceptor(s.grpc.before(s.stream)),
		grpc.WaitForHandlers(true),
	)...)
	sluicev1.RegisterLoginServiceServer(s.grpc, &loginService{gate: s.grpc})
	sluicev1.RegisterLogServiceServer(s.grpc, &logService{Server: s})
	sluicev1.RegisterAdminServiceServer(s.grpc, &adminService{broker: b})
	sluicev1.RegisterACLServiceServer(s.grpc, &aclService{broker: b})
	sluicev1.RegisterBalanceServiceServer(s.grpc, &balanceService{broker: b})
	sluicev1.RegisterUserServiceServer(s.grpc, &userService{broker: b})
	sluicev1.RegisterQuotaServiceServer(s.grpc, &quotaService{broker: b})
	sluicev1.RegisterClusterServiceServer(s.grpc, &clusterService{broker: b})
	sluicev1.RegisterGroupServiceServer(s.grpc, &groupService{Server: s, groups: b.Groups()})
	sluicev1.RegisterTransactionServiceServer(s.grpc, &transactionService{broker: b})
	sluicev1.RegisterReassignmentServiceServer(s.grpc, &reassignmentService{broker: b})
	sluicev1.RegisterStatsServiceServer(s.grpc, &statsService{broker: b})
	sluicev1.RegisterQuorumServiceServer(s.grpc, &quorumService{broker: b})
	if config.Gateway != nil {
		sluicev1.RegisterGatewayServiceServer(s.grpc, config.Gateway)
	}
	healthv1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)
	s.meters.methods = countMethods(config.Metrics, s.grpc.GetServiceInfo())

	s.setHealth(healthv1.HealthCheckResponse_NOT_SERVING)
	s.workers.Go(func() {
		select {
		case <-b.Ready():
			s.setHealth(healthv1.HealthCheckResponse_SERVING)
		case <-s.stopping.Done():
		}
	})
	return s
}

type logService struct {
	sluicev1.UnimplementedLogServiceServer
	*Server
}

func (s *Server) setHealth(status healthv1.HealthCheckResponse_ServingStatus) {
	s.health.SetServingStatus("", status)
	for service := range s.grpc.GetServiceInfo() {
		s.health.SetServingStatus(service, status)
	}
}

// Serve takes connections from l, which it closes. It returns nil after [Server.Shutdown].
func (s *Server) Serve(l net.Listener) error {
	if err := s.grpc.Serve(meteredListener{l, s.meters}); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Shutdown stops taking calls and ends every stream. A produce stream first sends the results of the batches
// that it has taken, whose leader hints let clients move on at once. When ctx ends, the connections that are
// left are cut, and its error is returned.
func (s *Server) Shutdown(ctx context.Context) error {
	s.health.Shutdown()
	s.stop()
	keep := context.AfterFunc(ctx, s.grpc.Stop)
	s.grpc.GracefulStop()
	s.workers.Wait()
	if !keep() {
		return ctx.Err()
	}
	return nil
}
