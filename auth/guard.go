package auth

import (
	"slices"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/metadata"
)

// Policy is a broker's settings for authorization. The zero Policy allows everything.
type Policy struct {
	Enabled bool
	// SuperUsers may do everything, whatever the rules deny.
	SuperUsers []Principal
	// AllowUnguarded opens a resource to everyone while no rule covers it.
	AllowUnguarded bool
}

// Guard decides what callers may do. Each decision reads the current image. Allowing takes no lock and allocates
// nothing. While the guard is on, a nil caller may do nothing.
type Guard struct {
	policy Policy
	image  func() *metadata.Image
	audit  *Audit
}

// NewGuard returns a guard that takes its rules from image. The audit log may be nil.
func NewGuard(policy Policy, image func() *metadata.Image, audit *Audit) *Guard {
	return &Guard{policy, image, audit}
}

// Enabled reports whether anything is refused.
func (g *Guard) Enabled() bool { return g.policy.Enabled }

// Check returns nil if the caller may do op. Otherwise it audits the refusal, and returns an error with the resource's
// *_AUTHORIZATION_FAILED code. The error has the resource's name, so it is not for a caller that gave only an id.
func (g *Guard) Check(c *Caller, op Operation, r Resource) error {
	if !g.policy.Enabled {
		return nil
	}
	return g.check(c, op, r)
}

func (g *Guard) check(c *Caller, op Operation, r Resource) error {
	d := g.decide(c, op, r)
	if d.Allowed {
		return nil
	}
	g.audit.refused(c, op, r, d)
	return refusal(c, op, r, d)
}

// Allows is [Guard.Check] without the error and the audit, for leaving things out of a listing.
func (g *Guard) Allows(c *Caller, op Operation, r Resource) bool {
	return !g.policy.Enabled || g.decide(c, op, r).Allowed
}

// Operations returns all that the caller may do to a resource.
func (g *Guard) Operations(c *Caller, r Resource) (allowed Operations) {
	for op := range r.Type.Operations().Each() {
		if g.Allows(c, op, r) {
			allowed |= 1 << op
		}
	}
	return allowed
}

// Explain returns what the rules say, even while the guard is off.
func (g *Guard) Explain(c *Caller, op Operation, r Resource) acl.Decision {
	d := g.decide(c, op, r)
	if d.Rule != nil {
		d.Rule = new(*d.Rule)
	}
	return d
}

// decide returns a decision whose rule belongs to the image.
func (g *Guard) decide(c *Caller, op Operation, r Resource) acl.Decision {
	switch {
	case c == nil:
		return acl.Decision{Reason: acl.NoRule}
	case slices.Contains(g.policy.SuperUsers, c.Principal):
		return acl.Decision{Allowed: true, Reason: acl.SuperUser}
	}
	rules := g.image().ACLs()
	// The internal topics tell of every group and transaction, so only a rule that names one lets it be read.
	byNameOnly := op == Read && r.Type == acl.Topic && metadata.IsInternal(r.Name)
	var decisive *acl.Rule
	rules.Visit(string(c.Principal), c.Host, r, func(rule *acl.Rule) {
		if rule.Operations().Has(op) && (rule.Permission == acl.Deny || decisive == nil && (!byNameOnly || rule.Pattern == r.Literal())) {
			decisive = rule
		}
	})
	switch {
	case decisive != nil:
		return acl.Decision{Allowed: decisive.Permission == acl.Allow, Reason: acl.ByRule, Rule: decisive}
	case g.policy.AllowUnguarded && !byNameOnly && !rules.Guards(r):
		return acl.Decision{Allowed: true, Reason: acl.Unguarded}
	}
	return acl.Decision{Reason: acl.NoRule}
}

// AllowsAny reports whether the caller may do op to some resource of a type, which need not exist. An idempotent
// producer gets its id if it may write to any topic.
func (g *Guard) AllowsAny(c *Caller, op Operation, kind acl.ResourceType) bool {
	// No rule has an empty name, so only wildcards cover it. It stands for the names that no other rule is about.
	if g.Allows(c, op, Resource{Type: kind}) {
		return true
	}
	if c == nil {
		return false
	}
	for _, who := range [...]string{string(c.Principal), acl.Everyone} {
		for rule := range g.image().ACLs().Select(acl.Filter{Permission: acl.Allow, Principal: who, ResourceType: kind}) {
			if !rule.Operations().Has(op) {
				continue
			}
			name := rule.Name
			if rule.PatternType == acl.Prefixed {
				name += "\xff" // not UTF-8, so it is under no longer prefix and is no rule's whole name
			}
			if g.Allows(c, op, Resource{Type: kind, Name: name}) {
				return true
			}
		}
	}
	return false
}

// Changed audits an administrative change, which failed if err is not nil. What says what was asked for, such as
// "delete topic". It must hold no secret.
func (g *Guard) Changed(c *Caller, what string, r Resource, err error) {
	g.audit.changed(c, what, r, err)
}
