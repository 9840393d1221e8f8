package metadata

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"sort"
	"strings"

	"github.com/sluicemq/sluice/acl"
)

// Limits on all the ACLs of a cluster.
const (
	MaxACLs = 200_000
	// MaxACLText bounds the bytes of their names and principals, so that a snapshot has room for them.
	MaxACLText = 16 << 20
)

// ACLs is a set of rules. It never changes.
type ACLs struct {
	all         ruleList
	byPrincipal map[string]ruleList
	text        int
}

var noACLs = &ACLs{}

// ruleList is in the order of compareRules, so the rules of one pattern are together, and a prefix comes before
// every name that begins with it.
type ruleList []*storedRule

type storedRule struct {
	acl.Rule
	host netip.Addr // zero for every host
}

func store(r acl.Rule) *storedRule {
	stored := &storedRule{Rule: r}
	if r.Host != acl.Wildcard {
		stored.host, _ = netip.ParseAddr(r.Host) // the rule is normalized
	}
	return stored
}

func comparePatterns(a, b *acl.Pattern) int {
	if order := cmp.Or(cmp.Compare(a.ResourceType, b.ResourceType), cmp.Compare(a.PatternType, b.PatternType)); order != 0 {
		return order
	}
	return strings.Compare(a.Name, b.Name)
}

func compareRules(a, b *storedRule) int {
	if a == b {
		return 0
	}
	if order := comparePatterns(&a.Pattern, &b.Pattern); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.Principal, b.Principal), a.host.Compare(b.host),
		cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Operation, b.Operation))
}

// ACLs returns the cluster's rules.
func (im *Image) ACLs() *ACLs { return cmp.Or(im.acls, noACLs) }

// Len is the number of rules.
func (s *ACLs) Len() int { return len(s.all) }

// TextSize is what the rules take of [MaxACLText].
func (s *ACLs) TextSize() int { return s.text }

// Has reports whether a normalized rule is in the set.
func (s *ACLs) Has(r acl.Rule) bool {
	_, found := slices.BinarySearchFunc(s.byPrincipal[r.Principal], store(r), compareRules)
	return found
}

// Select yields the rules that a normalized filter selects, in order of resource type, pattern type, name and principal.
func (s *ACLs) Select(f acl.Filter) iter.Seq[acl.Rule] {
	return func(yield func(acl.Rule) bool) {
		for _, r := range s.candidates(f) {
			if f.Matches(r.Rule) && !yield(r.Rule) {
				return
			}
		}
	}
}

// Candidates is the number of rules that [ACLs.Select] compares with the filter.
func (s *ACLs) Candidates(f acl.Filter) int { return len(s.candidates(f)) }

func (s *ACLs) candidates(f acl.Filter) ruleList {
	rules := s.all
	if f.Principal != "" {
		rules = s.byPrincipal[f.Principal]
	}
	if f.ResourceType != 0 && f.Name != "" && (f.PatternType == acl.Literal || f.PatternType == acl.Prefixed) {
		rules = rules.of(acl.Pattern{ResourceType: f.ResourceType, Name: f.Name, PatternType: f.PatternType})
	}
	return rules
}

// Guards reports whether any rule, for any principal, covers the resource.
func (s *ACLs) Guards(r acl.Resource) (guarded bool) {
	s.all.covering(r, func(ruleList) { guarded = true })
	return guarded
}

// Visit calls visit for each rule that covers the resource and applies to the principal at that host. If the host is
// not known, every denial applies, whichever host it names. It allocates nothing.
func (s *ACLs) Visit(principal string, host netip.Addr, r acl.Resource, visit func(*acl.Rule)) {
	host = host.Unmap().WithZone("")
	for _, who := range [...]string{principal, acl.Everyone} {
		s.byPrincipal[who].covering(r, func(rules ruleList) {
			for ; len(rules) > 0 && !rules[0].host.IsValid(); rules = rules[1:] {
				visit(&rules[0].Rule)
			}
			if !host.IsValid() {
				for _, rule := range rules {
					if rule.Permission == acl.Deny {
						visit(&rule.Rule)
					}
				}
				return
			}
			at := sort.Search(len(rules), func(i int) bool { return !rules[i].host.Less(host) })
			for ; at < len(rules) && rules[at].host == host; at++ {
				visit(&rules[at].Rule)
			}
		})
	}
}

// covering calls visit with the rules of each pattern that covers the resource.
func (l ruleList) covering(r acl.Resource, visit func(ruleList)) {
	if len(l) == 0 {
		return
	}
	for _, name := range [...]string{r.Name, acl.Wildcard} {
		if rules := l.of(acl.Resource{Type: r.Type, Name: name}.Literal()); len(rules) > 0 {
			visit(rules)
		}
	}
	// Every prefix of the name sorts at or before it. If the nearest pattern there is not one of them, it shows how
	// long the next can be. Stopping at it would miss the shorter ones: "fa" lies between "f" and "foo".
	want := acl.Pattern{ResourceType: r.Type, Name: r.Name, PatternType: acl.Prefixed}
	for l = l.through(want); len(l) > 0; l = l.through(want) {
		nearest := l[len(l)-1].Pattern
		if nearest.ResourceType != r.Type || nearest.PatternType != acl.Prefixed {
			return
		}
		shared := sharedLength(nearest.Name, want.Name)
		if shared == len(nearest.Name) {
			rules := l.from(nearest)
			visit(rules)
			l = l[:len(l)-len(rules)]
		}
		want.Name = want.Name[:shared]
	}
}

func sharedLength(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// from returns the rules whose pattern is p or sorts after it.
func (l ruleList) from(p acl.Pattern) ruleList {
	return l[sort.Search(len(l), func(i int) bool { return comparePatterns(&l[i].Pattern, &p) >= 0 }):]
}

// through returns the rules whose pattern is p or sorts before it.
func (l ruleList) through(p acl.Pattern) ruleList {
	return l[:sort.Search(len(l), func(i int) bool { return comparePatterns(&l[i].Pattern, &p) > 0 })]
}

func (l ruleList) of(p acl.Pattern) ruleList {
	if l = l.from(p); len(l) == 0 || l[0].Pattern != p {
		return nil
	}
	return l.through(p)
}

// AddACLs adds normalized rules. Those that exist stay as they are.
func (e *Edit) AddACLs(rules []acl.Rule) { e.changeACLs(rules, ruleList.with) }

// RemoveACLs removes those of the normalized rules that exist.
func (e *Edit) RemoveACLs(rules []acl.Rule) { e.changeACLs(rules, ruleList.without) }

func (e *Edit) changeACLs(rules []acl.Rule, change func(l, by ruleList) ruleList) {
	if len(rules) == 0 {
		return
	}
	sorted := make(ruleList, len(rules))
	for i, r := range rules {
		sorted[i] = store(r)
	}
	slices.SortFunc(sorted, compareRules)
	sorted = slices.CompactFunc(sorted, func(a, b *storedRule) bool { return a.Rule == b.Rule })
	touched := map[string]ruleList{}
	for _, r := range sorted {
		touched[r.Principal] = append(touched[r.Principal], r)
	}
	was := e.ACLs()
	next := &ACLs{all: change(was.all, sorted), byPrincipal: make(map[string]ruleList, len(was.byPrincipal))}
	maps.Copy(next.byPrincipal, was.byPrincipal)
	for principal, by := range touched {
		if next.byPrincipal[principal] = change(was.byPrincipal[principal], by); len(next.byPrincipal[principal]) == 0 {
			delete(next.byPrincipal, principal)
		}
	}
	for _, r := range next.all {
		next.text += len(r.Name) + len(r.Principal)
	}
	e.acls = next
}

func (l ruleList) with(added ruleList) ruleList {
	merged := make(ruleList, 0, len(l)+len(added))
	for _, r := range added {
		at, found := slices.BinarySearchFunc(l, r, compareRules)
		merged, l = append(merged, l[:at]...), l[at:]
		if !found {
			merged = append(merged, r)
		}
	}
	return append(merged, l...)
}

func (l ruleList) without(removed ruleList) (kept ruleList) {
	for _, r := range l {
		for len(removed) > 0 && compareRules(removed[0], r) < 0 {
			removed = removed[1:]
		}
		if len(removed) == 0 || compareRules(removed[0], r) != 0 {
			kept = append(kept, r)
		}
	}
	return kept
}
