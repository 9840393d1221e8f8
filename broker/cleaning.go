package broker

import (
	"context"
	"time"
)

// expireLogs runs retention. It has a goroutine of its own, so that a long compaction cannot let the disk fill.
func (b *Broker) expireLogs(ctx context.Context) {
	b.inRounds(ctx, b.config.RetentionCheckInterval, func(stop func() bool) { b.replicas.Expire(time.Now, stop) })
}

// compactLogs rests after each step, in proportion to how long that took. Compaction thus slows down by itself when
// others keep the processor or the disk busy.
func (b *Broker) compactLogs(ctx context.Context) {
	defer b.replicas.AbandonCompaction()
	interval := b.config.RetentionCheckInterval
	for wait := stagger(b.ID(), interval); sleep(ctx, wait); wait = interval {
		for round := time.Now(); ; {
			step := time.Now()
			if !b.replicas.Compact(time.Now) || !sleep(ctx, compactionRest(time.Since(step), time.Since(round) > interval)) {
				break
			}
		}
	}
}

// compactionRest gives compaction a fifth of the time, and half once its round is late.
func compactionRest(worked time.Duration, late bool) time.Duration {
	if late {
		return worked
	}
	return restsPerWork * worked
}
