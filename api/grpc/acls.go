package grpcapi

import (
	"context"
	"net/netip"
	"slices"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

type aclService struct {
	sluicev1.UnimplementedACLServiceServer
	broker *broker.Broker
}

func (s *aclService) CreateACLs(ctx context.Context, request *sluicev1.CreateACLsRequest) (*sluicev1.CreateACLsResponse, error) {
	created, err := s.broker.CreateACLs(ctx, wire.ACLsOf(request.GetRules()), request.GetDryRun())
	if err != nil {
		return nil, err
	}
	return &sluicev1.CreateACLsResponse{Created: wire.ACLs(created), Version: uint64(s.broker.Version())}, nil
}

func (s *aclService) ListACLs(ctx context.Context, request *sluicev1.ListACLsRequest) (*sluicev1.ListACLsResponse, error) {
	rules, err := s.broker.ACLs(ctx, wire.ACLFilterOf(request.GetFilter()))
	if err != nil {
		return nil, err
	}
	return &sluicev1.ListACLsResponse{Rules: wire.ACLs(rules), Enforced: s.broker.EnforcesACLs()}, nil
}

func (s *aclService) DeleteACLs(ctx context.Context, request *sluicev1.DeleteACLsRequest) (*sluicev1.DeleteACLsResponse, error) {
	var filters []acl.Filter
	for _, message := range request.GetFilters() {
		filters = append(filters, wire.ACLFilterOf(message))
	}
	lists, err := s.broker.DeleteACLs(ctx, filters, request.GetDryRun())
	if err != nil {
		return nil, err
	}
	var deleted []acl.Rule
	seen := map[acl.Rule]bool{}
	for _, r := range slices.Concat(lists...) {
		if !seen[r] {
			seen[r], deleted = true, append(deleted, r)
		}
	}
	return &sluicev1.DeleteACLsResponse{Deleted: wire.ACLs(deleted), Version: uint64(s.broker.Version())}, nil
}

func (s *aclService) CheckACL(ctx context.Context, request *sluicev1.CheckACLRequest) (*sluicev1.CheckACLResponse, error) {
	who := &auth.Caller{Principal: auth.Principal(request.GetPrincipal())}
	if text := request.GetHost(); text != "" {
		var err error
		if who.Host, err = netip.ParseAddr(text); err != nil {
			return nil, errcode.New(errcode.InvalidRequest, "the host %.100q is not an IP address", text)
		}
	} else if caller := auth.CallerOf(ctx); caller != nil {
		who.Host = caller.Host
	}
	resource := auth.Resource{Type: wire.Narrow[acl.ResourceType](request.GetResourceType()), Name: request.GetName()}
	d, err := s.broker.CheckACL(ctx, who, wire.Narrow[acl.Operation](request.GetOperation()), resource)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.CheckACLResponse{Allowed: d.Allowed, Reason: string(d.Reason), Host: who.Host.String(), Enforced: s.broker.EnforcesACLs()}
	if d.Rule != nil {
		response.Rule = wire.ACL(d.Rule.Filter())
	}
	return response, nil
}
