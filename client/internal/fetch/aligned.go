package fetch

import (
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/record"
)

const (
	// laggardPatience is how long the others wait for a partition that has records and does not deliver them. It
	// outlasts a change of leader.
	laggardPatience = 5 * time.Second
	// parkAfter is how long a held partition keeps its buffer. Those that only leapfrog need not fetch twice.
	parkAfter = 100 * time.Millisecond
	// noHorizon is later than every record.
	noHorizon record.Timestamp = math.MaxInt64
)

// Aligned hands out no record that is more than Gap later, by its timestamp, than the slowest partition has got.
// A partition that has been read to its end counts for Idle longer. One that is paused or has stopped does not count.
type Aligned struct{ Gap, Idle time.Duration }

func (Aligned) patience() time.Duration { return laggardPatience }

func (f *Fetcher) aligning() bool {
	_, ok := f.config.Policy.(Aligned)
	return ok
}

func (p Aligned) next(f *Fetcher, now time.Time) turn {
	for _, e := range f.awaited {
		if e.refill == nil {
			return turn{}
		}
	}
	horizon := p.horizon(f, now)
	for _, c := range f.cursors {
		c.holdIf((c.buffered > 0 || c.parked) && c.clock > horizon, now)
	}
	for _, c := range f.ready {
		if !c.heldSince.IsZero() {
			continue
		}
		limit := slices.IndexFunc(c.records, func(r record.Record) bool { return r.Timestamp > horizon })
		if limit < 0 {
			limit = math.MaxInt
		}
		return turn{cursor: c, limit: max(limit, 1)}
	}
	return turn{}
}

// horizon returns the latest timestamp that may be handed out.
func (p Aligned) horizon(f *Fetcher, now time.Time) record.Timestamp {
	slowest := noHorizon
	for _, c := range f.cursors {
		c.readClock()
		_, expected := f.awaited[c.key]
		idleAt := c.waiting.Add(p.Idle)
		switch {
		case c.done || c.paused || c.clock < 0:
			continue
		case c.buffered > 0 || c.parked || expected:
		case now.Before(idleAt):
			f.alarm.Set(now, idleAt)
		default:
			continue
		}
		slowest = min(slowest, c.clock)
	}
	return slowest + min(record.Timestamp(p.Gap.Milliseconds()), noHorizon-slowest)
}

// readClock moves a cursor's clock to its next record, if it has one.
func (c *cursor) readClock() {
	if (c.current != nil || c.unpack()) && len(c.records) > 0 {
		c.clock = c.records[0].Timestamp
	}
}

// holdIf keeps count of the time for which a cursor is ahead, and sees to it that it then takes no memory.
func (c *cursor) holdIf(ahead bool, now time.Time) {
	f := c.fetcher
	if !ahead || c.paused {
		if c.endHold(now); c.parked && !c.paused {
			c.unpark(now)
		}
		return
	}
	if c.heldSince.IsZero() {
		c.heldSince = now
	}
	switch parkAt := c.heldSince.Add(parkAfter); {
	case c.parked:
	case now.Before(parkAt) && f.buffered < f.config.Prefetch:
		f.alarm.Set(now, parkAt)
	default:
		c.park()
	}
}

func (c *cursor) endHold(now time.Time) {
	if !c.heldSince.IsZero() {
		c.fetcher.held += now.Sub(c.heldSince)
		c.heldSince = time.Time{}
	}
}

// Held returns the time for which [Aligned] has held partitions back, added up over them.
func (f *Fetcher) Held() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := f.held
	for _, c := range f.cursors {
		if !c.heldSince.IsZero() {
			held += time.Since(c.heldSince)
		}
	}
	return held
}
