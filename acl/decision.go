package acl

// Reason is the ground on which an operation is allowed or refused.
type Reason string

// The reasons.
const (
	// ByRule is a rule that allows or denies it.
	ByRule Reason = "rule"
	// NoRule refuses what no rule allows.
	NoRule Reason = "no-rule"
	// SuperUser allows a principal in `super.users` everything.
	SuperUser Reason = "super-user"
	// Unguarded allows a resource that no rule covers, under `allow.everyone.if.no.acl.found`.
	Unguarded Reason = "unguarded"
)

// Decision is what the rules say about one operation.
type Decision struct {
	Allowed bool   `json:"allowed"`
	Reason  Reason `json:"reason"`
	// Rule is set if the reason is [ByRule]. Other rules may say the same.
	Rule *Rule `json:"rule,omitempty"`
}
