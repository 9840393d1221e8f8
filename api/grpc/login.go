package grpcapi

import (
	"github.com/sluicemq/sluice/auth"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

type loginService struct {
	sluicev1.UnimplementedLoginServiceServer
	gate *gate
}

func (s *loginService) Login(stream sluicev1.LoginService_LoginServer) error {
	ctx := stream.Context()
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	c, gone := s.gate.guestOf(ctx)
	exchange, err := s.gate.authenticator.Begin(anonymous(ctx), auth.Mechanism(request.GetMechanism()), c != nil && c.tls != nil)
	switch {
	case err != nil:
		return err
	case gone != nil:
		return gone
	}
	for {
		reply, session, err := exchange.Step(ctx, request.GetMessage())
		if err != nil {
			return err
		}
		if session != nil {
			if err := c.logIn(session); err != nil {
				return err
			}
			return stream.Send(&sluicev1.LoginResponse{Message: reply, Principal: string(session.Principal)})
		}
		if err := stream.Send(&sluicev1.LoginResponse{Message: reply}); err != nil {
			return err
		}
		if request, err = stream.Recv(); err != nil {
			return err
		}
	}
}
