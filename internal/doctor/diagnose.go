package doctor

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/client"
)

const (
	// maxDetails and maxCommands bound a finding.
	maxDetails, maxCommands = 100, 5
	// safeCopies is how many replicas, or controllers, it takes to lose one and carry on safely.
	safeCopies = 3
)

// Thresholds says where the normal ends.
type Thresholds struct {
	// StuckAfter is how long a group, rebalance, transaction, move or replica may go without getting on.
	StuckAfter time.Duration
	// Drops is how often in an hour a replica must fall out of an ISR to be reported.
	Drops int
	// DiskPercent is how full a disk must be to be reported.
	DiskPercent int
	// SkewPercent is how far from the average a broker's count of leaders may be.
	SkewPercent int
}

// DefaultThresholds returns those that suit most clusters.
func DefaultThresholds() Thresholds {
	return Thresholds{StuckAfter: 5 * time.Minute, Drops: 3, DiskPercent: 85, SkewPercent: 20}
}

// exam is the facts, ready to be looked up.
type exam struct {
	Facts
	Thresholds
	brokers map[client.BrokerID]client.BrokerStatus
	stats   map[client.BrokerID]client.BrokerStats
}

// A rule makes one diagnosis. It has found nothing if its finding has no details.
type rule struct {
	check    Check
	severity Severity
	examine  func(*exam) Finding
}

// rules returns them all, the worst first.
func rules() []rule {
	return []rule{
		{NoActiveController, Critical, (*exam).noActiveController},
		{OfflinePartitions, Critical, (*exam).offlinePartitions},
		{UnderMinISR, Critical, (*exam).underMinISR},
		{BrokersDown, Warning, (*exam).brokersDown},
		{ControllersDown, Warning, (*exam).controllersDown},
		{DiskUnfit, Warning, (*exam).diskUnfit},
		{DiskFilling, Warning, (*exam).diskFilling},
		{LaggingReplicas, Warning, (*exam).laggingReplicas},
		{UnderReplicated, Warning, (*exam).underReplicated},
		{StuckTransactions, Warning, (*exam).stuckTransactions},
		{StuckRebalances, Warning, (*exam).stuckRebalances},
		{StuckGroups, Warning, (*exam).stuckGroups},
		{UncommittedGroups, Warning, (*exam).uncommittedGroups},
		{StalledMoves, Warning, (*exam).stalledMoves},
		{RecoveryHold, Warning, (*exam).recoveryHold},
		{FewControllers, Risk, (*exam).fewControllers},
		{FewInternalReplicas, Risk, (*exam).fewInternalReplicas},
		{OneReplica, Risk, (*exam).oneReplica},
		{MinISROne, Risk, (*exam).minISROne},
		{MinISRAll, Risk, (*exam).minISRAll},
		{UncleanElections, Risk, (*exam).uncleanElections},
		{OneRack, Risk, (*exam).oneRack},
		{SkewedLeaders, Risk, (*exam).skewedLeaders},
		{AbandonedGroups, Risk, (*exam).abandonedGroups},
	}
}

// Checks returns every check, in the order of a report.
func Checks() (checks []Check) {
	for _, r := range rules() {
		checks = append(checks, r.check)
	}
	return checks
}

// Diagnose returns what the facts show. None of the report's lists is nil.
func Diagnose(facts Facts, thresholds Thresholds) Report {
	e := &exam{facts, thresholds, map[client.BrokerID]client.BrokerStatus{}, map[client.BrokerID]client.BrokerStats{}}
	for _, b := range facts.Status.Brokers {
		e.brokers[b.ID] = b
	}
	for _, s := range facts.Brokers {
		e.stats[s.Broker] = s
	}
	report := Report{Findings: []Finding{}, Unchecked: foldGaps(facts.Gaps)}
	for _, r := range rules() {
		f := r.examine(e)
		if len(f.Details) == 0 {
			continue
		}
		f.Check, f.Severity, f.Omitted = r.check, r.severity, max(len(f.Details)-maxDetails, 0)
		f.Details, f.Commands = f.Details[:len(f.Details)-f.Omitted], append([]string{}, f.Commands...)
		report.Findings = append(report.Findings, f)
	}
	return report
}

// foldGaps joins those that have one reason.
func foldGaps(gaps []Gap) []Gap {
	folded := []Gap{}
	for _, g := range gaps {
		if i := slices.IndexFunc(folded, func(f Gap) bool { return f.Why == g.Why }); i >= 0 {
			folded[i].What += "; " + g.What
		} else {
			folded = append(folded, g)
		}
	}
	return folded
}

// since returns how long before the examination something was.
func (e *exam) since(t time.Time) time.Duration { return e.Time.Sub(t) }
