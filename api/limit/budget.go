package limit

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// OrdinaryRequest is the size of the largest request that clients send by default, with some to spare. Larger ones
// leave the last quarter of a budget to the others.
const OrdinaryRequest = 1280 << 10

// Budget bounds the memory that all connections together hold for requests. One loan at a time may overdraw, so that
// half-read requests can never all be waiting for each other: the true bound is the limit plus one request.
type Budget struct {
	kept    int64 // for ordinary requests
	free    atomic.Int64
	waiting atomic.Int32 // len(queue); while it is 0, taking and giving back need no lock

	mu        sync.Mutex
	queue     []*waiter // of the smallest request first
	arrivals  uint64
	overdrawn bool
}

type waiter struct {
	size, whole int
	arrival     uint64
	overdraws   bool
	granted     chan struct{}
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget {
	b := &Budget{kept: int64(limit / 4)}
	b.free.Store(int64(limit))
	return b
}

// Contended reports whether anybody waits for memory.
func (b *Budget) Contended() bool { return b.waiting.Load() > 0 }

// Free returns the bytes that are not lent.
func (b *Budget) Free() int { return int(b.free.Load()) }

func (b *Budget) tryTake(n, whole int) bool {
	need := int64(n)
	if whole > OrdinaryRequest {
		need += b.kept
	}
	for {
		free := b.free.Load()
		if free < need {
			return false
		}
		if b.free.CompareAndSwap(free, free-int64(n)) {
			return true
		}
	}
}

// admit lets in every waiter that fits, the smallest requests first, so that none waits behind a crowd of larger ones
// that stall. The overdraft goes to the oldest that is left, so a large request is not passed for ever. The caller
// holds mu.
func (b *Budget) admit() {
	b.queue = slices.DeleteFunc(b.queue, func(w *waiter) bool {
		fits := b.tryTake(w.size, w.whole)
		if fits {
			close(w.granted)
		}
		return fits
	})
	if !b.overdrawn && len(b.queue) > 0 {
		oldest := slices.MinFunc(b.queue, func(v, w *waiter) int { return cmp.Compare(v.arrival, w.arrival) })
		b.queue = slices.DeleteFunc(b.queue, func(w *waiter) bool { return w == oldest })
		b.overdrawn, oldest.overdraws = true, true
		close(oldest.granted)
	}
	b.waiting.Store(int32(len(b.queue)))
}

// withdraw takes w out of the queue, and reports false if it has been let in already.
func (b *Budget) withdraw(w *waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.Index(b.queue, w)
	if at >= 0 {
		b.queue = slices.Delete(b.queue, at, at+1)
		b.waiting.Add(-1)
	}
	return at >= 0
}

// Loan is what one request or connection has from a budget. One goroutine at a time uses it.
type Loan struct {
	budget    *Budget
	size      int // in all
	charged   int // the part of size that was taken from free
	overdraws bool
}

// Loan returns a loan of nothing.
func (b *Budget) Loan() Loan { return Loan{budget: b} }

// Size returns the bytes that are lent.
func (l *Loan) Size() int { return l.size }

// Grow waits until the loan can be n bytes larger, for a request of whole bytes.
func (l *Loan) Grow(ctx context.Context, n, whole int) error {
	b := l.budget
	if l.overdraws || b.tryTake(n, whole) {
		l.add(n, !l.overdraws)
		return nil
	}
	w := &waiter{size: n, whole: whole, granted: make(chan struct{})}
	b.mu.Lock()
	b.arrivals++
	w.arrival = b.arrivals
	at, _ := slices.BinarySearchFunc(b.queue, whole+1, func(w *waiter, whole int) int { return cmp.Compare(w.whole, whole) })
	b.queue = slices.Insert(b.queue, at, w)
	b.waiting.Add(1) // before admit looks at free, so that a repayment cannot slip between the two
	b.admit()
	b.mu.Unlock()

	select {
	case <-w.granted:
	case <-ctx.Done():
		if b.withdraw(w) {
			return context.Cause(ctx)
		}
	}
	l.overdraws = w.overdraws
	l.add(n, !l.overdraws)
	return nil
}

// Force makes the loan n bytes larger at once. What the budget cannot spare is not taken from it, and the caller must
// bound that by other means.
func (l *Loan) Force(n int) { l.add(n, l.budget.tryTake(n, l.size+n)) }

// Join adds another loan from the same budget, which must not be used again.
func (l *Loan) Join(other Loan) {
	l.size, l.charged, l.overdraws = l.size+other.size, l.charged+other.charged, l.overdraws || other.overdraws
}

func (l *Loan) add(n int, charged bool) {
	l.size += n
	if charged {
		l.charged += n
	}
}

// Shrink gives back all but size bytes, and first those that the budget did not have.
func (l *Loan) Shrink(size int) {
	if size >= l.size {
		return
	}
	b, repaid := l.budget, max(l.charged-size, 0)
	l.size, l.charged = size, l.charged-repaid
	b.free.Add(int64(repaid))
	solvent := l.overdraws && l.size == l.charged
	if solvent || b.Contended() {
		b.mu.Lock()
		if solvent {
			b.overdrawn, l.overdraws = false, false
		}
		b.admit()
		b.mu.Unlock()
	}
}
