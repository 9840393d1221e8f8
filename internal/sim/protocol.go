package sim

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// The checks in this file are on messages. A breach of their rules costs records only in a rare race, and this
// way it shows in most runs.

// replicaNamed returns the broker's replica of the partition that a message names.
func (b *broker) replicaNamed(message interface {
	GetTopicId() []byte
	GetPartition() int32
},
) *replica {
	tp := decide.PartitionOf(message)
	return b.replicas[slices.IndexFunc(b.replicas, func(r *replica) bool { return r.tp == tp })]
}

// checkDeliveries fails if a leader serves a follower that has named another epoch than its own.
func (f *feed) checkDeliveries(response *clusterv1.FetchResponse) {
	if f.process.dead {
		return // the replicas may be its successor's by now
	}
	for _, d := range response.GetDeliveries() {
		ask := f.subscribes[d.GetSubscription()]
		if r := f.process.broker.replicaNamed(ask); r.leads != record.LeaderEpoch(ask.GetLeaderEpoch()) {
			r.w.failf("%s leads in epoch %d, and serves a follower in epoch %d", r, r.leads, ask.GetLeaderEpoch())
		}
	}
}

// checkProposals fails if a leader has two changes of one ISR in flight.
func (p *process) checkProposals(proposals []*clusterv1.ISRProposal) {
	for _, next := range proposals {
		r := p.broker.replicaNamed(next)
		if last := r.proposed; last != nil && last.GetVersion() == next.GetVersion() && !proto.Equal(last, next) {
			p.w.failf("%s proposes %v, while %v is in flight", r, next.GetIsr(), last.GetIsr())
		}
		r.proposed = next
	}
}

// checkRefusals fails if the controller refuses a proposal on an old version, which an earlier copy of that
// very proposal may have ended. One step decides from one of two images.
func (t *term) checkRefusals(refusals *clusterv1.Refusals, before, after *metadata.Image) {
	for _, refused := range refusals.GetProposals() {
		isCurrent := func(image *metadata.Image) bool {
			_, p := image.Partition(decide.PartitionOf(refused))
			return p != nil && p.Version == id.PartitionVersion(refused.GetVersion())
		}
		if !isCurrent(before) && !isCurrent(after) {
			t.w.failf("controller %d refuses a proposal on version %d, which is not current", t.node, refused.GetVersion())
		}
	}
}

// checkKeepsFollowers fails if a follower is dropped although nothing has gone wrong yet, and it has had time.
func (p *partition) checkKeepsFollowers(was *metadata.Partition) {
	w := p.w
	if w.elapsed < calmTime && len(p.meta.ISR) < len(was.ISR) && w.plan.maxLag > 2*w.plan.syncTime+10*w.plan.latency {
		w.failf("the ISR of %s shrinks from %v to %v for no reason", p, was.ISR, p.meta.ISR)
	}
}
