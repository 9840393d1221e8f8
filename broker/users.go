package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// User is what may be shown of a user.
type User struct {
	Name        string
	Credentials []CredentialInfo
}

// CredentialInfo is a credential without its secrets.
type CredentialInfo struct {
	Mechanism  credential.Mechanism
	Iterations int
}

// SaltedPassword is a credential as Kafka's clients give it.
type SaltedPassword struct {
	CredentialInfo
	Salt, Salted []byte
}

// Users returns every user, in order of name.
func (b *Broker) Users(ctx context.Context) ([]User, error) {
	if err := b.require(ctx, auth.Describe, auth.Cluster()); err != nil {
		return nil, err
	}
	var users []User
	for u := range b.image().Users() {
		user := User{Name: u.Name}
		for _, c := range u.Credentials {
			user.Credentials = append(user.Credentials, CredentialInfo{c.Mechanism, c.Iterations})
		}
		users = append(users, user)
	}
	slices.SortFunc(users, func(a, b User) int { return cmp.Compare(a.Name, b.Name) })
	return users, nil
}

// CreateUser adds a user.
func (b *Broker) CreateUser(ctx context.Context, name string, credentials []credential.Credential) error {
	return b.alterUser(ctx, "create", name, func(change *clusterv1.AlterUser) (err error) {
		change.Expect = clusterv1.AlterUser_EXPECT_ABSENT
		change.Set, err = stamped(credentials)
		return err
	})
}

// SetPassword replaces all credentials of a user that exists.
func (b *Broker) SetPassword(ctx context.Context, name string, credentials []credential.Credential) error {
	return b.alterUser(ctx, "set the password of", name, func(change *clusterv1.AlterUser) (err error) {
		change.Expect, change.Replace = clusterv1.AlterUser_EXPECT_PRESENT, true
		change.Set, err = stamped(credentials)
		return err
	})
}

// DeleteUser removes a user.
func (b *Broker) DeleteUser(ctx context.Context, name string) error {
	return b.alterUser(ctx, "delete", name, func(change *clusterv1.AlterUser) error {
		change.Replace = true
		return nil
	})
}

// AlterCredentials sets and removes single credentials, all or none. A user exists while it has any.
func (b *Broker) AlterCredentials(ctx context.Context, name string, set []SaltedPassword, remove []credential.Mechanism) error {
	return b.alterUser(ctx, "alter the credentials of", name, func(change *clusterv1.AlterUser) error {
		for _, m := range remove {
			change.Remove = append(change.Remove, int32(m))
		}
		stamp := id.NewStamp()
		for _, s := range set {
			c, err := credential.FromSalted(s.Mechanism, s.Salted, s.Salt, s.Iterations)
			if err != nil {
				return err
			}
			change.Set = append(change.Set, metadata.Credential{Credential: c, Stamp: stamp}.Message())
		}
		return nil
	})
}

// alterUser makes the change that fill describes, once the caller is known to be allowed to.
func (b *Broker) alterUser(ctx context.Context, verb, name string, fill func(*clusterv1.AlterUser) error) (err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return err
	}
	defer b.audit(ctx, fmt.Sprintf("%s user %.300q", verb, name), auth.Cluster(), false, &err)
	change := &clusterv1.AlterUser{Name: name}
	if err := cmp.Or(metadata.CheckUserName(name), fill(change)); err != nil {
		return err
	}
	// A change to the caller's own user ends its session, and with it ctx, perhaps before the controller has answered.
	_, err = b.change(context.WithoutCancel(ctx), &clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_AlterUser{AlterUser: change}})
	return err
}

// stamped returns a user's whole set of credentials, as those of one new change.
func stamped(credentials []credential.Credential) ([]*clusterv1.CredentialRecord, error) {
	if n := len(credentials); n == 0 || n > len(credential.Mechanisms()) {
		return nil, errcode.New(errcode.UnacceptableCredential, "the request has %d credentials; give one for each mechanism that the user is to have", n)
	}
	var messages []*clusterv1.CredentialRecord
	stamp := id.NewStamp()
	for _, c := range credentials {
		if err := c.Check(); err != nil {
			return nil, err
		}
		messages = append(messages, metadata.Credential{Credential: c, Stamp: stamp}.Message())
	}
	return messages, nil
}
