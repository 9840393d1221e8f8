// Package isr holds a partition leader's rules: who is in sync, where the high watermark is, and which
// waiting writes are answered. It has no I/O, clock or goroutine: events go in, and things to do come out.
//
// Its invariants:
//
//   - Every replica that the controller could elect holds everything below the high watermark.
//   - The high watermark never goes back, and stands still while the committed ISR is below its minimum.
//   - The committed ISR comes only from metadata, and at most one proposal is in flight.
//   - Every waiting write is answered exactly once, within the epoch that took it.
package isr

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// State is what the controller has committed about a partition.
type State struct {
	Version  id.PartitionVersion
	Replicas []id.Node
	ISR      []id.Node
	MinISR   int
}

// Log is the leader's own log at the start of its epoch.
type Log struct {
	// Committed is the highest watermark that the replica has heard of. The last leader's may be higher.
	Committed record.Offset
	// Stored is how far the log counts as written: its end, or the synced part if the topic demands that.
	Stored record.Offset
	End    record.Offset
}

// Actions is what a leader must do after an event. Answers to writes are collected with [Leader.Answers].
type Actions struct {
	// Advanced says that the high watermark has moved.
	Advanced bool
	// Propose says that [Leader.Proposal] is new and must go to the controller.
	Propose bool
}

// Leader is one partition's leader for one epoch. W is whatever the caller needs to answer a write.
type Leader[W any] struct {
	self       id.Node
	epochStart record.Offset
	stored     record.Offset
	end        record.Offset
	watermark  record.Offset

	committed State
	proposal  *Proposal
	followers []follower
	appends   appendTimes

	committing, storing queue[W]
	answers             []Answer[W]
}

// NewLeader starts an epoch. A follower that lacks an append for longer than maxLag leaves the ISR.
func NewLeader[W any](now time.Time, self id.Node, state State, log Log, maxLag time.Duration) *Leader[W] {
	l := &Leader[W]{
		self: self, epochStart: log.End, stored: log.Stored, end: log.End, watermark: log.Committed,
		appends: appendTimes{maxLag: maxLag},
	}
	if log.Committed < log.End {
		l.appends.add(now, log.End)
	}
	l.adopt(now, state)
	l.advance()
	return l
}

// HighWatermark returns the offset below which records are committed.
func (l *Leader[W]) HighWatermark() record.Offset { return l.watermark }

// Settled reports whether the high watermark is known to be no lower than any earlier leader's (KIP-207).
func (l *Leader[W]) Settled() bool { return l.watermark >= l.epochStart }

// HasMinimum reports whether the committed ISR is large enough for anything to be committed.
func (l *Leader[W]) HasMinimum() bool { return len(l.committed.ISR) >= l.committed.MinISR }

// Awaits reports whether writes wait for a follower: it is in the ISR, or proposed for it.
func (l *Leader[W]) Awaits(node id.Node) bool {
	return slices.Contains(l.committed.ISR, node) || l.proposal.has(node)
}

// Idle reports whether time alone can change nothing, so that [Leader.Tick] need not be called.
func (l *Leader[W]) Idle() bool {
	if l.committing.len() > 0 || l.storing.len() > 0 {
		return false
	}
	return !slices.ContainsFunc(l.followers, func(f follower) bool { return f.inISR && f.stored < l.end })
}

// Appended records that the leader's log now ends at end, and counts as written up to stored.
func (l *Leader[W]) Appended(now time.Time, stored, end record.Offset) Actions {
	l.end = end
	l.appends.add(now, end)
	return l.Stored(stored)
}

// Stored records how far the leader's own log counts as written.
func (l *Leader[W]) Stored(stored record.Offset) Actions {
	l.stored = stored
	l.answers = l.storing.release(stored, Done, l.answers)
	return Actions{Advanced: l.advance()}
}

// Update takes the partition's state from newer metadata of the same epoch.
func (l *Leader[W]) Update(now time.Time, state State) Actions {
	if state.Version <= l.committed.Version {
		return Actions{}
	}
	// Whether or not the proposal made this version, no copy of it can pass the compare-and-set any more.
	l.proposal = nil
	l.adopt(now, state)
	if !l.HasMinimum() {
		l.answers = l.committing.release(l.end, TooFewReplicas, l.answers)
	}
	return Actions{Advanced: l.advance(), Propose: l.expand(now)}
}

// Tick lets time pass: writes time out, and followers that lag are proposed for removal.
func (l *Leader[W]) Tick(now time.Time) Actions {
	l.answers = l.committing.expire(now, l.answers)
	l.answers = l.storing.expire(now, l.answers)
	return Actions{Propose: l.shrink(now)}
}

// End ends the epoch, and fails every write that still waits.
func (l *Leader[W]) End() {
	l.answers = l.committing.release(l.end, EpochEnded, l.answers)
	l.answers = l.storing.release(l.end, EpochEnded, l.answers)
}

// advance moves the high watermark as far as it may go, and reports whether it moved.
func (l *Leader[W]) advance() bool {
	// Replicas that left on the way below the minimum stay electable, so nothing may commit without them.
	if !l.HasMinimum() {
		return false
	}
	watermark := l.stored
	for i := range l.followers {
		// The union, because the controller may have accepted an expansion, and may yet refuse a shrink.
		if f := &l.followers[i]; f.inISR || l.proposal.has(f.node) {
			watermark = min(watermark, f.stored)
		}
	}
	if watermark <= l.watermark {
		return false
	}
	l.watermark = watermark
	l.appends.forget(watermark)
	l.answers = l.committing.release(watermark, Done, l.answers)
	return true
}
