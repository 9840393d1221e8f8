package produce

import "time"

const (
	// A broker repeats its notice every second while it throttles, so one that has died is not waited for longer than this.
	maxThrottleNotice = 2 * time.Second
	// throttleGap bridges the moment between the end of one pause and the notice of the next.
	throttleGap = 100 * time.Millisecond
)

// throttled takes a broker's notice that it holds the stream back for a quota. Until that is over the link has one
// request in flight, and no time-out runs for it, or for a partition that waits for nothing else.
func (l *link) throttled(now time.Time, pause time.Duration) {
	if tell := l.pipeline.config.Observer.Throttled; tell != nil {
		tell(l.address, pause)
	}
	l.throttledUntil = now.Add(min(pause, maxThrottleNotice) + throttleGap)
	excuse := func(part *partition) {
		if part.trouble == nil {
			part.throttledUntil = l.throttledUntil
		}
	}
	for _, part := range l.listed {
		if part.listedAt == l {
			excuse(part)
		}
	}
	for _, r := range l.requests {
		for _, b := range r.batches {
			if b != nil {
				excuse(b.part)
			}
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
