package broker

import (
	"context"
	"sync"
	"time"
)

const (
	// measuringPatience is how long a caller waits for a measurement.
	measuringPatience = 4 * time.Second
	// A caller who can have a measurement that is younger than standInAge waits only standInPatience for a new one.
	standInAge, standInPatience = time.Minute, 500 * time.Millisecond
)

// onDemand is a measurement that is made only when somebody asks, and once for all who ask. It is made on a goroutine
// of its own, so that no caller is stuck with it on a disk or another broker.
type onDemand[T any] struct {
	measure func(context.Context) T
	// fresh is how long a result is given out before it is measured again.
	fresh  time.Duration
	wanted chan struct{}

	mu     sync.Mutex
	result T
	at     time.Time
	next   chan struct{} // closed at the next result
}

func newOnDemand[T any](fresh time.Duration, measure func(context.Context) T) *onDemand[T] {
	return &onDemand[T]{measure: measure, fresh: fresh, wanted: make(chan struct{}, 1), next: make(chan struct{})}
}

// run measures until ctx ends.
func (d *onDemand[T]) run(ctx context.Context) {
	for {
		select {
		case <-d.wanted:
		case <-ctx.Done():
			return
		}
		if _, age, _ := d.last(); age < d.fresh {
			continue
		}
		result := d.measure(ctx)
		d.mu.Lock()
		close(d.next)
		d.result, d.at, d.next = result, time.Now(), make(chan struct{})
		d.mu.Unlock()
	}
}

// get returns a recent result, which is shared and must not be changed.
func (d *onDemand[T]) get(ctx context.Context) (result T, ok bool) {
	last, age, next := d.last()
	if age < d.fresh {
		return last, true
	}
	patience := measuringPatience
	if age < standInAge {
		result, ok, patience = last, true, standInPatience
	}
	select {
	case d.wanted <- struct{}{}:
	default:
	}
	select {
	case <-next:
		result, _, _ = d.last()
		return result, true
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return result, ok
}

func (d *onDemand[T]) last() (result T, age time.Duration, next <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.result, time.Since(d.at), d.next
}
