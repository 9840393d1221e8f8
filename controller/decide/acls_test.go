package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func readRules(prefix string, n int) (rules []acl.Rule) {
	for i := range n {
		rules = append(rules, acl.Rule{
			Permission: acl.Allow, Principal: "User:a", Host: "*", Operation: acl.Read,
			Pattern: acl.Resource{Type: acl.Topic, Name: fmt.Sprint(prefix, i)}.Literal(),
		})
	}
	return rules
}

func ruleList(rules ...acl.Rule) *clusterv1.ACLList {
	return &clusterv1.ACLList{Acls: metadata.ACLRecords(rules)}
}

func draftWithACLs(rules []acl.Rule) *Draft {
	edit := metadata.Empty().Edit()
	edit.AddACLs(rules)
	return New(edit.Image, nil)
}

func TestACLChangesTellWhatTheyChanged(t *testing.T) {
	r := readRules("t", 3)
	d := draftWithACLs(r[:1])
	expect := func(lists []*clusterv1.ACLList, err error) func(...[]acl.Rule) {
		return func(want ...[]acl.Rule) {
			t.Helper()
			if err != nil || !slices.EqualFunc(lists, want, func(l *clusterv1.ACLList, want []acl.Rule) bool {
				got, _ := metadata.ACLsOf(l.GetAcls())
				return slices.Equal(got, want)
			}) {
				t.Errorf("got %v, %v; want %v", lists, err, want)
			}
		}
	}
	expect(d.CreateACLs(ruleList(r[0])))(nil)
	if d.Entry() != nil {
		t.Error("a repeat made an entry")
	}
	expect(d.CreateACLs(ruleList(r[0], r[1], r[1], r[2])))(r[1:])
	expect(d.DeleteACLs(ruleList(r[1], acl.Rule{Principal: "User:b"}, acl.Rule{Principal: "User:a"})))(r[1:2], nil, r)
	if n := d.Image().ACLs().Len(); n != 0 {
		t.Errorf("%d rules are left", n)
	}
}

func TestARefusedACLChangeChangesNothing(t *testing.T) {
	full, long := readRules("t", metadata.MaxACLs), strings.Repeat("x", 1000)
	fullDraft, wrapped := draftWithACLs(full), ruleList(readRules("u", 2)...)
	wrapped.GetAcls()[1].Permission += 256
	for _, c := range []struct {
		want   string
		draft  *Draft
		change func(*Draft, *clusterv1.ACLList) ([]*clusterv1.ACLList, error)
		list   *clusterv1.ACLList
	}{
		{"no permission", draftWithACLs(nil), (*Draft).CreateACLs, wrapped},
		{"the limit is 10000", draftWithACLs(nil), (*Draft).CreateACLs, ruleList(full[:acl.MaxPerRequest+1]...)},
		{"200001 ACLs", fullDraft, (*Draft).CreateACLs, ruleList(readRules("u", 1)...)},
		{"17000 ACLs", draftWithACLs(readRules(long, 16_000)), (*Draft).CreateACLs, ruleList(readRules(long+"y", 1000)...)},
		{"select more than", fullDraft, (*Draft).DeleteACLs, ruleList(full[0], acl.Rule{})},
		{"too broad", fullDraft, (*Draft).DeleteACLs, ruleList(slices.Repeat([]acl.Rule{{Permission: acl.Deny}}, 11)...)},
	} {
		if _, err := c.change(c.draft, c.list); !strings.Contains(errcode.Message(err), c.want) || c.draft.Entry() != nil {
			t.Errorf("got %v, want %s and no entry", err, c.want)
		}
	}
}
