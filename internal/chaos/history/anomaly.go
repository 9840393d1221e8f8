package history

import (
	"fmt"
	"slices"
)

// MaxExamples is how many cases of one kind a [Finding] spells out.
const MaxExamples = 20

// Kind is a way in which a history can be wrong. Scripts rely on its values.
type Kind string

// The kinds.
const (
	Lost           Kind = "lost"
	Moved          Kind = "moved"
	Duplicate      Kind = "duplicate"
	Conflict       Kind = "conflict"
	Reordered      Kind = "reordered"
	RefusedVisible Kind = "refused-visible"
	Foreign        Kind = "foreign"
	ReaderBack     Kind = "reader-back"
	ReaderSkip     Kind = "reader-skip"
	Resurrected    Kind = "resurrected"
	AbortedVisible Kind = "aborted-visible"
	Torn           Kind = "torn"
	NotOnce        Kind = "not-once"
	Unprocessed    Kind = "unprocessed"
	TwoOwners      Kind = "two-owners"
	CommitBack     Kind = "commit-back"
	CommitAhead    Kind = "commit-ahead"
	Diverged       Kind = "diverged"
	ClientError    Kind = "client-error"
	Crash          Kind = "crash"
	Stalled        Kind = "stalled"
)

// A Rule is something that must hold of a history.
type Rule struct {
	// Kind is the anomaly that breaks it.
	Kind Kind
	Text string
	// applies reports whether a history has anything that could break the rule.
	applies func(*History) bool
}

var rules = []Rule{
	{Lost, "Nothing acknowledged or read is missing", always},
	{Moved, "Each record is at its acknowledged offset", always},
	{Duplicate, "No record is there twice", always},
	{Conflict, "No offset has had two values", always},
	{Reordered, "Each producer's records are in order", always},
	{RefusedVisible, "No refused record is visible", always},
	{Foreign, "Every record is one that was written", always},
	{ReaderBack, "No reader's offset goes back", always},
	{ReaderSkip, "No reader skips a record", always},
	{Resurrected, "No deleted key returns", func(h *History) bool { return len(h.Compacted) > 0 }},
	{AbortedVisible, "No aborted transaction is visible", hasTransactions},
	{Torn, "No transaction is visible in part", hasTransactions},
	{NotOnce, "Each input has exactly one output", func(h *History) bool { return len(h.Pipelines) > 0 }},
	{Unprocessed, "The group processes every record", hasGroups},
	{TwoOwners, "A partition has one owner at a time", hasGroups},
	{CommitBack, "No committed offset goes back", hasGroups},
	{CommitAhead, "No commit passes an unprocessed record", hasGroups},
	{Diverged, "All replicas hold the same records", always},
	{ClientError, "No client is stopped by an error", always},
	{Crash, "No node ends by itself", always},
	{Stalled, "All goes on once the faults have ended", always},
}

func always(*History) bool { return true }

func hasTransactions(h *History) bool { return len(h.Transactions)+len(h.Pipelines) > 0 }

func hasGroups(h *History) bool { return len(h.Groups) > 0 }

// Rules returns those that the history was put to.
func (h *History) Rules() []Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return !r.applies(h) })
}

// Anomaly is one breach of a rule.
type Anomaly struct {
	Kind Kind
	Text string
}

// Finding sums up the breaches of one rule.
type Finding struct {
	Kind  Kind   `json:"kind"`
	Rule  string `json:"rule"`
	Count int    `json:"count"`
	// Examples has the first [MaxExamples] of them.
	Examples []string `json:"examples"`
}

// findings gathers anomalies by kind.
type findings map[Kind]Finding

func (f findings) add(kind Kind, format string, args ...any) {
	found := f[kind]
	if found.Count++; found.Count <= MaxExamples {
		found.Examples = append(found.Examples, fmt.Sprintf(format, args...))
	}
	f[kind] = found
}

func (f findings) inOrder() []Finding {
	all := []Finding{}
	for _, rule := range rules {
		if found, broken := f[rule.Kind]; broken {
			found.Kind, found.Rule = rule.Kind, rule.Text
			all = append(all, found)
		}
	}
	return all
}
