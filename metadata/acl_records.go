package metadata

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/errcode"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// ACLRecord returns the message of a filter, or of the rule whose filter it is.
func ACLRecord(f acl.Filter) *clusterv1.ACLRecord {
	return &clusterv1.ACLRecord{
		Permission: int32(f.Permission), Principal: f.Principal, Host: f.Host, Operation: int32(f.Operation),
		ResourceType: int32(f.ResourceType), Name: f.Name, PatternType: int32(f.PatternType),
	}
}

// ACLFilterOf reads what [ACLRecord] made.
func ACLFilterOf(r *clusterv1.ACLRecord) acl.Filter {
	return acl.Filter{
		Permission: narrow[acl.Permission](r.GetPermission()), Principal: r.GetPrincipal(), Host: r.GetHost(),
		Operation: narrow[acl.Operation](r.GetOperation()), ResourceType: narrow[acl.ResourceType](r.GetResourceType()),
		Name: r.GetName(), PatternType: narrow[acl.PatternType](r.GetPatternType()),
	}
}

// ACLRecords returns the messages of some rules.
func ACLRecords(rules []acl.Rule) (records []*clusterv1.ACLRecord) {
	for _, r := range rules {
		records = append(records, ACLRecord(r.Filter()))
	}
	return records
}

// ACLsOf reads and normalizes what [ACLRecords] made.
func ACLsOf(records []*clusterv1.ACLRecord) (rules []acl.Rule, _ error) {
	for _, record := range records {
		rule, err := ACLFilterOf(record).Rule().Normalize()
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// CheckACLCount refuses a request with too many rules or filters.
func CheckACLCount(n int) error {
	if n > acl.MaxPerRequest {
		return errcode.New(errcode.PolicyViolation, "the request has %d rules or filters, and the limit is %d; send them in parts", n, acl.MaxPerRequest)
	}
	return nil
}

// SameACLs reports, at no cost, that two images have the same rules. It may be false although they do.
func (im *Image) SameACLs(other *Image) bool { return im.ACLs() == other.ACLs() }

func appendACLs(records []*clusterv1.Record, from, to *Image) []*clusterv1.Record {
	if from.SameACLs(to) {
		return records
	}
	was, is := from.ACLs().all, to.ACLs().all
	r := &clusterv1.ACLsRecord{Removed: was.without(is).records(), Added: is.without(was).records()}
	if len(r.GetRemoved())+len(r.GetAdded()) == 0 {
		return records
	}
	return append(records, &clusterv1.Record{Kind: &clusterv1.Record_Acls{Acls: r}})
}

func (l ruleList) records() (records []*clusterv1.ACLRecord) {
	records = slices.Grow(records, len(l))
	for _, r := range l {
		records = append(records, ACLRecord(r.Filter()))
	}
	return records
}

func (e *Edit) replayACLs(r *clusterv1.ACLsRecord) error {
	removed, err := ACLsOf(r.GetRemoved())
	if err != nil {
		return err
	}
	added, err := ACLsOf(r.GetAdded())
	if err != nil {
		return err
	}
	e.RemoveACLs(removed)
	e.AddACLs(added)
	return nil
}

// narrow turns a number that does not fit into one that means nothing, never into another's.
func narrow[To ~int8](n int32) To { return To(min(max(n, math.MinInt8), math.MaxInt8)) }
