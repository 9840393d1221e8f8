package grpcapi

import (
	"context"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/credential"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

type userService struct {
	sluicev1.UnimplementedUserServiceServer
	broker *broker.Broker
}

func (s *userService) ListUsers(ctx context.Context, _ *sluicev1.ListUsersRequest) (*sluicev1.ListUsersResponse, error) {
	users, err := s.broker.Users(ctx)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.ListUsersResponse{}
	for _, u := range users {
		user := &sluicev1.User{Name: u.Name}
		for _, c := range u.Credentials {
			user.Credentials = append(user.Credentials, &sluicev1.ScramCredentialInfo{
				Mechanism: sluicev1.ScramMechanism(c.Mechanism), Iterations: int32(c.Iterations),
			})
		}
		response.Users = append(response.Users, user)
	}
	return response, nil
}

func (s *userService) CreateUser(ctx context.Context, request *sluicev1.CreateUserRequest) (*sluicev1.CreateUserResponse, error) {
	if err := s.broker.CreateUser(ctx, request.GetName(), credentialsOf(request.GetCredentials())); err != nil {
		return nil, err
	}
	return &sluicev1.CreateUserResponse{Version: uint64(s.broker.Version())}, nil
}

func (s *userService) SetPassword(ctx context.Context, request *sluicev1.SetPasswordRequest) (*sluicev1.SetPasswordResponse, error) {
	if err := s.broker.SetPassword(ctx, request.GetName(), credentialsOf(request.GetCredentials())); err != nil {
		return nil, err
	}
	return &sluicev1.SetPasswordResponse{Version: uint64(s.broker.Version())}, nil
}

func (s *userService) DeleteUser(ctx context.Context, request *sluicev1.DeleteUserRequest) (*sluicev1.DeleteUserResponse, error) {
	if err := s.broker.DeleteUser(ctx, request.GetName()); err != nil {
		return nil, err
	}
	return &sluicev1.DeleteUserResponse{Version: uint64(s.broker.Version())}, nil
}

func credentialsOf(messages []*sluicev1.ScramCredential) (credentials []credential.Credential) {
	for _, m := range messages {
		credentials = append(credentials, credential.Credential{
			Mechanism: credential.Mechanism(m.GetMechanism()), Iterations: int(m.GetIterations()),
			Salt: m.GetSalt(), StoredKey: m.GetStoredKey(), ServerKey: m.GetServerKey(),
		})
	}
	return credentials
}
