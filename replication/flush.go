package replication

import (
	"math"
	"time"

	"github.com/sluicemq/sluice/record"
)

// flushState schedules the syncs that flush.messages and flush.ms ask for. One sync runs at a time, and
// covers every write made before it began, so concurrent writes share it.
type flushState struct {
	running bool
	// since is when the oldest unsynced write was first seen, if flush.ms is set.
	since time.Time
}

// stored returns how far the log counts as written.
func (r *Replica) stored() record.Offset {
	if r.config.FlushMessages == 1 {
		return r.log.Synced()
	}
	return r.log.End()
}

// storedChanged tells the leader, here or elsewhere, how far the log counts as written.
func (r *Replica) storedChanged() {
	switch {
	case r.leader != nil:
		r.act(r.leader.Stored(r.stored()))
	case r.following != nil:
		r.reportProgress()
		r.following.fetcher.wakeUp()
	}
}

func (r *Replica) flushIfDue(now time.Time) {
	timed := r.config.FlushInterval < math.MaxInt64
	if r.flush.running || r.config.FlushMessages == math.MaxInt64 && !timed {
		return
	}
	unsynced := int64(r.log.End() - r.log.Synced())
	if unsynced <= 0 {
		r.flush.since = time.Time{}
		return
	}
	if timed && r.flush.since.IsZero() {
		r.flush.since = now
	}
	switch {
	case unsynced >= r.config.FlushMessages || timed && now.Sub(r.flush.since) >= r.config.FlushInterval:
		r.flush = flushState{running: true}
		r.set.config.Spawn(r.sync)
	case timed:
		r.needTick()
	}
}

func (r *Replica) sync(clock func() time.Time) {
	op := r.set.disk.begin(r.tp)
	err := r.log.Sync()
	op.end()

	r.mu.Lock()
	defer r.unlock()
	r.flush.running = false
	switch {
	case r.meta == nil:
	case err != nil:
		_ = r.failed(clock(), err) // whoever waits for this sync times out, or sees the epoch end
	default:
		r.storedChanged()
		r.flushIfDue(clock())
	}
}
