package auth

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// A guarded is a guard with an image that changes through entries, as a broker's does.
type guarded struct {
	*Guard
	tb      testing.TB
	current *metadata.Image
}

func newGuarded(tb testing.TB, policy Policy, rules ...acl.Rule) *guarded {
	g := &guarded{tb: tb, current: metadata.Empty()}
	g.Guard = NewGuard(policy, func() *metadata.Image { return g.current }, nil)
	g.change(rules, nil)
	return g
}

func (g *guarded) change(add, remove []acl.Rule) {
	edit := g.current.Edit()
	edit.RemoveACLs(remove)
	edit.AddACLs(add)
	if entry := edit.Entry(); entry != nil {
		var err error
		if g.current, err = g.current.Apply(g.current.Version()+1, entry); err != nil {
			g.tb.Fatal(err)
		}
	}
}

// topicRule is for a prefix if the name ends in "...".
func topicRule(p acl.Permission, user string, op Operation, name string) acl.Rule {
	r := acl.Rule{Permission: p, Principal: "User:" + user, Host: "*", Operation: op, Pattern: Topic(name).Literal()}
	if prefix, ok := strings.CutSuffix(name, "..."); ok {
		r.Name, r.PatternType = prefix, acl.Prefixed
	}
	return r
}

func callerNamed(user string) *Caller {
	return &Caller{Principal: User(user), Host: netip.MustParseAddr("10.0.0.1")}
}

func naivelyAllows(rules []acl.Rule, unguarded bool, c *Caller, op Operation, r Resource) bool {
	allowed, covered := false, false
	for _, rule := range rules {
		prefixed := rule.PatternType == acl.Prefixed
		if rule.ResourceType != r.Type || prefixed && !strings.HasPrefix(r.Name, rule.Name) || !prefixed && rule.Name != "*" && rule.Name != r.Name {
			continue
		}
		covered = true
		if rule.Principal != "User:*" && rule.Principal != string(c.Principal) || rule.Host != "*" && rule.Host != c.Host.Unmap().String() {
			continue
		}
		named := rule.Operation == op || rule.Operation == acl.All
		implied := op == Describe && slices.Contains([]Operation{Read, Write, Delete, Alter}, rule.Operation) || op == DescribeConfigs && rule.Operation == AlterConfigs
		if rule.Permission == acl.Deny && named {
			return false
		}
		allowed = allowed || rule.Permission == acl.Allow && (named || implied)
	}
	return allowed || unguarded && !covered
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func namesUpTo(length int, letters string) []string {
	names := []string{""}
	for i := 0; len(names[i]) < length; i++ {
		for _, letter := range letters {
			names = append(names, names[i]+string(letter))
		}
	}
	return names
}

func TestTheGuardAgreesWithANaiveMatcher(t *testing.T) {
	// No rule has a z, so these names have one of every fate.
	ruleNames, names := namesUpTo(3, "ab*")[1:], namesUpTo(4, "ab*z")
	ops := slices.Collect(acl.Topic.Operations().Each())
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 0))
		policy := Policy{Enabled: true, AllowUnguarded: seed%3 == 0}
		g := newGuarded(t, policy)
		var rules []acl.Rule
		for range 5 {
			var add, remove []acl.Rule
			for range r.IntN(25) {
				add = append(add, acl.Rule{
					Permission: oneOf(r, acl.Allow, acl.Allow, acl.Deny), Principal: oneOf(r, "User:a", "User:a", "User:ab", "User:*"),
					Host: oneOf(r, "*", "*", "10.0.0.1", "10.0.0.2", "::1"), Operation: oneOf(r, acl.All, Write, oneOf(r, ops...)),
					Pattern: acl.Pattern{
						ResourceType: oneOf(r, acl.Topic, acl.Topic, acl.Group), Name: oneOf(r, ruleNames[:oneOf(r, 12, 39)]...), PatternType: oneOf(r, acl.Literal, acl.Prefixed),
					},
				})
			}
			for range len(rules) / 3 {
				remove = append(remove, oneOf(r, rules...))
			}
			g.change(add, remove)
			rules = append(slices.DeleteFunc(rules, func(rule acl.Rule) bool { return slices.Contains(remove, rule) }), add...)
			if r.IntN(2) == 0 {
				var err error
				if g.current, err = metadata.Unmarshal(g.current.Marshal()); err != nil {
					t.Fatal(err)
				}
			}
			c := &Caller{Principal: User(oneOf(r, "a", "a", "ab", "c")), Host: netip.MustParseAddr(oneOf(r, "10.0.0.1", "::ffff:10.0.0.2", "::1"))}
			op, kind, some := oneOf(r, Write, Describe, oneOf(r, ops...)), oneOf(r, acl.Topic, acl.Topic, acl.Group), false
			for _, name := range names {
				resource := Resource{Type: kind, Name: name}
				want := naivelyAllows(rules, policy.AllowUnguarded, c, op, resource)
				if some = some || want; g.Allows(c, op, resource) != want {
					t.Fatalf("seed %d: %v may %s %s: want %v, under %v", seed, c, op, resource, want, rules)
				}
			}
			if g.AllowsAny(c, op, kind) != some {
				t.Fatalf("seed %d: %v may %s any %s: want %v, under %v", seed, c, op, kind, some, rules)
			}
		}
	}
}

func TestAPrefixCountsBehindOthersThatSortNearer(t *testing.T) {
	g := newGuarded(t, Policy{Enabled: true},
		topicRule(acl.Allow, "a", Read, "foobar"), topicRule(acl.Deny, "a", Read, "f..."),
		topicRule(acl.Allow, "a", Read, "fa..."), topicRule(acl.Allow, "a", Read, "fooa..."), topicRule(acl.Allow, "a", Read, "foo"))
	if d := g.Explain(callerNamed("a"), Read, Topic("foobar")); d.Allowed || d.Rule.Name != "f" {
		t.Errorf("got %+v", d)
	}
}

func TestWhatIsDecidedBesideTheRules(t *testing.T) {
	fromOneHost := topicRule(acl.Deny, "*", Write, "orders")
	fromOneHost.Host = "10.9.9.9"
	g := newGuarded(t, Policy{Enabled: true, SuperUsers: []Principal{"User:root"}}, fromOneHost,
		topicRule(acl.Allow, "*", acl.All, "*"), topicRule(acl.Deny, "root", acl.All, "*"), topicRule(acl.Allow, "lag", Read, metadata.OffsetsTopic))
	for name, c := range map[string]struct{ got, want bool }{
		"no caller":                   {g.Allows(nil, Read, Topic("orders")), false},
		"no caller, any topic":        {g.AllowsAny(nil, Write, acl.Topic), false},
		"no caller, off":              {newGuarded(t, Policy{}).Allows(nil, Alter, Cluster()), true},
		"a super user that is denied": {g.Allows(callerNamed("root"), Write, Topic("orders")), true},
		"another host":                {g.Allows(callerNamed("a"), Write, Topic("orders")), true},
		"an unknown host":             {g.Allows(&Caller{Principal: "User:a"}, Write, Topic("orders")), false},
		"an internal topic by *":      {g.Allows(callerNamed("a"), Read, Topic(metadata.OffsetsTopic)), false},
		"an internal topic by name":   {g.Allows(callerNamed("lag"), Read, Topic(metadata.OffsetsTopic)), true},
		"an unguarded internal topic": {newGuarded(t, Policy{Enabled: true, AllowUnguarded: true}).Allows(callerNamed("a"), Read, Topic(metadata.OffsetsTopic)), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: allowed is %v", name, c.got)
		}
	}
	g = newGuarded(t, Policy{Enabled: true}, topicRule(acl.Allow, "a", Read, "orders"))
	if got := g.Operations(callerNamed("a"), Topic("orders")); got != 1<<3|1<<8 {
		t.Errorf("the operations are %b", got)
	}
}

func TestARefusalSaysWhatToDo(t *testing.T) {
	g := newGuarded(t, Policy{Enabled: true}, topicRule(acl.Deny, "a", Read, "secret..."))
	for _, c := range []struct {
		user     string
		resource Resource
		code     errcode.Code
		end      string
	}{
		{"a", Topic("orders"), errcode.TopicAuthorizationFailed, "sluice acl add --principal User:a --operation read --topic orders"},
		{"a", Topic("secrets"), errcode.TopicAuthorizationFailed, "sluice acl check --principal User:a --operation read --topic secrets --host 10.0.0.1"},
		{"CN=a b", Group("$(x); y"), errcode.GroupAuthorizationFailed, "--principal 'User:CN=a b' --operation read --group '$(x); y'"},
		{"a", Cluster(), errcode.ClusterAuthorizationFailed, "--operation read --cluster"},
		// No command is offered that would run something, or allow more than was asked for.
		{"a", TransactionalID("x'\n"), errcode.TransactionalIDAuthorizationFailed, `on transactional-id "x'\n"`},
		{"a", Group("*"), errcode.GroupAuthorizationFailed, `on group "*"`},
	} {
		if err := g.Check(callerNamed(c.user), Read, c.resource); errcode.Of(err) != c.code || !strings.HasSuffix(err.Error(), c.end) {
			t.Errorf("got %v, want %s ending in %s", err, c.code, c.end)
		}
	}
}

func manyRules(n, users int) (rules []acl.Rule) {
	for i := range n {
		rules = append(rules, topicRule(acl.Allow, fmt.Sprint("u", i%users), Write, fmt.Sprint("topic-", i)+strings.Repeat("...", i%2)))
	}
	return rules
}

func TestAllowingAllocatesNothing(t *testing.T) {
	g, c := newGuarded(t, Policy{Enabled: true}, manyRules(1000, 1)...), callerNamed("u0")
	if n := testing.AllocsPerRun(100, func() {
		if err := g.Check(c, Write, Topic("topic-777.x")); err != nil {
			t.Fatal(err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, c := range []struct{ rules, users int }{{0, 0}, {100_000, 10_000}, {100_000, 1}} {
		g, caller := newGuarded(b, Policy{Enabled: c.rules > 0}, manyRules(c.rules, c.users)...), callerNamed("u0")
		b.Run(fmt.Sprintf("rules=%d/users=%d", c.rules, c.users), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := g.Check(caller, Write, Topic("topic-50000")); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestRulesSurviveABackupAndARecovery(t *testing.T) {
	g := newGuarded(t, Policy{Enabled: true}, topicRule(acl.Allow, "a", Read, "o..."), topicRule(acl.Deny, "a", Read, "orders"))
	backup, err := metadata.UnmarshalBackup(metadata.Backup{Image: g.current}.Marshal())
	if err != nil {
		t.Fatal(err)
	}
	if g.current, err = backup.Image.Restore(metadata.Restoration{Recovery: id.NewRecovery(1)}); err != nil {
		t.Fatal(err)
	}
	if c := callerNamed("a"); g.Allows(c, Read, Topic("orders")) || !g.Allows(c, Read, Topic("offers")) {
		t.Errorf("the rules are %v", slices.Collect(g.current.ACLs().Select(acl.Filter{})))
	}
}
