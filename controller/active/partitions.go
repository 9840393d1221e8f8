package active

import (
	"reflect"
	"slices"
	"time"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	// maxQueuedItems bounds the proposals and losses of one broker that wait for the next entry. More are
	// dropped, and come again.
	maxQueuedItems = metadata.MaxPartitions
	// recoveryGrace is how long an election by comparison of logs waits, after the latest report, for replicas
	// that are down and were not among the last in sync.
	recoveryGrace = 3 * time.Second
)

// recoveries holds the reports on partitions that have no leader.
type recoveries struct {
	ballots map[id.TopicPartition]*ballot
	order   []id.TopicPartition
	// The ballots are looked at again when something has changed, or a grace has run out.
	due       bool
	nextGrace time.Duration // 0 if none is running
}

// ballot holds each replica's latest report on one partition.
type ballot struct {
	reports   []decide.Report
	graceEnds time.Duration
}

func (r *recoveries) reports(tp id.TopicPartition) []decide.Report {
	if b := r.ballots[tp]; b != nil {
		return b.reports
	}
	return nil
}

func (m *Machine) queuePartitions(s *session, requests *clusterv1.PartitionRequests) {
	if id.BrokerEpoch(requests.GetBrokerEpoch()) != s.epoch {
		return
	}
	for _, report := range requests.GetReports() {
		m.fileReport(s, report)
	}
	if items := len(requests.GetProposals()) + len(requests.GetLosses()); items > 0 && s.queuedItems < maxQueuedItems {
		s.requests, s.queuedItems = append(s.requests, requests), s.queuedItems+items
	}
}

func (m *Machine) fileReport(s *session, message *clusterv1.LogReport) {
	tp := decide.PartitionOf(message)
	report := decide.Report{
		Node: s.node, BrokerEpoch: s.epoch, LeaderEpoch: record.LeaderEpoch(message.GetLeaderEpoch()),
		LastEpoch: record.LeaderEpoch(message.GetLastEpoch()), End: record.Offset(message.GetEndOffset()), Damaged: message.GetDamaged(),
		Committed: record.Offset(message.GetCommittedOffset()),
	}
	for _, e := range message.GetEarlierEpochs() {
		report.Earlier = append(report.Earlier, decide.EpochEnd{Epoch: record.LeaderEpoch(e.GetEpoch()), End: record.Offset(e.GetEndOffset())})
	}
	_, p := m.image.Partition(tp)
	if p == nil || p.Leader != id.NoNode || p.LeaderEpoch != report.LeaderEpoch || !slices.Contains(p.Replicas, s.node) {
		return
	}
	r := &m.recoveries
	b := r.ballots[tp]
	if b == nil {
		b = &ballot{}
		r.ballots[tp], r.order = b, append(r.order, tp)
	}
	if !slices.ContainsFunc(b.reports, func(old decide.Report) bool { return reflect.DeepEqual(old, report) }) {
		b.reports = append(slices.DeleteFunc(b.reports, func(old decide.Report) bool { return old.Node == s.node }), report)
		b.graceEnds, r.due = m.awake+recoveryGrace, true
	}
}

// servePartitions decides the queued losses and proposals. Losses go first: one voids any proposal that
// would add the damaged replica.
func (m *Machine) servePartitions(draft *decide.Draft, d *decision) {
	for s := range m.eachSession {
		for _, requests := range s.requests {
			for _, loss := range requests.GetLosses() {
				draft.Lose(s.node, s.epoch, loss)
			}
		}
	}
	for s := range m.eachSession {
		var refused []*clusterv1.ISRProposal
		for _, requests := range s.requests {
			for _, proposal := range requests.GetProposals() {
				if draft.Propose(s.node, s.epoch, proposal) == decide.Refused {
					refused = append(refused, proposal)
				}
			}
		}
		if len(refused) > 0 {
			d.refusals = append(d.refusals, Send{Stream: s.stream, Message: refusals(refused)})
		}
		s.requests, s.queuedItems = nil, 0
	}
}

func (m *Machine) recoverPartitions(draft *decide.Draft) {
	r := &m.recoveries
	if !r.due && (r.nextGrace == 0 || m.awake < r.nextGrace) {
		return
	}
	r.due, r.nextGrace = false, 0
	r.order = slices.DeleteFunc(r.order, func(tp id.TopicPartition) bool {
		if _, p := m.image.Partition(tp); p == nil || p.Leader != id.NoNode {
			delete(r.ballots, tp)
			return true
		}
		b := r.ballots[tp]
		graceOver := m.awake >= b.graceEnds
		if !graceOver && (r.nextGrace == 0 || b.graceEnds < r.nextGrace) {
			r.nextGrace = b.graceEnds
		}
		draft.Recover(tp, b.reports, graceOver)
		return false
	})
}
