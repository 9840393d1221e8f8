package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// EnforcesACLs reports whether the broker refuses what no rule allows. Rules can be managed either way.
func (b *Broker) EnforcesACLs() bool { return b.guard.Enabled() }

// CreateACLs adds rules, all or none, and returns those that did not exist.
func (b *Broker) CreateACLs(ctx context.Context, rules []acl.Rule, validateOnly bool) ([]acl.Rule, error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return nil, err
	}
	rules, err := normalized(rules)
	if err != nil || len(rules) == 0 {
		return nil, err
	}
	lists, err := b.changeACLs(ctx, 1, &clusterv1.ChangeRequest{ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_CreateAcls{
		CreateAcls: &clusterv1.ACLList{Acls: metadata.ACLRecords(rules)},
	}})
	// Not only the new ones: after a change of controller, the answer may be to a second try.
	for _, r := range rules {
		b.audit(ctx, "create ACL: "+r.String(), auth.Cluster(), validateOnly, &err)
	}
	if err != nil {
		return nil, err
	}
	return lists[0], nil
}

// DeleteACLs removes what the filters select, all or none, and returns the rules of each filter.
func (b *Broker) DeleteACLs(ctx context.Context, filters []acl.Filter, validateOnly bool) ([][]acl.Rule, error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return nil, err
	}
	filters, err := normalized(filters)
	if err != nil || len(filters) == 0 {
		return nil, err
	}
	request := &clusterv1.ACLList{}
	for _, f := range filters {
		request.Acls = append(request.Acls, metadata.ACLRecord(f))
	}
	lists, err := b.changeACLs(ctx, len(filters), &clusterv1.ChangeRequest{
		ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_DeleteAcls{DeleteAcls: request},
	})
	for i, f := range filters {
		if err != nil || len(lists[i]) == 0 {
			b.audit(ctx, "delete ACLs that match: "+f.String(), auth.Cluster(), validateOnly, &err)
			continue
		}
		for _, r := range lists[i] {
			b.audit(ctx, "delete ACL: "+r.String(), auth.Cluster(), validateOnly, &err)
		}
	}
	return lists, err
}

func normalized[T interface{ Normalize() (T, error) }](given []T) ([]T, error) {
	err := metadata.CheckACLCount(len(given))
	normal := slices.Clone(given)
	for i := 0; err == nil && i < len(normal); i++ {
		normal[i], err = normal[i].Normalize()
	}
	return normal, err
}

// changeACLs returns the lists of rules in the controller's answer, of which there must be count.
func (b *Broker) changeACLs(ctx context.Context, count int, request *clusterv1.ChangeRequest) ([][]acl.Rule, error) {
	resp, err := b.change(ctx, request)
	if err != nil {
		return nil, err
	}
	if len(resp.GetAcls()) != count {
		return nil, errcode.New(errcode.UnknownServerError, "the controller answered with %d lists of ACLs, not %d", len(resp.GetAcls()), count)
	}
	lists := make([][]acl.Rule, count)
	for i, list := range resp.GetAcls() {
		if lists[i], err = metadata.ACLsOf(list.GetAcls()); err != nil {
			return nil, err
		}
	}
	return lists, nil
}

// ACLs returns the rules that a filter selects, in order of resource type, pattern type, name and principal.
func (b *Broker) ACLs(ctx context.Context, filter acl.Filter) ([]acl.Rule, error) {
	if err := b.require(ctx, auth.Describe, auth.Cluster()); err != nil {
		return nil, err
	}
	filter, err := filter.Normalize()
	if err != nil {
		return nil, err
	}
	return slices.Collect(b.image().ACLs().Select(filter)), nil
}

// CheckACL says whether the rules let somebody else do something.
func (b *Broker) CheckACL(ctx context.Context, who *auth.Caller, op auth.Operation, resource auth.Resource) (acl.Decision, error) {
	if err := b.require(ctx, auth.Describe, auth.Cluster()); err != nil {
		return acl.Decision{}, err
	}
	_, err := acl.Rule{Permission: acl.Allow, Principal: string(who.Principal), Host: acl.Wildcard, Operation: op, Pattern: resource.Literal()}.Normalize()
	if err := cmp.Or(err, resource.Type.CheckOperation(op)); err != nil {
		return acl.Decision{}, err
	}
	return b.guard.Explain(who, op, resource), nil
}
