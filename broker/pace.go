package broker

import (
	"context"
	"math"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

const (
	// restsPerWork is how many times as long as it has worked background work rests, while it has time to spare.
	restsPerWork = 4
	// shortestStint is the least work that earns a rest, so that a look at many idle logs is not slowed down.
	shortestStint = 5 * time.Millisecond
)

// inRounds begins a round of work on the logs once in each interval. Syncing and deleting segments costs the kernel
// much CPU, and writers wait if all of it comes at once. So the round's stop function, which it calls between logs,
// also rests, for at most half of the interval in all. A round that has more to do then goes on at full speed.
func (b *Broker) inRounds(ctx context.Context, interval time.Duration, round func(stop func() bool)) {
	paced := func() {
		p := pace{resumed: time.Now(), spare: interval / 2}
		round(func() bool {
			p.rest(ctx)
			return b.stopping.Load()
		})
	}
	if sleep(ctx, stagger(b.ID(), interval)) {
		paced()
		every(ctx, interval, paced)
	}
}

// stagger returns a part of an interval, by which brokers that start together keep their rounds apart: they may share
// a machine or a disk. Multiples of the golden ratio spread any number of consecutive ids well.
func stagger(node id.Node, interval time.Duration) time.Duration {
	_, part := math.Modf(float64(node) * math.Phi)
	return time.Duration(part * float64(interval))
}

// A pace spreads out one round.
type pace struct {
	resumed time.Time
	spare   time.Duration
}

func (p *pace) rest(ctx context.Context) {
	worked := time.Since(p.resumed)
	if worked < shortestStint || p.spare == 0 {
		return
	}
	rest := min(restsPerWork*worked, p.spare)
	sleep(ctx, rest)
	p.resumed, p.spare = time.Now(), p.spare-rest
}

// sleep reports whether the time has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
