package client

import (
	"context"
	"unicode/utf8"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// User is a name that can log in with a password.
type User struct {
	Name string
	// Credentials has one for each SCRAM mechanism with which the user can log in. [Plain] works with either.
	Credentials []CredentialInfo
}

// CredentialInfo is what the cluster tells of a credential.
type CredentialInfo struct {
	Mechanism  Mechanism
	Iterations int
}

// Users returns every user, in order of name.
func (a *Admin) Users(ctx context.Context) ([]User, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListUsersResponse, error) {
		return conn.Users.ListUsers(ctx, &sluicev1.ListUsersRequest{})
	})
	var users []User
	for _, u := range answer.GetUsers() {
		user := User{Name: u.GetName()}
		for _, c := range u.GetCredentials() {
			user.Credentials = append(user.Credentials, CredentialInfo{Mechanism(credential.Mechanism(c.GetMechanism()).String()), int(c.GetIterations())})
		}
		users = append(users, user)
	}
	return users, err
}

// CreateUser adds a user that can log in with any mechanism. The password is salted here, and is not sent. If the
// name is taken, the error is [errcode.DuplicateResource].
func (a *Admin) CreateUser(ctx context.Context, name, password string) error {
	credentials, err := saltPassword(password)
	if err != nil {
		return err
	}
	return changeUser(ctx, a, name, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.CreateUserResponse, error) {
		return conn.Users.CreateUser(ctx, &sluicev1.CreateUserRequest{Name: name, Credentials: credentials})
	})
}

// SetPassword replaces a user's password, which ends its sessions, even this client's. If there is no such user,
// the error is [errcode.ResourceNotFound].
func (a *Admin) SetPassword(ctx context.Context, name, password string) error {
	credentials, err := saltPassword(password)
	if err != nil {
		return err
	}
	return changeUser(ctx, a, name, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.SetPasswordResponse, error) {
		return conn.Users.SetPassword(ctx, &sluicev1.SetPasswordRequest{Name: name, Credentials: credentials})
	})
}

// DeleteUser removes a user, which ends its sessions. Its ACLs and quotas stay, and would apply to a new user of
// that name. If there is no such user, the error is [errcode.ResourceNotFound].
func (a *Admin) DeleteUser(ctx context.Context, name string) error {
	return changeUser(ctx, a, name, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DeleteUserResponse, error) {
		return conn.Users.DeleteUser(ctx, &sluicev1.DeleteUserRequest{Name: name})
	})
}

func changeUser[T interface{ GetVersion() uint64 }](ctx context.Context, a *Admin, name string, call cluster.Call[T]) error {
	if !utf8.ValidString(name) {
		return errcode.New(errcode.UnacceptableCredential, "the user's name %.100q is not UTF-8", name)
	}
	_, err := tellCluster(ctx, a, call)
	return err
}

func saltPassword(password string) ([]*sluicev1.ScramCredential, error) {
	all, err := credential.ForAll(password)
	var messages []*sluicev1.ScramCredential
	for _, c := range all {
		messages = append(messages, &sluicev1.ScramCredential{
			Mechanism: sluicev1.ScramMechanism(c.Mechanism), Iterations: int32(c.Iterations), Salt: c.Salt, StoredKey: c.StoredKey, ServerKey: c.ServerKey,
		})
	}
	return messages, err
}
