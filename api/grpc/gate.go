package grpcapi

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Connections that have not authenticated may have this many calls that are public or wait for their passwords to be
// checked. So they cannot use up maxCalls, and those of one address cannot keep all others from logging in.
const (
	maxStrangerCalls        = maxCalls / 8
	maxStrangerCallsPerHost = maxStrangerCalls / 4 * 3
	// maxPublicCalls is for one such connection.
	maxPublicCalls = 16
)

var errTooManyStrangers = errcode.New(errcode.BrokerNotAvailable, "too many calls are open that have not authenticated; try again")

// isPublic reports whether a method is served to callers that have not authenticated.
func isPublic(method string) bool {
	return method == sluicev1.LoginService_Login_FullMethodName || serviceOf(method) == healthv1.Health_ServiceDesc.ServiceName
}

func serviceOf(method string) string {
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	return service
}

// gate is a gRPC server that authenticates each call before it reads the call's first message, which is sooner than
// an interceptor could. With no authenticator it does nothing.
type gate struct {
	*grpc.Server
	authenticator *auth.Authenticator
	// ready is closed when the users are known, and stopping when they will not be.
	ready, stopping <-chan struct{}

	guests        sync.Map // of *guest by net.Addr
	strangerCalls atomic.Int32
}

func (g *gate) Serve(l net.Listener) error {
	if g.authenticator != nil {
		l = guestListener{l, g}
	}
	return g.Server.Serve(l)
}

// RegisterService puts the gate in front of a service's unary methods. [gate.before] does that for streams.
func (g *gate) RegisterService(desc *grpc.ServiceDesc, service any) {
	if g.authenticator != nil {
		desc = new(*desc)
		desc.Methods = slices.Clone(desc.Methods)
		for i, m := range desc.Methods {
			desc.Methods[i].Handler = g.unary("/"+desc.ServiceName+"/"+m.MethodName, m.Handler)
		}
	}
	g.Server.RegisterService(desc, service)
}

func (g *gate) unary(method string, handle grpc.MethodHandler) grpc.MethodHandler {
	// A user that changes its own password ends its session by succeeding, and must still hear of that.
	outlasts := serviceOf(method) == sluicev1.UserService_ServiceDesc.ServiceName
	return func(service any, ctx context.Context, read func(any) error, intercept grpc.UnaryServerInterceptor) (response any, err error) {
		err = g.pass(ctx, method, func(ending context.Context, s *auth.Session) error {
			if outlasts {
				ending = auth.WithCaller(ctx, auth.CallerOf(ending))
			}
			response, err = handle(service, ending, func(request any) error {
				if err := read(request); err != nil || s == nil {
					return err
				}
				return statusOf(s.Err()) // a caller can hold its request back until then
			}, intercept)
			if err != nil && s != nil && s.Err() != nil && !outlasts {
				// Not the refusal's own code, which would say that nothing was done.
				return statusOf(errcode.New(errcode.NetworkException, "the call was cut short: %s", errcode.Message(s.Err())))
			}
			return err
		})
		return response, err
	}
}

// before returns an interceptor that runs next for the streams that pass the gate.
func (g *gate) before(next grpc.StreamServerInterceptor) grpc.StreamServerInterceptor {
	if g.authenticator == nil {
		return next
	}
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		return g.pass(stream.Context(), info.FullMethod, func(ctx context.Context, s *auth.Session) error {
			if s == nil {
				return next(service, stream, info, handle)
			}
			err := next(service, &sessionStream{stoppableStream{stream, ctx}, s}, info, handle)
			return cmp.Or(statusOf(s.Err()), err)
		})
	}
}

// sessionStream passes no message in either direction once its session has ended.
type sessionStream struct {
	stoppableStream
	session *auth.Session
}

func (s *sessionStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.session.Err()
}

func (s *sessionStream) SendMsg(m any) error {
	if err := s.session.Err(); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(m)
}

// pass runs a call with a context that has its caller and ends with its session. A public call has neither.
func (g *gate) pass(ctx context.Context, method string, run func(context.Context, *auth.Session) error) error {
	if f := forwarderOf(ctx); f != nil {
		return g.passForwarded(ctx, f, run)
	}
	c, err := g.guestOf(ctx)
	if err != nil {
		return statusOf(err)
	}
	public, leave := isPublic(method), func() {}
	if c.admitted.Err() == nil {
		if leave, err = g.enterStranger(c, public); err != nil {
			return statusOf(err)
		}
	}
	if public {
		defer leave()
		return run(ctx, nil)
	}
	caller := anonymous(ctx)
	s, err := g.authenticate(ctx, c, caller)
	leave()
	if err != nil {
		c.markRefused()
		return statusOf(err)
	}
	return runAs(ctx, caller, s, run)
}

// enterStranger counts a call on a connection that has not authenticated. A call that a narrow limit refuses never
// counts against a wider one.
func (g *gate) enterStranger(c *guest, public bool) (leave func(), _ error) {
	var entered []*atomic.Int32
	enter := func(calls *atomic.Int32, most int32) bool {
		entered = append(entered, calls)
		return calls.Add(1) <= most
	}
	leave = func() {
		for _, calls := range entered {
			calls.Add(-1)
		}
	}
	if public && !enter(&c.publicCalls, maxPublicCalls) || !enter(&c.host.Strangers, maxStrangerCallsPerHost) || !enter(&g.strangerCalls, maxStrangerCalls) {
		leave()
		return nil, errTooManyStrangers
	}
	return leave, nil
}

func runAs(ctx context.Context, caller *auth.Caller, s *auth.Session, run func(context.Context, *auth.Session) error) error {
	ctx, cancel := context.WithCancel(auth.WithCaller(ctx, caller.As(s)))
	defer cancel()
	defer s.OnEnd(cancel)()
	return run(ctx, s)
}

func (g *gate) guestOf(ctx context.Context) (*guest, error) {
	if from, ok := peer.FromContext(ctx); ok {
		found, _ := g.guests.Load(from.Addr)
		if c, ok := found.(*guest); ok {
			return c, nil
		}
	}
	return nil, errcode.New(errcode.BrokerNotAvailable, "the connection has been closed")
}

// authenticate takes the call's own credentials, or else the connection's login, or else its certificate. It never
// falls back from one that fails to the next.
func (g *gate) authenticate(ctx context.Context, c *guest, from *auth.Caller) (*auth.Session, error) {
	s := cmp.Or(c.login.Load(), c.certificate)
	if headers := grpcmetadata.ValueFromIncomingContext(ctx, "authorization"); len(headers) > 0 {
		select {
		case <-g.ready:
		case <-g.stopping:
			return nil, errcode.New(errcode.BrokerNotAvailable, "the broker is stopping; use another")
		case <-ctx.Done():
			return nil, errcode.New(errcode.BrokerNotAvailable, "the broker has not joined its cluster yet")
		}
		var err error
		if s, err = g.authenticator.Basic(ctx, from, strings.Join(headers, ","), c.tls != nil); err != nil {
			return nil, err
		}
		c.admit(s)
	}
	if s == nil {
		return nil, g.authenticator.Demand()
	}
	return s, s.Err()
}
