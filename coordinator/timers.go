package coordinator

import (
	"cmp"
	"container/heap"
	"time"
)

// Earlier returns the earlier of two times, of which a zero one means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Timers holds at most one deadline for each key. The zero value is empty.
type Timers[K cmp.Ordered] struct {
	byKey map[K]*timer[K]
	heap  timerHeap[K]
}

type timer[K cmp.Ordered] struct {
	key   K
	at    time.Time
	index int
}

// Set replaces a key's deadline. The zero time removes it.
func (t *Timers[K]) Set(key K, at time.Time) {
	switch old := t.byKey[key]; {
	case old != nil && at.IsZero():
		heap.Remove(&t.heap, old.index)
		delete(t.byKey, key)
	case old != nil:
		old.at = at
		heap.Fix(&t.heap, old.index)
	case !at.IsZero():
		if t.byKey == nil {
			t.byKey = map[K]*timer[K]{}
		}
		t.byKey[key] = &timer[K]{key: key, at: at}
		heap.Push(&t.heap, t.byKey[key])
	}
}

// NoLaterThan sets a key's deadline, unless it has an earlier one.
func (t *Timers[K]) NoLaterThan(key K, at time.Time) {
	if old := t.byKey[key]; old != nil {
		at = Earlier(old.at, at)
	}
	t.Set(key, at)
}

// Len returns the number of deadlines.
func (t *Timers[K]) Len() int { return len(t.heap) }

// Due returns the earliest deadline, or the zero time.
func (t *Timers[K]) Due() time.Time {
	if len(t.heap) == 0 {
		return time.Time{}
	}
	return t.heap[0].at
}

// Expired removes the deadlines that have come, and returns their keys in order of time and then of key.
func (t *Timers[K]) Expired(now time.Time) (keys []K) {
	for len(t.heap) > 0 && !now.Before(t.heap[0].at) {
		keys = append(keys, t.heap[0].key)
		t.Set(t.heap[0].key, time.Time{})
	}
	return keys
}

type timerHeap[K cmp.Ordered] []*timer[K]

func (h *timerHeap[K]) Len() int { return len(*h) }

func (h *timerHeap[K]) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.key, b.key)) < 0
}

func (h *timerHeap[K]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *timerHeap[K]) Push(x any) {
	t, _ := x.(*timer[K])
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap[K]) Pop() any {
	s := *h
	last := s[len(s)-1]
	s[len(s)-1], *h = nil, s[:len(s)-1]
	return last
}
