package client

import (
	"context"
	"net/netip"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// ACLOptions changes what [Admin.CreateACLs] and [Admin.DeleteACLs] do.
type ACLOptions struct {
	// ValidateOnly tells what would change, and changes nothing.
	ValidateOnly bool
}

// CreateACLs adds rules, all or none, and returns those that did not exist. Other brokers than the one that answers
// follow within moments.
func (a *Admin) CreateACLs(ctx context.Context, rules []acl.Rule, options ACLOptions) ([]acl.Rule, error) {
	for _, r := range rules {
		if _, err := r.Normalize(); err != nil {
			return nil, err
		}
	}
	answer, err := tellCluster(ctx, a, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.CreateACLsResponse, error) {
		return conn.ACLs.CreateACLs(ctx, &sluicev1.CreateACLsRequest{Rules: wire.ACLs(rules), DryRun: options.ValidateOnly})
	})
	return wire.ACLsOf(answer.GetCreated()), err
}

// DeleteACLs removes the rules that any of the filters selects, all or none, and returns them. It refuses the zero
// filter, which would select every rule.
func (a *Admin) DeleteACLs(ctx context.Context, filters []acl.Filter, options ACLOptions) ([]acl.Rule, error) {
	request := &sluicev1.DeleteACLsRequest{DryRun: options.ValidateOnly}
	for _, f := range filters {
		if f == (acl.Filter{}) {
			return nil, errcode.New(errcode.InvalidRequest, "an empty filter would delete every ACL; if that is meant, give one filter for acl.Allow and one for acl.Deny")
		} else if _, err := f.Normalize(); err != nil {
			return nil, err
		}
		request.Filters = append(request.Filters, wire.ACL(f))
	}
	answer, err := tellCluster(ctx, a, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DeleteACLsResponse, error) {
		return conn.ACLs.DeleteACLs(ctx, request)
	})
	return wire.ACLsOf(answer.GetDeleted()), err
}

// ACLList is some of a cluster's rules.
type ACLList struct {
	// Rules is in order of resource type, pattern type, name and principal.
	Rules []acl.Rule
	// Enforced is the authorizer.enable of the broker that answered.
	Enforced bool
}

// ListACLs returns the rules that a filter selects.
func (a *Admin) ListACLs(ctx context.Context, filter acl.Filter) (ACLList, error) {
	if _, err := filter.Normalize(); err != nil {
		return ACLList{}, err
	}
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListACLsResponse, error) {
		return conn.ACLs.ListACLs(ctx, &sluicev1.ListACLsRequest{Filter: wire.ACL(filter)})
	})
	return ACLList{wire.ACLsOf(answer.GetRules()), answer.GetEnforced()}, err
}

// ACLQuestion is something that a principal might try.
type ACLQuestion struct {
	Principal string
	// Host is where it connects from. The zero value is this client's address.
	Host      netip.Addr
	Operation acl.Operation
	Resource  acl.Resource
}

// ACLAnswer is what the rules, and the settings of the broker that answered, say to an [ACLQuestion].
type ACLAnswer struct {
	acl.Decision
	// Host is the address that was checked.
	Host netip.Addr
	// Enforced is false while the broker allows everything, whatever the decision.
	Enforced bool
}

// CheckACL says whether a principal may do something, and why. It changes nothing.
func (a *Admin) CheckACL(ctx context.Context, q ACLQuestion) (ACLAnswer, error) {
	request := &sluicev1.CheckACLRequest{
		Principal: q.Principal, Operation: sluicev1.ACLOperation(q.Operation), ResourceType: sluicev1.ACLResourceType(q.Resource.Type), Name: q.Resource.Name,
	}
	if q.Host.IsValid() {
		request.Host = q.Host.String()
	}
	if _, err := (acl.Filter{Principal: q.Principal, Name: q.Resource.Name}).Normalize(); err != nil {
		return ACLAnswer{}, err
	}
	m, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.CheckACLResponse, error) {
		return conn.ACLs.CheckACL(ctx, request)
	})
	answer := ACLAnswer{Decision: acl.Decision{Allowed: m.GetAllowed(), Reason: acl.Reason(m.GetReason())}, Enforced: m.GetEnforced()}
	answer.Host, _ = netip.ParseAddr(m.GetHost()) // zero if the broker does not know it
	if m.GetRule() != nil {
		answer.Rule = new(wire.ACLFilterOf(m.GetRule()).Rule())
	}
	return answer, err
}
