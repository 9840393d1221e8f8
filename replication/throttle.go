package replication

import (
	"sync"
	"time"
)

// throttleBurst is how much unused time a throttle makes up for. It spans a few ticks, so that a late one costs nothing.
const throttleBurst = 5 * TickInterval

// throttle paces what a broker sends to all the replicas that moves add. Nobody waits on it: a subscriber that finds
// it empty gives up its turn, and the stream goes on with the others.
type throttle struct {
	mu sync.Mutex
	// credit is in bytes. A batch is never split, so it may fall below zero.
	credit float64
	filled time.Time
}

// allowance returns how many bytes may be sent now, at most limit.
func (t *throttle) allowance(now time.Time, bytesPerSecond int64, limit int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.After(t.filled) {
		rate := float64(bytesPerSecond)
		t.credit, t.filled = min(t.credit+rate*now.Sub(t.filled).Seconds(), max(rate*throttleBurst.Seconds(), 1)), now
	}
	return int(min(max(t.credit, 0), float64(limit)))
}

func (t *throttle) spend(bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.credit -= float64(bytes)
}

// throttles reports whether the throttle applies to a subscriber. Writes wait for a replica from the moment that it
// is proposed for the ISR, so it is free from then on.
func (r *Replica) throttles(s *subscriber) bool {
	return r.meta.Move != nil && r.copying(s.follower.Node) && !r.leader.Awaits(s.follower.Node)
}
