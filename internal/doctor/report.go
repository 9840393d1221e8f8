// Package doctor says what is wrong or risky in a cluster, and what to do about it.
//
// [Gather] asks the cluster through the SDK, with the caller's rights, and never fails for want of one answer. [Diagnose]
// is a pure function of those [Facts]. What could not be asked is in the report, so that silence means health.
package doctor

import "slices"

// Severity says how urgent a finding is.
type Severity string

// The severities, the worst first.
const (
	// Critical is for reads, writes or failovers that fail now.
	Critical Severity = "critical"
	// Warning is for something that is broken or stuck, while the cluster serves.
	Warning Severity = "warning"
	// Risk is for something that works, and will not survive a failure or a peak.
	Risk Severity = "risk"
)

// Severities returns them all, the worst first.
func Severities() []Severity { return []Severity{Critical, Warning, Risk} }

// AtLeast reports whether s is as bad as other, or worse.
func (s Severity) AtLeast(other Severity) bool {
	return slices.Index(Severities(), s) <= slices.Index(Severities(), other)
}

// Check names a diagnosis. Scripts depend on the names.
type Check string

// The checks, in the order in which findings of one severity are told: causes before their effects.
const (
	NoActiveController  Check = "no-active-controller"
	OfflinePartitions   Check = "offline-partitions"
	UnderMinISR         Check = "under-min-isr"
	BrokersDown         Check = "brokers-down"
	ControllersDown     Check = "controllers-down"
	DiskUnfit           Check = "disk-unfit"
	DiskFilling         Check = "disk-filling"
	LaggingReplicas     Check = "lagging-replicas"
	UnderReplicated     Check = "under-replicated"
	StuckTransactions   Check = "stuck-transactions"
	StuckRebalances     Check = "stuck-rebalances"
	StuckGroups         Check = "stuck-groups"
	UncommittedGroups   Check = "uncommitted-groups"
	StalledMoves        Check = "stalled-moves"
	RecoveryHold        Check = "recovery-hold"
	FewControllers      Check = "few-controllers"
	FewInternalReplicas Check = "few-internal-replicas"
	OneReplica          Check = "one-replica"
	MinISROne           Check = "min-isr-one"
	MinISRAll           Check = "min-isr-all"
	UncleanElections    Check = "unclean-elections"
	OneRack             Check = "one-rack"
	SkewedLeaders       Check = "skewed-leaders"
	AbandonedGroups     Check = "abandoned-groups"
)

// Report is the outcome of an examination. Its JSON is that of `sluice cluster doctor`.
type Report struct {
	// Findings has the worst first.
	Findings  []Finding `json:"findings"`
	Unchecked []Gap     `json:"unchecked"`
}

// Finding is one kind of trouble, wherever it occurs. Its text may hold users' names for things, which need escaping.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    Check    `json:"check"`
	Summary  string   `json:"summary"`
	// Details has a line for each thing that is affected, up to 100. Omitted counts the rest.
	Details []string `json:"details"`
	Omitted int      `json:"omitted"`
	Advice  string   `json:"advice"`
	// Commands go with the advice. Words in capitals are for the reader to fill in.
	Commands []string `json:"commands"`
}

// Gap is something that could not be checked.
type Gap struct {
	What string `json:"what"`
	Why  string `json:"why"`
}
