package decide

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// Recover elects a leader by comparing logs, if the reports allow it (KIP-966).
//
// It always waits for every live replica. It waits for all of LastKnown, and for Eligible to empty, unless
// the topic permits unclean elections. For any other replica it waits until graceOver.
func (d *Draft) Recover(tp id.TopicPartition, reports []Report, graceOver bool) {
	t, p := d.edit.Partition(tp)
	if p == nil || p.Leader != id.NoNode {
		return
	}
	if d.edit.Restored(p) && (!graceOver || len(d.edit.Awaited()) > 0) {
		return // any broker may hold it, and those that the metadata does not know need time to register
	}
	reports = d.rank(p, reports)
	silent := nodes(p.Replicas)
	for _, report := range reports {
		silent = silent.without(report.Node)
	}
	if len(reports) == 0 || len(silent.where(d.live)) > 0 || len(silent) > 0 && !graceOver {
		return
	}
	if best := d.bestLog(p, reports); len(p.Eligible) == 0 && len(silent.where(nodes(p.LastKnown).has)) == 0 && d.canLead(best.Node) {
		r := revise(tp, p)
		r.install(best.Node)
		d.settle(r, BestLog, "it has the best log of all that were last in sync")
		return
	}
	// A move's unfinished or emptied copy must not bring about an election that would not be held without it.
	standing := func(r Report) bool {
		return d.canLead(r.Node) && (nodes(p.Origin()).has(r.Node) || !p.Copying(r.Node) && r.End > 0)
	}
	if best, ok := d.bestLive(p, reports); ok && t.Config.UncleanElection && !t.Config.Held && slices.ContainsFunc(reports, standing) {
		d.electUnclean(tp, p, best.Node, "unclean.leader.election.enable is set")
	}
}

func (d *Draft) electUnclean(tp id.TopicPartition, p *metadata.Partition, leader id.Node, why string) {
	r := revise(tp, p)
	r.install(leader)
	// From here on the new leader's log is the truth, and having had the old one counts for nothing.
	r.complete, r.recent, r.unclean = nil, nil, true
	d.settle(r, Unclean, "unclean election, which may lose acknowledged records: "+why)
}

// ElectUnclean gives a partition that has no leader to the live replica with the best log. It returns that
// replica, and the end of its log or [record.NoOffset] if it has not reported one.
func (d *Draft) ElectUnclean(tp id.TopicPartition, reports []Report) (id.Node, record.Offset, error) {
	name, p, err := d.partition(tp)
	if err != nil {
		return id.NoNode, record.NoOffset, err
	}
	if p.Leader != id.NoNode {
		return id.NoNode, record.NoOffset, errcode.New(errcode.ElectionNotNeeded, "%s is led by broker %d", name, p.Leader)
	}
	best, ok := d.bestLive(p, d.rank(p, reports))
	if !ok {
		live := nodes(p.Replicas).where(d.canLead)
		if len(live) == 0 {
			return id.NoNode, record.NoOffset, errcode.New(errcode.EligibleLeadersNotAvailable,
				"no replica of %s is up; start one of the brokers %v", name, p.Replicas)
		}
		best = Report{Node: d.leastBusy(live), End: record.NoOffset}
	}
	d.electUnclean(tp, p, best.Node, "an operator asked for it")
	return best.Node, best.End, nil
}

// ElectPreferred gives a partition to the first of its replicas, and returns that.
func (d *Draft) ElectPreferred(tp id.TopicPartition) (id.Node, error) {
	name, p, err := d.partition(tp)
	if err != nil {
		return id.NoNode, err
	}
	preferred := p.Replicas[0]
	switch {
	case p.Leader == preferred:
		return id.NoNode, errcode.New(errcode.ElectionNotNeeded, "%s is already led by its preferred replica, broker %d", name, preferred)
	case !nodes(p.ISR).has(preferred):
		return id.NoNode, errcode.New(errcode.PreferredLeaderNotAvailable,
			"the preferred replica of %s, on broker %d, is not in sync; try again once it is", name, preferred)
	}
	r := revise(tp, p)
	r.install(preferred)
	d.settle(r, Preferred, "the preferred replica is in sync")
	return preferred, nil
}

func (d *Draft) partition(tp id.TopicPartition) (name string, p *metadata.Partition, err error) {
	t, err := d.topic(tp.Topic)
	if err != nil {
		return "", nil, err
	}
	if _, p = d.edit.Partition(tp); p == nil {
		return "", nil, errcode.New(errcode.UnknownTopicOrPartition, "topic %q has %d partitions, so none is numbered %d", t.Name, len(t.Partitions), tp.Partition)
	}
	return fmt.Sprintf("%s/%d", t.Name, tp.Partition), p, nil
}

// DeposeCutOff moves the partitions that a leader cannot commit to because too few followers reach it, where
// those that cannot reach it are enough to carry on. It reports whether it moved any.
func (d *Draft) DeposeCutOff(leader id.Node, cannotReach []id.Node) (deposed bool) {
	reason := fmt.Sprintf("brokers %v cannot reach broker %d", cannotReach, leader)
	for tp, p := range d.edit.Partitions() {
		if p.Leader != leader {
			continue
		}
		cut := nodes(p.Replicas).without(leader).where(nodes(cannotReach).has).where(d.active)
		// It may be hours until a copy lets the leader commit.
		reaching := nodes(p.Replicas).where(func(n id.Node) bool { return d.live(n) && !p.Copying(n) }).without(cannotReach...)
		if len(reaching) >= p.MinISR || len(cut) < p.MinISR {
			continue
		}
		candidates := cut.where(nodes(p.ISR).has)
		if len(candidates) == 0 {
			candidates = cut.where(nodes(p.Eligible).has)
		}
		if len(candidates) > 0 {
			r := revise(tp, p)
			r.isr = r.isr.without(leader)
			r.install(d.leastBusy(candidates))
			d.settle(r, LeaderCutOff, reason)
			deposed = true
		}
	}
	return deposed
}
