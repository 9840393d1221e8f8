package fetch

import (
	"math"
	"time"
)

const (
	// answerPatience is how long the levels wait for a partition's first answer, or a higher one's next batch.
	answerPatience = 250 * time.Millisecond
	// contestedTurn is the most records that a level gives in a row while others wait.
	contestedTurn = 8
	// maxLead is the most records that a level pays back, after it has gone on while another's were being fetched.
	maxLead = 1 << 14
)

// Weighted serves the levels that have records in the ratio of their weights.
type Weighted struct{}

func (Weighted) patience() time.Duration { return answerPatience }

func (Weighted) next(f *Fetcher, _ time.Time) turn {
	s := f.survey()
	if s.unanswered {
		return turn{}
	}
	a := &f.account
	if s.only != nil {
		a = &s.only.account
	}
	t := turn{limit: math.MaxInt, account: a, earliest: math.Inf(1)}
	var chosen *level
	higherReady := false
	for _, l := range f.levels {
		if l.first == nil && !l.refilling {
			continue
		}
		if t.earliest = min(t.earliest, a.due(l.rank)); chosen != nil {
			t.limit = contestedTurn
		}
		// A level whose next batch is on its way is waited for by the lower ones, and catches up with the higher.
		if (l.first != nil || !higherReady) && (chosen == nil || a.due(l.rank) < a.due(chosen.rank)) {
			chosen = l
		}
		higherReady = higherReady || l.first != nil
	}
	if chosen != nil {
		t.cursor = chosen.first
	}
	return t
}

// account is fair queueing by virtual time. A record moves its level's next turn on by the inverse of the weight,
// and a level that was idle comes back at the present, with nothing saved up.
type account struct {
	present float64
	turns   map[rank]float64
}

func (a *account) due(r rank) float64 { return max(a.present, a.turns[r]) }

func (a *account) charge(r rank, records int, earliest float64) {
	// Beyond this the sums would lose precision, so the account starts again.
	const horizon = 1 << 32
	if a.turns == nil || a.present > horizon {
		*a, earliest = account{turns: map[rank]float64{}}, 0
	}
	start := a.due(r)
	a.present = max(earliest, start-maxLead/r.weight)
	a.turns[r] = start + float64(min(records, contestedTurn))/r.weight // what nobody else wanted is not owed
}

// Strict serves the highest level that has records, except that one which has waited for MaxWait gets a record in.
type Strict struct{ MaxWait time.Duration }

func (Strict) patience() time.Duration { return answerPatience }

func (p Strict) next(f *Fetcher, now time.Time) turn {
	s := f.survey()
	if s.unanswered {
		return turn{}
	}
	var highest, overdue *level
	longest := p.MaxWait - 1
	for _, l := range f.levels {
		if highest == nil && (l.first != nil || l.refilling) {
			highest = l
		}
		if l.first == nil {
			continue
		}
		waited := now.Sub(l.first.waiting)
		if s.only == nil {
			waited = min(waited, now.Sub(l.served))
		}
		if waited > longest {
			overdue, longest = l, waited
		} else if highest.first == nil {
			f.alarm.Set(now, now.Add(p.MaxWait-waited))
		}
	}
	switch {
	case overdue != nil:
		return turn{cursor: overdue.first, limit: 1}
	case highest != nil:
		return turn{cursor: highest.first, limit: math.MaxInt}
	default:
		return turn{}
	}
}

// survey is what the levels have to offer.
type survey struct {
	// only is the slot of all ready cursors, if they have one. It is then judged by its own history: while slots
	// are handled in parallel, one that has only low records must not use up the low turns of the others.
	only       *Slot
	unanswered bool
}

func (f *Fetcher) survey() (s survey) {
	for _, l := range f.levels {
		l.first, l.refilling = nil, false
	}
	for i, c := range f.ready {
		if c.level.first == nil {
			c.level.first = c
		}
		if i == 0 {
			s.only = c.slot
		} else if s.only != c.slot {
			s.only = nil
		}
	}
	for _, e := range f.awaited {
		if e.refill == nil {
			s.unanswered = true
		} else if !e.refill.slot.occupied {
			e.refill.level.refilling = true
		}
	}
	return s
}
