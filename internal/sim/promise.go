package sim

import (
	"path"
	"slices"
	"time"
)

// reviewInterval is how often the replicas that have lost data are looked at, besides at each decision.
const reviewInterval = 100 * time.Millisecond

// promise is what a partition's settings promise to survive at the moment. A weaker setting counts from when
// it is asked for, and a stronger one from when the replicas have lived up to it.
type promise struct {
	// copies is the min.insync.replicas that counts. One replica fewer than that may have lost data at a time.
	copies int
	// synced is set if flush.messages=1 counts. To lose what is not synced is then no loss.
	synced bool
}

// lose reports whether the replicas may all lose data now, and if so takes note that they do.
func (w *world) lose(victims []*replica) bool {
	// What a removed replica loses matters to nobody: it must fetch again before it counts.
	victims = slices.DeleteFunc(slices.Clone(victims), func(r *replica) bool { return !r.assigned() })
	for _, victim := range victims {
		lost := 0
		for _, r := range victim.replicas {
			if r.lost || slices.Contains(victims, r) {
				lost++
			}
		}
		if lost >= victim.promise.copies && !victim.deleted {
			return false
		}
	}
	for _, r := range victims {
		r.lost = true
	}
	return true
}

// loseUnsynced is lose for a fault that spares what is synced.
func (w *world) loseUnsynced(victims []*replica) bool {
	return w.lose(slices.DeleteFunc(slices.Clone(victims), func(r *replica) bool { return r.promise.synced }))
}

func (w *world) reviewPromises() {
	for _, p := range w.partitions {
		if !p.deleted {
			p.reviewPromise()
		}
	}
}

func (p *partition) reviewPromise() {
	sound := 0
	for _, node := range p.meta.ISR {
		if !p.replicaOn(node).lost {
			sound++
		}
	}
	enough := sound >= p.meta.MinISR
	for _, r := range p.everHeld {
		if r.flip != nil && !r.flip.lasts(&r.broker.disk) {
			r.flip = nil
		}
		if r.lost && r.lossIsOver() && (enough || slices.Contains(p.meta.ISR, r.broker.node)) {
			r.lost = false
		}
	}
	if p.w.admin.changing {
		return
	}
	if enough {
		p.promise.copies = min(p.meta.MinISR, p.config.MinISR(len(p.meta.Target())))
	}
	if !p.promise.synced && p.config.FlushMessages == 1 {
		p.promise.synced = !slices.ContainsFunc(p.replicas, func(r *replica) bool { return !r.syncsAll() })
	}
}

// lossIsOver reports whether the controller knows the process that came after the loss, and no damage is left.
func (r *replica) lossIsOver() bool {
	b := r.broker
	if !b.up() || b.process.stalled || r.w.quorum.image.Broker(b.node).Process != b.process.id {
		return false
	}
	if r.log != nil {
		if _, damaged := r.log.Damage(); damaged {
			return false
		}
	}
	return r.flip == nil || path.Ext(r.flip.file) != segmentSuffix
}

// syncsAll reports whether the replica has acted on the topic's latest settings, and has nothing unsynced.
func (r *replica) syncsAll() bool {
	return r.broker.up() && r.live != nil && r.broker.process.set.Image().Version() == r.w.quorum.image.Version() &&
		r.log.Synced() == r.log.End()
}
