package sim

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

const (
	// patience is how long the cluster has for each stage of its recovery. It is above the longest outage and
	// the longest rest of a disk that has failed, together.
	patience = 90 * time.Second
	// lookInterval is how often the recovery is looked at.
	lookInterval = 200 * time.Millisecond
)

// await lets time pass until lacking returns "", and fails with its last answer if that takes too long.
func (w *world) await(failure string, lacking func() string) {
	for began, allowed := w.elapsed, patience; ; w.pass(lookInterval) {
		why := lacking()
		if why == "" {
			return
		}
		if allowed = max(allowed, patience+w.copyTime()); w.elapsed-began > allowed {
			w.failf("%s: after %s, %s", failure, allowed, why)
		}
	}
}

// heal checks that the cluster recovers by itself once the faults have ended. It must do so with nobody
// writing, because a write can hide a lost wake-up.
func (w *world) heal() {
	w.notef("the faults end")
	w.writing = false
	w.await("the cluster does not recover", w.unsettled)

	w.notef("the producers go on")
	resumed := w.elapsed
	w.writing = true
	w.await("writes make no progress", func() string {
		for _, p := range w.partitions {
			if !p.deleted && !p.lastCopyDamaged() && slices.ContainsFunc(p.producers, func(c *producer) bool { return c.progress < resumed }) {
				return fmt.Sprintf("a producer of %s has had no new batch acknowledged", p)
			}
		}
		return w.idleSeat(resumed)
	})
	w.writing = false
	w.await("the cluster does not come to rest", w.unsettled)
}

// unsettled returns one way in which the cluster is not whole and at rest, or "".
func (w *world) unsettled() string {
	if w.quorum.leader == nil || w.admin.changing {
		return "the controller is not at rest"
	}
	for _, b := range w.brokers {
		if why := b.unsettled(); why != "" {
			return fmt.Sprintf("broker %d %s", b.node, why)
		}
	}
	if why := w.unsettledTransactions(); why != "" {
		return why
	}
	for _, p := range w.partitions {
		if why := p.unsettled(); why != "" {
			return why
		}
	}
	for range w.quorum.image.Tombstones() {
		return "the controller still waits for a deleted topic to be removed"
	}
	return ""
}

func (b *broker) unsettled() string {
	p, image := b.process, b.w.quorum.image
	switch self := image.Broker(b.node); {
	case !b.up() || p.stopping || !p.runs(dataLane):
		return "is not running"
	case self.Process != p.id || self.State != metadata.Active || !p.set.DiskFit():
		return "is not active"
	case p.set.Image().Version() != image.Version():
		return "has old metadata"
	case p.unanswered > 0:
		return fmt.Sprintf("has left %d writes unanswered", p.unanswered)
	}
	return ""
}

func (p *partition) unsettled() string {
	switch {
	case p.deleted:
		for _, r := range p.everHeld {
			if left, _ := r.broker.disk.List(path.Dir(r.folder())); len(left) > 0 {
				return fmt.Sprintf("%s still has files, although its topic is deleted", r)
			}
		}
		return ""
	case p.meta.Leader == id.NoNode:
		return fmt.Sprintf("%s has no leader", p)
	case p.lastCopyDamaged():
		return ""
	case p.unsettledMove() != "":
		return p.unsettledMove()
	case len(p.meta.ISR) < len(p.replicas):
		return fmt.Sprintf("the ISR of %s is %v", p, p.meta.ISR)
	case p.reader.position < p.ledger.end:
		return fmt.Sprintf("the reader of %s is at offset %d of %d", p, p.reader.position, p.ledger.end)
	}
	for _, r := range p.replicas {
		if r.log.End() != p.ledger.end || r.log.Committed() != p.ledger.end {
			return fmt.Sprintf("%s has committed up to %d of %d: %s", r, r.log.Committed(), p.ledger.end, r.extent())
		}
	}
	for _, r := range p.replicas {
		if why := r.compare(); why != "" {
			return fmt.Sprintf("%s %s", r, why)
		}
	}
	return ""
}

// lastCopyDamaged reports whether the partition waits for an operator, as its leader is damaged where no other
// replica has got to.
func (p *partition) lastCopyDamaged() bool {
	if len(p.meta.ISR) != 1 || len(p.meta.Eligible) > 0 {
		return false
	}
	leader := p.replicaOn(p.meta.Leader)
	return leader.damaged && leader.flip != nil
}

// compare checks the bytes and the producer state of a replica that has caught up. It returns what the replica
// has yet to repair, if anything.
func (r *replica) compare() string {
	// Only the replica's own scrub is to find a bad byte. That passes over deleted records.
	if r.damaged || r.flip != nil && path.Ext(r.flip.file) == segmentSuffix && r.log.Start() == 0 {
		return "is damaged"
	}
	var all []byte
	for from := r.log.Start(); from < r.log.End(); {
		data, _, err := r.log.Read(from, r.log.End(), ampleBytes, true)
		if err != nil {
			return fmt.Sprintf("cannot be read: %v", err)
		}
		from, all = r.checkBatches(from, data.Data), append(all, data.Data...)
		data.Release()
	}
	if r.config.Compact {
		r.checkNoKeyIsBack(all)
	}
	if own, leaders := r.log.Producers(), r.replicaOn(r.meta.Leader).log.Producers(); !reflect.DeepEqual(own, leaders) {
		r.w.failf("%s remembers the producers %v, and its leader %v", r, own, leaders)
	}
	return ""
}

// shutDown stops every broker, which shows whether it has let go of everything.
func (w *world) shutDown() {
	for _, p := range w.partitions {
		if !p.deleted && p.lastCopyDamaged() {
			w.counts[lastCopiesDamaged]++
		}
	}
	for _, b := range w.brokers {
		b.process.shutDown()
	}
}
