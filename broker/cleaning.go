package broker

import (
	"context"
	"time"
)

// expireLogs runs retention. It has a goroutine of its own, so that a long compaction cannot let the disk fill.
func (b *Broker) expireLogs(ctx context.Context) {
	b.inRounds(ctx, b.config.RetentionCheckInterval, func(stop func() bool) { b.replicas.Expire(time.Now, stop) })
}

// compactLogs rests after each step for as long as that took. Compaction thus takes at most half of one core and
// of the disk's time, and slows down by itself when others keep them busy.
func (b *Broker) compactLogs(ctx context.Context) {
	defer b.replicas.AbandonCompaction()
	timer := time.NewTimer(b.config.RetentionCheckInterval)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		if began := time.Now(); b.replicas.Compact(time.Now) {
			timer.Reset(time.Since(began))
		} else {
			timer.Reset(b.config.RetentionCheckInterval)
		}
	}
}
