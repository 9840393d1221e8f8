package controller

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/controller/active"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// activationWait is how long a call is held by a node that has won the election and is not yet active.
	activationWait = 500 * time.Millisecond
	// flushTimeout is how long a stream that is to be closed may take over its last messages.
	flushTimeout = time.Second
	// pingInterval finds idle connections whose other end has vanished.
	pingInterval = 30 * time.Second
)

// service is the ControlService.
type service struct {
	clusterv1.UnimplementedControlServiceServer
	node *Node
	// serial numbers streams and requests.
	serial atomic.Uint64
}

func newServer(n *Node) *grpc.Server {
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(metadata.MaxEntrySize),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	clusterv1.RegisterControlServiceServer(server, &service{node: n})
	return server
}

func (s *service) Quorum(_ context.Context, request *clusterv1.QuorumRequest) (*clusterv1.QuorumResponse, error) {
	if request.GetSurvey() {
		return s.node.member.Survey(), nil
	}
	return s.node.member.Describe(), nil
}

func (s *service) Releases(context.Context, *clusterv1.ReleasesRequest) (*clusterv1.ReleasesResponse, error) {
	return &clusterv1.ReleasesResponse{Controllers: s.node.member.Releases()}, nil
}

func (s *service) Change(ctx context.Context, request *clusterv1.ChangeRequest) (*clusterv1.ChangeResponse, error) {
	if request.GetChangeQuorum() != nil {
		return s.changeQuorum(ctx, request), nil
	}
	reply := make(chan *clusterv1.ChangeResponse, 1)
	event := active.Requested{Request: active.Request(s.serial.Add(1)), Change: request}
	if request.GetRaiseLevel() != nil {
		event.Controllers = s.node.member.Releases()
	}
	if t := s.activeTerm(ctx); t == nil || !t.post(envelope{event: event, reply: reply}) {
		return &clusterv1.ChangeResponse{Error: s.redirect()}, nil
	}
	select {
	case response := <-reply:
		return response, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

func (s *service) changeQuorum(ctx context.Context, request *clusterv1.ChangeRequest) *clusterv1.ChangeResponse {
	if s.activeTerm(ctx) == nil {
		return &clusterv1.ChangeResponse{Error: s.redirect()}
	}
	node, err := s.node.member.Change(ctx, request.GetChangeQuorum(), request.GetValidateOnly())
	if err != nil {
		return &clusterv1.ChangeResponse{Error: &clusterv1.Error{Code: int32(errcode.Of(err)), Message: errcode.Message(err)}}
	}
	return &clusterv1.ChangeResponse{Leader: int32(node)}
}

func (s *service) Session(stream clusterv1.ControlService_SessionServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	reject := func(why *clusterv1.Error) error {
		return stream.Send(&clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Rejected{Rejected: why}})
	}
	if first.GetRegister() == nil {
		return reject(&clusterv1.Error{Code: int32(errcode.InvalidRequest), Message: "a session must open with Register"})
	}
	number, out := active.Stream(s.serial.Add(1)), newOutbox(id.Node(first.GetRegister().GetNode()))
	s.node.member.NoteClaim(id.FromBytes[id.Cluster](first.GetRegister().GetClusterId()))
	t := s.activeTerm(stream.Context())
	if t == nil || !t.post(envelope{event: active.Received{Stream: number, Message: first}, outbox: out}) {
		return reject(s.redirect())
	}

	// Neither a read nor a write can be interrupted, except by returning from here. So each has a goroutine.
	s.node.tasks.Go(func() {
		defer t.post(envelope{event: active.Closed{Stream: number}})
		for {
			message, err := stream.Recv()
			if err != nil || !t.post(envelope{event: active.Received{Stream: number, Message: message}}) {
				return
			}
		}
	})
	drained := make(chan error, 1)
	s.node.tasks.Go(func() { drained <- out.drain(stream.Send) })
	select {
	case err = <-drained:
	case <-out.closed:
		select {
		case err = <-drained:
		case <-time.After(flushTimeout):
		}
	}
	return err
}

// activeTerm returns the term if this is the active controller, or is just about to be.
func (s *service) activeTerm(ctx context.Context) *term {
	t, activated := s.node.currentTerm()
	if leader, _ := s.node.member.Leader(); t != nil || leader != s.node.config.Node {
		return t
	}
	select {
	case <-activated:
	case <-time.After(activationWait):
	case <-ctx.Done():
	}
	t, _ = s.node.currentTerm()
	return t
}

func (s *service) redirect() *clusterv1.Error {
	self := s.node.config.Node
	refusal := &clusterv1.Error{Code: int32(errcode.NotController), Message: fmt.Sprintf("controller %d knows of no active controller", self)}
	if leader, address := s.node.member.Leader(); leader != id.NoNode && leader != self {
		refusal.Message, refusal.ActiveController = fmt.Sprintf("the active controller is %d, not %d", leader, self), address
	}
	return refusal
}
