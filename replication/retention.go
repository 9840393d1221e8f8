package replication

import (
	"time"

	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// Producers are looked at this often in their expiration time, but at least once in the longest interval.
const (
	producerChecksPerExpiration  = 10
	longestProducerCheckInterval = 10 * time.Minute
)

// retention is the state of [Set.Expire].
type retention struct {
	producersChecked time.Time
}

// cleaning is a replica's share in retention and compaction.
type cleaning struct {
	// passed is the committed offset that every assigned replica has reached, as far as the leader knows.
	passed record.Offset
	// leaderStart is where a follower's log should begin, and deleting says that a task is seeing to it.
	leaderStart record.Offset
	deleting    bool
	// compactAt is when compaction may be tried again after a failure.
	compactAt time.Time
}

// Expire deletes what retention no longer keeps, seals the old active segments of compacted logs, and forgets idle
// producers. It waits for the disk only where there is something to do, and ends early once stop says so. Calls must
// not overlap.
func (s *Set) Expire(clock func() time.Time, stop func() bool) {
	now, expiration := clock(), s.config.ProducerExpiration
	interval := min(expiration/producerChecksPerExpiration, longestProducerCheckInterval)
	checkProducers := expiration > 0 && now.Sub(s.retention.producersChecked) >= interval
	if checkProducers {
		s.retention.producersChecked = now
	}
	for r := range s.Replicas() {
		if stop() {
			return
		}
		if checkProducers {
			r.log.ExpireProducers(clock(), expiration)
		}
		r.expire(now, clock)
	}
}

func (r *Replica) expire(now time.Time, clock func() time.Time) {
	r.mu.Lock()
	config, serves := r.config, r.meta != nil
	// A follower takes its start from its leader. But one whose disk is full fetches nothing, and must make room itself.
	decides := r.leader != nil || r.following == nil || !r.set.DiskFit()
	if r.leader != nil && config.Compact {
		r.updatePassed()
	}
	if serves {
		r.followStart(r.cleaning.leaderStart) // in case the last try failed
	}
	r.mu.Unlock()
	if !serves {
		return
	}

	var changed bool
	var err error
	if config.Delete && !config.Held && decides {
		changed, err = r.log.Expire(now, storage.Retention{Age: config.Retention, Bytes: config.RetentionBytes})
	}
	if config.Compact && err == nil && r.set.DiskFit() {
		err = r.log.RollAfter(now, min(config.SegmentAge, config.MaxCompactionLag))
	}
	if changed || err != nil {
		r.background(clock, func() error { return err })
	}
}

// updatePassed counts every assigned replica, in sync or not. One that is away holds it where it is.
func (r *Replica) updatePassed() {
	passed := r.leader.HighWatermark()
	for _, node := range r.meta.Replicas {
		if node == r.set.config.Node {
			continue
		}
		reached := r.cleaning.passed
		for _, s := range r.subscribers {
			if s.follower.Node == node {
				reached = s.stored
			}
		}
		passed = min(passed, reached)
	}
	if passed != r.cleaning.passed {
		r.cleaning.passed = passed
		r.offerWatermarks()
	}
}
