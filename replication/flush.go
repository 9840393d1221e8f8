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
	// The writes that asked for a sync of their own lie between these offsets, unless they have had it.
	owedFrom, owedTo record.Offset
	// copySecured says that [Replica.secureCopy] has asked for its sync under the present subscription.
	copySecured bool
}

// oweSync makes the batches between two offsets count as written only once they are synced.
func (r *Replica) oweSync(from, to record.Offset) {
	if !r.owesSync() || from < r.flush.owedFrom { // the log may have been cut since
		r.flush.owedFrom = from
	}
	r.flush.owedTo = to
}

func (r *Replica) owesSync() bool { return r.flush.owedTo > 0 && r.log.Synced() < r.flush.owedTo }

// stored returns how far the log counts as written.
func (r *Replica) stored() record.Offset {
	switch {
	case r.config.FlushMessages == 1:
		return r.log.Synced()
	case r.owesSync():
		return min(max(r.log.Synced(), r.flush.owedFrom), r.log.End())
	default:
		return r.log.End()
	}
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
	timed, owed := r.config.FlushInterval < math.MaxInt64, r.owesSync()
	if r.flush.running || r.config.FlushMessages == math.MaxInt64 && !timed && !owed {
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
	case owed || unsynced >= r.config.FlushMessages || timed && now.Sub(r.flush.since) >= r.config.FlushInterval:
		r.flush.running, r.flush.since = true, time.Time{}
		if r.inheriting() {
			r.set.config.Spawn(r.syncCopy)
		} else {
			r.set.config.Spawn(r.sync)
		}
	case timed:
		r.needTick()
	}
}

func (r *Replica) sync(clock func() time.Time) {
	began, op := clock(), r.set.disk.begin(r.tp)
	err := r.log.Sync()
	op.end()
	if report := r.set.config.Synced; report != nil {
		report(clock().Sub(began))
	}
	r.synced(clock, err)
}

// syncCopy is not timed. No write waits for it, and it may be long on a healthy disk, as it covers a whole copy.
func (r *Replica) syncCopy(clock func() time.Time) { r.synced(clock, r.log.Sync()) }

func (r *Replica) synced(clock func() time.Time, err error) {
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
