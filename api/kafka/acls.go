package kafkaapi

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/errcode"
)

// aclPatternType is literal in version 0, which is from before prefixes.
func aclPatternType(version int16, given kmsg.ACLResourcePatternType) kmsg.ACLResourcePatternType {
	if version == 0 {
		return kmsg.ACLResourcePatternTypeLiteral
	}
	return given
}

// aclFilter is a filter as Kafka states it.
type aclFilter kmsg.DeleteACLsRequestFilter

// translate returns false for a filter that is well-formed and can select nothing: one with an empty text, which in
// Kafka is not "any", or for the resources and operations of delegation tokens and two-phase commits.
func (f aclFilter) translate(version int16) (_ acl.Filter, possible bool, _ error) {
	const unknown, anything, twoPhaseCommit = 0, 1, 15
	f.ResourcePatternType = aclPatternType(version, f.ResourcePatternType)
	if f.ResourceType == unknown || f.ResourcePatternType == unknown || f.Operation == unknown || f.PermissionType == unknown {
		return acl.Filter{}, false, errcode.New(errcode.InvalidRequest, "the filter has an UNKNOWN element; ANY selects every value")
	}
	if f.ResourceType == kmsg.ACLResourceTypeDelegationToken || f.ResourceType == kmsg.ACLResourceTypeUser ||
		f.Operation >= kmsg.ACLOperationCreateTokens && f.Operation <= twoPhaseCommit {
		return acl.Filter{}, false, nil
	}
	possible = true
	number := func(n int8) int8 {
		if n == anything {
			return 0
		}
		return n
	}
	text := func(s *string) string {
		if s == nil {
			return ""
		}
		possible = possible && *s != ""
		return *s
	}
	filter, err := acl.Filter{
		Permission: acl.Permission(number(int8(f.PermissionType))), Principal: text(f.Principal), Host: text(f.Host),
		Operation: acl.Operation(number(int8(f.Operation))), ResourceType: acl.ResourceType(number(int8(f.ResourceType))),
		Name: text(f.ResourceName), PatternType: acl.PatternType(number(int8(f.ResourcePatternType))),
	}.Normalize()
	return filter, possible && err == nil, err
}

func (c *conn) describeACLs(req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	resp := kmsg.NewPtrDescribeACLsResponse()
	filter, possible, malformed := aclFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	}.translate(req.Version)
	rules, err := c.broker.ACLs(c.ctx, filter) // also for a filter that selects nothing, since the caller may be refused
	resp.ErrorCode, resp.ErrorMessage = outcome(cmp.Or(err, malformed))
	if !possible {
		return resp
	}
	for i, r := range rules {
		if i == 0 || r.Pattern != rules[i-1].Pattern {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: kmsg.ACLResourceType(r.ResourceType), ResourceName: r.Name, ResourcePatternType: kmsg.ACLResourcePatternType(r.PatternType),
			})
		}
		resource := &resp.Resources[len(resp.Resources)-1]
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: r.Principal, Host: r.Host, Operation: kmsg.ACLOperation(r.Operation), PermissionType: kmsg.ACLPermissionType(r.Permission),
		})
	}
	return resp
}

// createACLs makes the rules that are well-formed even if others are not, as Kafka does.
func (c *conn) createACLs(req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	resp := kmsg.NewPtrCreateACLsResponse()
	var rules []acl.Rule
	malformed := make([]error, len(req.Creations))
	for i, r := range req.Creations {
		rule := acl.Rule{
			Permission: acl.Permission(r.PermissionType), Principal: r.Principal, Host: r.Host, Operation: acl.Operation(r.Operation),
			Pattern: acl.Pattern{
				ResourceType: acl.ResourceType(r.ResourceType), Name: r.ResourceName,
				PatternType: acl.PatternType(aclPatternType(req.Version, r.ResourcePatternType)),
			},
		}
		if _, malformed[i] = rule.Normalize(); malformed[i] == nil {
			rules = append(rules, rule)
		}
	}
	_, err := c.broker.CreateACLs(c.ctx, rules, false)
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(req.Creations))
	for i := range resp.Results {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = outcome(cmp.Or(err, malformed[i]))
	}
	return resp
}

func (c *conn) deleteACLs(req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	resp := kmsg.NewPtrDeleteACLsResponse()
	var filters []acl.Filter
	var positions []int // of filters, in the request
	malformed := make([]error, len(req.Filters))
	for i, f := range req.Filters {
		filter, possible, err := aclFilter(f).translate(req.Version)
		if malformed[i] = err; possible {
			filters, positions = append(filters, filter), append(positions, i)
		}
	}
	deleted, err := c.broker.DeleteACLs(c.ctx, filters, false)
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
	for i := range resp.Results {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = outcome(cmp.Or(err, malformed[i]))
	}
	for i, rules := range deleted {
		result := &resp.Results[positions[i]]
		for _, r := range rules {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: kmsg.ACLResourceType(r.ResourceType), ResourceName: r.Name, ResourcePatternType: kmsg.ACLResourcePatternType(r.PatternType),
				Principal: r.Principal, Host: r.Host, Operation: kmsg.ACLOperation(r.Operation), PermissionType: kmsg.ACLPermissionType(r.Permission),
			})
		}
	}
	return resp
}
