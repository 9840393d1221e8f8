package metrics

import (
	"slices"
	"sync/atomic"
	"time"
)

// Instant is a time on the process's own clock. It costs half as much to read as a [time.Time].
type Instant time.Duration

var origin = time.Now()

// Now reads the clock.
func Now() Instant { return Instant(time.Since(origin)) }

// At converts a time that [time.Now] gave, and reads no clock.
func At(t time.Time) Instant { return Instant(t.Sub(origin)) }

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

var bounds = [...]time.Duration{
	10 * time.Microsecond, 25 * time.Microsecond, 50 * time.Microsecond,
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Bounds returns the inclusive upper bounds of every histogram's buckets.
func Bounds() []time.Duration { return slices.Clone(bounds[:]) }

// Durations is a histogram. Its zero value is ready, and its methods are safe for concurrent use.
type Durations struct {
	// The sum is in tenths of a microsecond. In nanoseconds, 20,000 waiting fetches would overflow it in 11 days.
	sum     atomic.Uint64
	buckets [len(bounds) + 1]atomic.Uint64
}

const sumUnit = 100 * time.Nanosecond

// Observe counts one duration.
func (h *Durations) Observe(d time.Duration) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	h.buckets[i].Add(1)
	if d > 0 {
		h.sum.Add(uint64((d + sumUnit/2) / sumUnit))
	}
}

func (h *Durations) sample(m Metric, labels ...string) Sample {
	s := Sample{Metric: m, Labels: labels, Value: float64(h.sum.Load()) / float64(time.Second/sumUnit), Buckets: make([]uint64, len(h.buckets))}
	for i := range h.buckets {
		s.Buckets[i] = h.buckets[i].Load()
	}
	return s
}

// PutDurations gives the state of a histogram.
func (s *Scrape) PutDurations(m Metric, h *Durations, labels ...string) {
	s.put(h.sample(m, labels...))
}
