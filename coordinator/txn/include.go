package txn

import (
	"slices"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// Inclusion asks that a producer's open transaction include some partitions.
type Inclusion struct {
	ID         string
	Producer   Producer
	Protocol   Protocol
	Partitions []id.TopicPartition
	// Add adds those that it lacks, and begins a transaction if none is open. Otherwise they are refused.
	Add bool
	// Syncs says that one of their topics syncs every write.
	Syncs bool
	// Known is an image that has them all.
	Known id.ImageVersion
}

// Included says that a transaction includes the partitions.
type Included struct {
	// Synced says that it includes a topic that syncs every write.
	Synced bool
}

// Include answers once the partitions are part of the transaction for good, so that each will get a marker.
func (m *Machine) Include(step *coordinator.Step, req Inclusion, reply Reply[Included]) {
	t, err := m.find(req.ID)
	if err == nil {
		err = t.admit(req.Producer, req.Protocol)
	}
	if err == nil && t.state.prepared() && req.Add {
		postpone(m, step, t, reply, func(step *coordinator.Step) { m.Include(step, req, reply) })
		return
	}
	if err == nil {
		err = m.include(step, t, req)
	}
	if err != nil {
		reply.refuse(step, err)
		return
	}
	reply.give(step, Included{t.synced})
}

func (m *Machine) include(step *coordinator.Step, t *transaction, req Inclusion) error {
	missing := slices.Clone(req.Partitions)
	if t.state == Ongoing {
		missing = slices.DeleteFunc(missing, t.includes)
	}
	if len(missing) == 0 && (t.state != Ongoing || t.synced || !req.Syncs) {
		return nil
	}
	if len(missing) > 0 && !req.Add {
		return errcode.New(errcode.InvalidTxnState, "%q has no open transaction that includes this partition; add it before writing", t.id)
	}
	all := slices.Concat(t.partitions, missing)
	slices.SortFunc(all, id.TopicPartition.Compare)
	if all = slices.Compact(all); len(all) > MaxPartitions {
		return errcode.New(errcode.PolicyViolation, "the transaction of %q would have %d partitions, and the limit is %d", t.id, len(all), MaxPartitions)
	}
	if t.state != Ongoing {
		t.state, t.started = Ongoing, step.Now
	}
	t.partitions, t.known, t.synced = all, max(t.known, req.Known), t.synced || req.Syncs
	m.store(step, t)
	return nil
}
