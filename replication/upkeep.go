package replication

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// UpkeepInterval is how often [Set.Upkeep] should be called.
const UpkeepInterval = 5 * time.Second

// scrubSegmentsPerRound bounds the files that one round of the scrub opens, however small they are.
const scrubSegmentsPerRound = 64

// upkeep is the state of the slow background work.
type upkeep struct {
	// dirtySince has the logs that wait for a checkpoint.
	dirtySince map[id.TopicPartition]time.Time
	// The scrub goes on at this offset of the replica with this index.
	scrubIndex  int
	scrubOffset record.Offset
}

// Upkeep does a round of the work that nobody waits for: it checkpoints logs, closes the files of idle
// ones, and checks a little of what is stored. It waits for the disk, and ends early once stop says so.
// Calls must not overlap.
func (s *Set) Upkeep(clock func() time.Time, stop func() bool) {
	s.purge(clock)
	replicas := slices.Collect(s.Replicas())
	dirtySince := map[id.TopicPartition]time.Time{}
	for _, r := range replicas {
		if stop() {
			return
		}
		if r.log.NeedsCheckpoint() {
			since, known := s.upkeep.dirtySince[r.tp]
			if !known {
				since = clock()
			}
			grown := s.config.CheckpointBytes > 0 && r.log.UnsavedBytes() >= s.config.CheckpointBytes
			if !grown && clock().Sub(since) < s.config.CheckpointInterval {
				dirtySince[r.tp] = since
			} else {
				r.background(clock, r.log.Checkpoint)
			}
		}
		r.closeIfIdle()
	}
	s.upkeep.dirtySince = dirtySince
	s.scrub(clock, replicas)
}

func (s *Set) scrub(clock func() time.Time, replicas []*Replica) {
	u := &s.upkeep
	budget := int64(s.config.ScrubBytesPerSecond) * int64(UpkeepInterval/time.Second)
	for seen, opened := 0, 0; seen < len(replicas) && opened < scrubSegmentsPerRound && budget > 0; {
		u.scrubIndex %= len(replicas)
		r := replicas[u.scrubIndex]
		if size, start, end := r.log.Size(), r.log.Start(), r.log.End(); size > 0 {
			from, next := max(u.scrubOffset, start), end
			r.background(clock, func() (err error) {
				next, err = r.log.Scrub(from, int(budget))
				return err
			})
			// One call checks one segment at most, whose size is estimated from its share of the offsets.
			budget, opened = budget-int64(float64(size)*float64(max(next-from, 0))/float64(max(end-start, 1))), opened+1
			if from < next && next < end {
				u.scrubOffset = next
				continue
			}
		}
		u.scrubIndex, u.scrubOffset, seen = u.scrubIndex+1, 0, seen+1
	}
}

// background runs work on the log that needs no lock, and acts on its outcome.
func (r *Replica) background(clock func() time.Time, work func() error) {
	err := work()
	r.mu.Lock()
	defer r.unlock()
	r.touched = true
	if r.meta == nil {
		return
	}
	if err != nil {
		_ = r.failed(clock(), err) // the disk or the log has said why
		return
	}
	r.noticeDamage()
	r.storedChanged()
	r.offerWatermarks()
}

func (r *Replica) closeIfIdle() {
	r.mu.Lock()
	idle := !r.touched
	r.touched = false
	r.mu.Unlock()
	if idle {
		r.log.CloseFiles()
	}
}
