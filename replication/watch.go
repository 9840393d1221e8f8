package replication

import (
	"slices"
	"sync"

	"github.com/sluicemq/sluice/internal/id"
)

// Watch tells one reader which of its partitions are worth reading again: those whose high watermark (and
// with it the last stable offset), ISR or role has changed.
//
// Add a partition before reading it, and no change is missed. One goroutine at a
// time may call its methods.
type Watch struct {
	set *Set
	// watched has nil for a partition of which the broker had no replica when it last looked.
	watched map[id.TopicPartition]*Replica
	wake    signal

	mu      sync.Mutex
	changed []id.TopicPartition
	marked  map[id.TopicPartition]struct{}
}

// NewWatch returns a watch of no partitions. It must be closed.
func (s *Set) NewWatch() *Watch {
	return &Watch{set: s, watched: map[id.TopicPartition]*Replica{}, marked: map[id.TopicPartition]struct{}{}, wake: newSignal()}
}

// C receives after a watched partition has changed.
func (w *Watch) C() <-chan struct{} { return w.wake }

// Add begins to watch a partition.
func (w *Watch) Add(tp id.TopicPartition) {
	if !w.attach(tp) {
		w.mark(tp) // so that Changed looks again, in case the replica appears before the caller's read
	}
}

// attach watches the broker's present replica, which is a new one if the partition has moved away and back. It
// reports whether there is one.
func (w *Watch) attach(tp id.TopicPartition) bool {
	r := w.set.Replica(tp)
	if r != nil && r == w.watched[tp] {
		return true
	}
	w.Remove(tp)
	w.watched[tp] = r
	if r == nil {
		return false
	}
	r.mu.Lock()
	r.watches = append(r.watches, w)
	r.mu.Unlock()
	return true
}

// Remove stops watching a partition.
func (w *Watch) Remove(tp id.TopicPartition) {
	if r := w.watched[tp]; r != nil {
		r.mu.Lock()
		r.watches = slices.DeleteFunc(r.watches, func(other *Watch) bool { return other == w })
		r.mu.Unlock()
	}
	delete(w.watched, tp)
}

// Changed appends to into the watched partitions that have changed since the last call.
func (w *Watch) Changed(into []id.TopicPartition) []id.TopicPartition {
	before := len(into)
	w.mu.Lock()
	for _, tp := range w.changed {
		delete(w.marked, tp)
		if _, ok := w.watched[tp]; ok {
			into = append(into, tp)
		}
	}
	w.changed = w.changed[:0]
	w.mu.Unlock()
	for _, tp := range into[before:] {
		w.attach(tp)
	}
	return into
}

// Close stops watching every partition.
func (w *Watch) Close() {
	for tp := range w.watched {
		w.Remove(tp)
	}
}

func (w *Watch) mark(tp id.TopicPartition) {
	w.mu.Lock()
	if _, ok := w.marked[tp]; !ok {
		w.marked[tp] = struct{}{}
		w.changed = append(w.changed, tp)
	}
	w.mu.Unlock()
	w.wake.raise()
}

func (r *Replica) notifyWatches() {
	for _, w := range r.watches {
		w.mark(r.tp)
	}
}

// WakeWatches tells every watch that all its partitions are worth reading again.
func (s *Set) WakeWatches() {
	for r := range s.Replicas() {
		r.mu.Lock()
		r.notifyWatches()
		r.mu.Unlock()
	}
}
