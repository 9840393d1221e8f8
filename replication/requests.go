package replication

import (
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/isr"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// repeatInterval is how long a request to the controller may go without effect before it is sent again.
const repeatInterval = time.Second

// maxReportedEpochs bounds the earlier epochs in the report on a log.
const maxReportedEpochs = 32

// requests is what the replicas need from the controller. It has its own lock, so that a replica that
// waits for its disk never holds up the controller stream.
type requests struct {
	wake signal

	mu   sync.Mutex
	open map[id.TopicPartition]*request
}

// request is what one replica needs. It stands until the replica replaces or withdraws it.
type request struct {
	proposal *clusterv1.ISRProposal
	loss     *clusterv1.Loss
	report   *clusterv1.LogReport
	due      time.Time
}

func (q *requests) init() { q.wake, q.open = newSignal(), map[id.TopicPartition]*request{} }

func (q *requests) put(tp id.TopicPartition, next request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch old := q.open[tp]; {
	case next == request{}:
		delete(q.open, tp)
	case old == nil || !proto.Equal(old.proposal, next.proposal) || !proto.Equal(old.loss, next.loss) || !proto.Equal(old.report, next.report):
		q.open[tp] = &next
		q.wake.raise()
	}
}

func (q *requests) repeatAll() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, open := range q.open {
		open.due = time.Time{}
	}
	q.wake.raise()
}

// RequestsReady receives when Requests has something new to return.
func (s *Set) RequestsReady() <-chan struct{} { return s.requests.wake }

// RepeatRequests makes every open request due, for a controller that may not have seen them.
func (s *Set) RepeatRequests() { s.requests.repeatAll() }

// Requests returns the next message of requests that are new or due to be repeated, or nil.
func (s *Set) Requests(now time.Time) *clusterv1.PartitionRequests {
	q := &s.requests
	q.mu.Lock()
	defer q.mu.Unlock()
	out, n := &clusterv1.PartitionRequests{BrokerEpoch: int64(s.view.Load().epoch)}, 0
	for _, tp := range slices.SortedFunc(maps.Keys(q.open), id.TopicPartition.Compare) {
		open := q.open[tp]
		if now.Before(open.due) {
			continue
		}
		open.due = now.Add(repeatInterval)
		if open.proposal != nil {
			out.Proposals = append(out.Proposals, open.proposal)
		}
		if open.loss != nil {
			out.Losses = append(out.Losses, open.loss)
		}
		if open.report != nil {
			out.Reports = append(out.Reports, open.report)
		}
		if n++; n == maxItems {
			break
		}
	}
	if n == 0 {
		return nil
	}
	return out
}

// Refused takes the controller's final refusals of proposals.
func (s *Set) Refused(now time.Time, refusals *clusterv1.Refusals) {
	for _, p := range refusals.GetProposals() {
		tp := id.TopicPartition{Topic: id.FromBytes[id.Topic](p.GetTopicId()), Partition: id.Partition(p.GetPartition())}
		if r := s.Replica(tp); r != nil {
			r.refused(now, p)
		}
	}
}

func (r *Replica) refused(now time.Time, p *clusterv1.ISRProposal) {
	proposal := isr.Proposal{Version: id.PartitionVersion(p.GetVersion())}
	for _, m := range p.GetIsr() {
		proposal.ISR = append(proposal.ISR, isr.Member{Node: id.Node(m.GetNode()), Epoch: id.BrokerEpoch(m.GetBrokerEpoch())})
	}
	r.mu.Lock()
	defer r.unlock()
	if r.checkLeads(record.LeaderEpoch(p.GetLeaderEpoch())) == nil {
		r.act(r.leader.Refused(now, proposal))
		r.ask()
	}
}

// ask brings the replica's request to the controller up to date.
func (r *Replica) ask() {
	var need request
	if r.meta != nil {
		need = r.need()
	}
	if asking := need != (request{}); asking || r.asking {
		r.asking = asking
		r.set.requests.put(r.tp, need)
	}
}

func (r *Replica) need() (need request) {
	topic, partition := r.tp.Topic, int32(r.tp.Partition)
	_, damaged := r.log.Damage()
	if r.meta.Leader == id.NoNode {
		need.report = &clusterv1.LogReport{
			TopicId: topic.Bytes(), Partition: partition, LeaderEpoch: int32(r.meta.LeaderEpoch),
			LastEpoch: int32(r.log.LastEpoch()), EndOffset: int64(r.log.End()), Damaged: damaged, EarlierEpochs: r.earlierEpochs(),
			CommittedOffset: int64(r.log.Committed()),
		}
	}
	lastCopy := r.leader != nil && len(r.meta.ISR)+len(r.meta.Eligible) == 1
	if damaged && !lastCopy && !r.mayRepair() {
		need.loss = &clusterv1.Loss{TopicId: topic.Bytes(), Partition: partition, Version: int32(r.meta.Version)}
	}
	if r.leader != nil && r.leader.Proposal() != nil {
		p := r.leader.Proposal()
		need.proposal = &clusterv1.ISRProposal{
			TopicId: topic.Bytes(), Partition: partition, LeaderEpoch: int32(r.meta.LeaderEpoch), Version: int32(p.Version),
		}
		for _, m := range p.ISR {
			need.proposal.Isr = append(need.proposal.Isr, &clusterv1.ISRMember{Node: int32(m.Node), BrokerEpoch: int64(m.Epoch)})
		}
	}
	return need
}

func (r *Replica) earlierEpochs() (ends []*clusterv1.EpochEnd) {
	for epoch := r.log.LastEpoch(); epoch != record.NoLeaderEpoch && len(ends) < maxReportedEpochs; {
		var end record.Offset
		epoch, end = r.log.EndOfEpoch(epoch - 1)
		ends = append(ends, &clusterv1.EpochEnd{Epoch: int32(epoch), EndOffset: int64(end)})
	}
	return ends
}
