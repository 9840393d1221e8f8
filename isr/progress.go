package isr

import (
	"iter"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// Lag is how far a follower is behind its leader.
type Lag struct {
	Node  id.Node
	InISR bool
	// Records counts the offsets that it lacks. One that has not fetched in this epoch is taken to have what was
	// committed when the leader first knew of it.
	Records int64
	// Time is how long it has lacked an append or, outside the ISR, how long it has been there in this epoch.
	Time time.Duration
}

// Lags yields every follower, also those that lack nothing.
func (l *Leader[W]) Lags(now time.Time) iter.Seq[Lag] {
	return func(yield func(Lag) bool) {
		for _, f := range l.followers {
			lag := Lag{Node: f.node, InISR: f.inISR, Records: int64(l.end - f.stored)}
			if i := l.appends.holding(f.stored); !f.inISR {
				lag.Time = now.Sub(f.left)
			} else if i < len(l.appends.spans) {
				lag.Time = now.Sub(l.appends.spans[i].last)
			}
			if lag.Time = max(lag.Time, 0); !yield(lag) {
				return
			}
		}
	}
}
