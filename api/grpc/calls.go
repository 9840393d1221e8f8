package grpcapi

import (
	"context"
	"errors"
	"runtime/debug"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
)

// ownMethods begins the name of every method but those of health and reflection.
const ownMethods = "/sluice."

func (s *Server) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
	ctx = withCaller(ctx)
	err = s.metered(ctx, info.FullMethod, func() (err error) {
		response, err = handle(ctx, request)
		return err
	})
	return response, err
}

// stream gives the handler a context that also ends at shutdown, since a stream may never end by itself.
func (s *Server) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	ctx, cancel := context.WithCancel(context.WithValue(stream.Context(), callerGoneKey{}, stream.Context().Done()))
	defer cancel()
	ctx = withCaller(ctx)
	defer context.AfterFunc(s.stopping, cancel)()
	return s.metered(ctx, info.FullMethod, func() error {
		err := handle(service, &stoppableStream{ServerStream: stream, ctx: ctx})
		if errors.Is(err, context.Canceled) && s.stopping.Err() != nil {
			return s.errStopping()
		}
		return err
	})
}

type callerGoneKey struct{}

// callerGone is like the Done of a stream's context, but is not closed by a shutdown.
func callerGone(ctx context.Context) <-chan struct{} {
	gone, _ := ctx.Value(callerGoneKey{}).(<-chan struct{})
	return gone
}

type stoppableStream struct {
	grpc.ServerStream
	ctx context.Context //nolint:containedctx // grpc.ServerStream hands its context out
}

func (s *stoppableStream) Context() context.Context { return s.ctx }

// metered is [Server.call] for a call that counts against its connection and its address.
func (s *Server) metered(ctx context.Context, method string, handle func() error) error {
	m, err := beginTally(ctx)
	if err != nil {
		return statusOf(err)
	}
	defer m.host.Calls.Add(-1)
	if m.host.Calls.Add(1) > maxCallsPerHost {
		return statusOf(errcode.New(errcode.ThrottlingQuotaExceeded,
			"broker %d has %d calls open from this address, which is the limit; try again later", s.broker.ID(), maxCallsPerHost))
	}
	return s.call(ctx, method, handle)
}

// call runs one handler once the broker is ready, and returns its error as a status.
func (s *Server) call(ctx context.Context, method string, handle func() error) error {
	defer s.calls.Add(-1)
	if s.calls.Add(1) > maxCalls {
		return statusOf(errcode.New(errcode.ThrottlingQuotaExceeded,
			"broker %d has %d calls open, which is its limit; try again later", s.broker.ID(), maxCalls))
	}
	if strings.HasPrefix(method, ownMethods) {
		select {
		case <-s.broker.Ready():
		case <-s.stopping.Done():
			return statusOf(s.errStopping())
		case <-ctx.Done():
			return statusOf(errcode.New(errcode.BrokerNotAvailable, "broker %d has not joined its cluster yet", s.broker.ID()))
		}
	}
	return statusOf(s.contain(method, handle))
}

// contain runs work, and turns a panic in it into an error.
func (s *Server) contain(method string, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.logger.Error("a gRPC call panicked", "method", method, "cause", cause, "stack", string(debug.Stack()))
			err = errcode.New(errcode.UnknownServerError, "the call hit a bug in the broker, whose log has the details")
		}
	}()
	return work()
}

func (s *Server) errStopping() error {
	return errcode.New(errcode.BrokerNotAvailable, "broker %d is stopping; use another", s.broker.ID())
}

// statusOf gives err a gRPC code and its Error as a detail, unless it is a status already.
func statusOf(err error) error {
	if _, coded := errors.AsType[errcode.Code](err); !coded {
		if _, isStatus := status.FromError(err); isStatus {
			return err
		}
		if errors.Is(err, context.Canceled) {
			return status.FromContextError(err).Err()
		}
	}
	return wire.Status(wire.NewError(err))
}
