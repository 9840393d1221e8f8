package isr

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/record"
)

// spansPerLag is the precision of lag. A follower may stay in the ISR that share of the limit too long,
// and never leaves early.
const spansPerLag = 32

// appendTimes remembers when the uncommitted part of the log was appended, in about spansPerLag spans.
type appendTimes struct {
	maxLag time.Duration
	spans  []span
}

// span covers the appends from the end of the span before it up to end.
type span struct {
	end         record.Offset
	first, last time.Time
}

func (a *appendTimes) add(now time.Time, end record.Offset) {
	if n := len(a.spans); n > 0 && now.Sub(a.spans[n-1].first) < a.maxLag/spansPerLag {
		a.spans[n-1].end, a.spans[n-1].last = end, now
		return
	}
	// Spans that are all overdue need not be told apart.
	if len(a.spans) > 1 && now.Sub(a.spans[1].last) > a.maxLag {
		a.spans = slices.Delete(a.spans, 0, 1)
	}
	a.spans = append(a.spans, span{end: end, first: now, last: now})
}

// forget drops the spans that lie wholly below offset.
func (a *appendTimes) forget(offset record.Offset) {
	a.spans = slices.Delete(a.spans, 0, a.holding(offset))
}

// overdue reports whether the record at offset was appended more than maxLag ago.
func (a *appendTimes) overdue(now time.Time, offset record.Offset) bool {
	i := a.holding(offset)
	return i < len(a.spans) && now.Sub(a.spans[i].last) > a.maxLag
}

func (a *appendTimes) holding(offset record.Offset) int {
	i := 0
	for i < len(a.spans) && a.spans[i].end <= offset {
		i++
	}
	return i
}
