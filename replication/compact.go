package replication

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/storage"
)

const (
	// compactionStepBytes is about how much of a log one call of [Set.Compact] reads.
	compactionStepBytes = 1 << 20
	// compactionRetryDelay is how long a log whose compaction failed is left alone.
	compactionRetryDelay = time.Minute
	// mergeSpansPerRetention keeps a merge from adding more than this fraction to the time that a record is kept.
	mergeSpansPerRetention = 4
)

// compactor compacts one log at a time, so that the broker holds one set of keys.
type compactor struct {
	waiting []*Replica // not yet looked at in this round
	replica *Replica
	pass    *storage.Compaction
}

// Compact does one bounded step of a round of compaction, in which each log that is due gets one pass. Leaders and
// followers alike compact their own logs. It reports whether the round goes on; the caller sets the pace. Calls must
// not overlap.
func (s *Set) Compact(clock func() time.Time) (more bool) {
	c := &s.compactor
	if c.pass == nil && c.waiting == nil {
		c.waiting = slices.Collect(s.compacted)
	}
	for now := clock(); c.pass == nil && len(c.waiting) > 0; c.waiting = c.waiting[1:] {
		c.replica = c.waiting[0]
		c.pass = c.replica.beginCompaction(now)
	}
	if c.pass == nil {
		*c = compactor{}
		return false
	}
	if !c.replica.compact(clock, c.pass) {
		c.pass = nil
	}
	return true
}

// AbandonCompaction ends the round that is under way, and deletes its unfinished file.
func (s *Set) AbandonCompaction() {
	if s.compactor.pass != nil {
		s.compactor.pass.Abandon()
	}
	s.compactor = compactor{}
}

// compacted yields the replicas of compacted topics, without a look at any other.
func (s *Set) compacted(yield func(*Replica) bool) {
	v := s.view.Load()
	for topic := range v.image.Topics() {
		if !topic.Config.Compact {
			continue
		}
		for _, r := range v.replicas[topic.ID] {
			if r != nil && !yield(r) {
				return
			}
		}
	}
}

func (r *Replica) beginCompaction(now time.Time) *storage.Compaction {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.mayCompact() || now.Before(r.cleaning.compactAt) {
		return nil
	}
	policy := storage.CompactionPolicy{
		MinDirtyRatio: r.config.MinCleanableRatio, MinLag: r.config.MinCompactionLag, MaxLag: r.config.MaxCompactionLag,
		TombstoneAge: r.config.DeleteRetention, Passed: r.cleaning.passed,
		KeyBytes: r.set.config.CompactionKeyBytes, StepBytes: compactionStepBytes,
	}
	if r.config.Delete {
		policy.MergeSpan = r.config.Retention / mergeSpansPerRetention
	}
	return r.log.Compact(now, policy)
}

func (r *Replica) mayCompact() bool {
	return r.meta != nil && r.config.Compact && !r.config.Held && r.set.DiskFit()
}

// compact takes a step, and reports whether the pass goes on. A failure does not make the disk unfit: it may well
// have room for appends and none for a copy of a segment.
func (r *Replica) compact(clock func() time.Time, pass *storage.Compaction) (more bool) {
	r.mu.Lock()
	allowed := r.mayCompact()
	r.mu.Unlock()
	if !allowed {
		pass.Abandon()
		return false
	}
	done, err := pass.Step(clock())

	r.mu.Lock()
	defer r.unlock()
	r.touched = true
	if err != nil {
		r.cleaning.compactAt = clock().Add(compactionRetryDelay)
		r.set.config.Logger.Warn("could not compact a log", "partition", r.String(), "error", err, "retry_in", compactionRetryDelay)
	}
	if r.meta != nil {
		r.noticeDamage()
		r.storedChanged() // its checkpoints sync the log
	}
	return !done
}
