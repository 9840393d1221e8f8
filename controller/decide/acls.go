package decide

import (
	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// maxACLComparisons keeps a deletion with many broad filters from holding up an election.
const maxACLComparisons = 10 * metadata.MaxACLs

// CreateACLs adds rules, all or none. It returns one list, of those that did not exist.
func (d *Draft) CreateACLs(request *clusterv1.ACLList) ([]*clusterv1.ACLList, error) {
	if err := metadata.CheckACLCount(len(request.GetAcls())); err != nil {
		return nil, err
	}
	rules, err := metadata.ACLsOf(request.GetAcls())
	if err != nil {
		return nil, err
	}
	have := d.edit.ACLs()
	var added []acl.Rule
	seen, text := map[acl.Rule]bool{}, have.TextSize()
	for _, r := range rules {
		if !seen[r] && !have.Has(r) {
			seen[r], added, text = true, append(added, r), text+len(r.Name)+len(r.Principal)
		}
	}
	if count := have.Len() + len(added); count > metadata.MaxACLs || text > metadata.MaxACLText {
		return nil, errcode.New(errcode.PolicyViolation,
			"the cluster would have %d ACLs with %d bytes of names and principals, and the limits are %d and %d; one rule for a prefix can replace many",
			count, text, metadata.MaxACLs, metadata.MaxACLText)
	}
	if len(added) > 0 {
		d.edit.AddACLs(added)
		d.notef("added ACLs: %d", len(added))
	}
	return []*clusterv1.ACLList{{Acls: metadata.ACLRecords(added)}}, nil
}

// DeleteACLs removes what the filters select, all or none, and returns a list for each filter. A rule that several
// select is in each one's list.
func (d *Draft) DeleteACLs(request *clusterv1.ACLList) ([]*clusterv1.ACLList, error) {
	if err := metadata.CheckACLCount(len(request.GetAcls())); err != nil {
		return nil, err
	}
	have, comparisons := d.edit.ACLs(), 0
	var lists []*clusterv1.ACLList
	var removed []acl.Rule
	for _, message := range request.GetAcls() {
		filter, err := metadata.ACLFilterOf(message).Normalize()
		if err != nil {
			return nil, err
		}
		if comparisons += have.Candidates(filter); comparisons > maxACLComparisons {
			return nil, errcode.New(errcode.PolicyViolation, "the filters are too many and too broad for %d ACLs, and nothing was deleted; send them in parts", have.Len())
		}
		first := len(removed)
		for r := range have.Select(filter) {
			if removed = append(removed, r); len(removed) > acl.MaxPerRequest {
				return nil, errcode.New(errcode.PolicyViolation, "the filters select more than %d ACLs, and nothing was deleted; delete them in parts", acl.MaxPerRequest)
			}
		}
		lists = append(lists, &clusterv1.ACLList{Acls: metadata.ACLRecords(removed[first:])})
	}
	if len(removed) > 0 {
		d.edit.RemoveACLs(removed)
		d.notef("removed ACLs: %d", have.Len()-d.edit.ACLs().Len())
	}
	return lists, nil
}
