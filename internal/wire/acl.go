package wire

import (
	"math"

	"github.com/sluicemq/sluice/acl"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Narrow converts an enum's number. One that does not fit becomes one that means nothing, never another's.
func Narrow[To ~int8, From ~int32](n From) To { return To(min(max(n, math.MinInt8), math.MaxInt8)) }

// ACL returns the message of a filter, or of the rule whose filter it is.
func ACL(f acl.Filter) *sluicev1.ACL {
	return &sluicev1.ACL{
		Permission: sluicev1.ACLPermission(f.Permission), Principal: f.Principal, Host: f.Host, Operation: sluicev1.ACLOperation(f.Operation),
		ResourceType: sluicev1.ACLResourceType(f.ResourceType), Name: f.Name, PatternType: sluicev1.ACLPatternType(f.PatternType),
	}
}

// ACLFilterOf reads what [ACL] made.
func ACLFilterOf(m *sluicev1.ACL) acl.Filter {
	return acl.Filter{
		Permission: Narrow[acl.Permission](m.GetPermission()), Principal: m.GetPrincipal(), Host: m.GetHost(),
		Operation: Narrow[acl.Operation](m.GetOperation()), ResourceType: Narrow[acl.ResourceType](m.GetResourceType()),
		Name: m.GetName(), PatternType: Narrow[acl.PatternType](m.GetPatternType()),
	}
}

// ACLs returns the messages of some rules.
func ACLs(rules []acl.Rule) (messages []*sluicev1.ACL) {
	for _, r := range rules {
		messages = append(messages, ACL(r.Filter()))
	}
	return messages
}

// ACLsOf reads what [ACLs] made, and checks nothing.
func ACLsOf(messages []*sluicev1.ACL) (rules []acl.Rule) {
	for _, m := range messages {
		rules = append(rules, ACLFilterOf(m).Rule())
	}
	return rules
}
