package isr

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/record"
)

// Outcome is how a wait ended. After any outcome but Done, the write may or may not be committed later.
type Outcome int8

// The outcomes of a wait.
const (
	Done Outcome = iota
	// TooFewReplicas means that the ISR fell below its minimum first.
	TooFewReplicas
	TimedOut
	EpochEnded
)

// Answer is a write whose wait has ended.
type Answer[W any] struct {
	Write   W
	Outcome Outcome
}

// AwaitCommit answers w once the whole ISR has everything below end.
func (l *Leader[W]) AwaitCommit(w W, end record.Offset, deadline time.Time) {
	switch {
	case end <= l.watermark:
		l.answers = append(l.answers, Answer[W]{w, Done})
	case !l.HasMinimum():
		l.answers = append(l.answers, Answer[W]{w, TooFewReplicas})
	default:
		l.committing.add(waiting[W]{w, end, deadline})
	}
}

// AwaitStore answers w once the leader's own log counts as written below end.
func (l *Leader[W]) AwaitStore(w W, end record.Offset, deadline time.Time) {
	if end <= l.stored {
		l.answers = append(l.answers, Answer[W]{w, Done})
		return
	}
	l.storing.add(waiting[W]{w, end, deadline})
}

// Answers appends the answers that are due to into, and forgets them.
func (l *Leader[W]) Answers(into []Answer[W]) []Answer[W] {
	into = append(into, l.answers...)
	clear(l.answers)
	l.answers = l.answers[:0]
	return into
}

type waiting[W any] struct {
	write    W
	end      record.Offset
	deadline time.Time
}

// queue holds waiting writes in the order of their end offsets. The doors bound its length, by bounding
// the requests that they have in flight.
type queue[W any] struct {
	items []waiting[W]
	head  int
}

func (q *queue[W]) len() int { return len(q.items) - q.head }

func (q *queue[W]) add(w waiting[W]) {
	at := len(q.items)
	for at > q.head && q.items[at-1].end > w.end { // only a repeat of an earlier batch is out of order
		at--
	}
	q.items = slices.Insert(q.items, at, w)
}

// release answers the writes that end at or below upTo.
func (q *queue[W]) release(upTo record.Offset, outcome Outcome, into []Answer[W]) []Answer[W] {
	for ; q.head < len(q.items) && q.items[q.head].end <= upTo; q.head++ {
		into = append(into, Answer[W]{q.items[q.head].write, outcome})
	}
	if q.head >= q.len() {
		q.compact()
	}
	return into
}

// expire answers the writes whose deadline has passed.
func (q *queue[W]) expire(now time.Time, into []Answer[W]) []Answer[W] {
	q.compact()
	q.items = slices.DeleteFunc(q.items, func(w waiting[W]) bool {
		if now.Before(w.deadline) {
			return false
		}
		into = append(into, Answer[W]{w.write, TimedOut})
		return true
	})
	return into
}

func (q *queue[W]) compact() {
	q.items, q.head = slices.Delete(q.items, 0, q.head), 0
}
