package frame

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// Budget bounds the memory that all connections together hold for requests. A request is charged as its buffer
// grows, not by the size that it claims. One request at a time may overdraw, so that half-read ones can never
// all be waiting for each other: the true bound is the limit plus one request.
type Budget struct {
	free    atomic.Int64
	waiting atomic.Int32 // len(queue); while it is 0, taking and giving back need no lock

	mu        sync.Mutex
	queue     []*waiter // oldest first
	overdrawn bool
}

type waiter struct {
	size      int
	overdraws bool
	granted   chan struct{}
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget {
	b := new(Budget)
	b.free.Store(int64(limit))
	return b
}

func (b *Budget) contended() bool { return b.waiting.Load() > 0 }

func (b *Budget) tryTake(n int) bool {
	for {
		free := b.free.Load()
		if free < int64(n) {
			return false
		}
		if b.free.CompareAndSwap(free, free-int64(n)) {
			return true
		}
	}
}

// admit lets in every waiter that fits. The overdraft goes to the oldest that does not, so a large request is
// not passed by small ones for ever. The caller holds mu.
func (b *Budget) admit() {
	b.queue = slices.DeleteFunc(b.queue, func(w *waiter) bool {
		if !b.tryTake(w.size) {
			if b.overdrawn {
				return false
			}
			b.overdrawn, w.overdraws = true, true
		}
		close(w.granted)
		return true
	})
	b.waiting.Store(int32(len(b.queue)))
}

// loan is what one request has from the budget.
type loan struct {
	budget    *Budget
	size      int // in all
	charged   int // the part of size that was taken from free; the rest is overdraft
	overdraws bool
}

// grow waits until the loan can be n bytes larger.
func (l *loan) grow(ctx context.Context, n int) error {
	b := l.budget
	if l.overdraws || b.tryTake(n) {
		l.add(n)
		return nil
	}
	w := &waiter{size: n, granted: make(chan struct{})}
	b.mu.Lock()
	b.queue = append(b.queue, w)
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
	l.add(n)
	return nil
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

func (l *loan) add(n int) {
	l.size += n
	if !l.overdraws {
		l.charged += n
	}
}

func (l *loan) repay() {
	if l.size == 0 {
		return
	}
	b := l.budget
	b.free.Add(int64(l.charged))
	if l.overdraws || b.contended() {
		b.mu.Lock()
		b.overdrawn = b.overdrawn && !l.overdraws
		b.admit()
		b.mu.Unlock()
	}
	*l = loan{budget: b}
}
