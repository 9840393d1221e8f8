package kafkaapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/metadata"
)

func (c *conn) describeUserSCRAMCredentials(req *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	users, refusal := c.broker.Users(c.ctx)
	resp.ErrorCode, resp.ErrorMessage = outcome(refusal)
	answer := func(user broker.User, err error) {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user.Name}
		result.ErrorCode, result.ErrorMessage = outcome(err)
		for _, info := range user.Credentials {
			result.CredentialInfos = append(result.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
				Mechanism: int8(info.Mechanism), Iterations: int32(info.Iterations),
			})
		}
		resp.Results = append(resp.Results, result)
	}
	if len(req.Users) == 0 {
		for _, user := range users {
			answer(user, nil)
		}
	}
	for wanted, repeated := range distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		i, found := slices.BinarySearchFunc(users, wanted.Name, func(u broker.User, name string) int { return cmp.Compare(u.Name, name) })
		switch unknown := (broker.User{Name: wanted.Name}); {
		case refusal != nil:
			answer(unknown, refusal)
		case repeated:
			answer(unknown, errcode.New(errcode.DuplicateResource, "the request names the user more than once"))
		case !found:
			answer(unknown, metadata.NoUser(wanted.Name))
		default:
			answer(users[i], nil)
		}
	}
	return resp
}

// userChange is all that one request asks for one user.
type userChange struct {
	name   string
	set    []broker.SaltedPassword
	remove []credential.Mechanism
}

func (c *conn) alterUserSCRAMCredentials(req *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	var changes []*userChange
	byName := map[string]*userChange{}
	of := func(name string) *userChange {
		if byName[name] == nil {
			byName[name] = &userChange{name: name}
			changes = append(changes, byName[name])
		}
		return byName[name]
	}
	for _, d := range req.Deletions {
		u := of(d.Name)
		u.remove = append(u.remove, credential.Mechanism(d.Mechanism))
	}
	for _, s := range req.Upsertions {
		u, info := of(s.Name), broker.CredentialInfo{Mechanism: credential.Mechanism(s.Mechanism), Iterations: int(s.Iterations)}
		u.set = append(u.set, broker.SaltedPassword{CredentialInfo: info, Salt: s.Salt, Salted: s.SaltedPassword})
	}
	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for _, done := range applyEach(c.ctx, defaultTimeout, changes, itself, func(ctx context.Context, u *userChange) (*metadata.Topic, error) {
		return nil, c.broker.AlterCredentials(ctx, u.name, u.set, u.remove)
	}) {
		result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: done.item.name}
		result.ErrorCode, result.ErrorMessage = outcome(done.err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}
