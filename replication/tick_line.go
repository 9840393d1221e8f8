package replication

import (
	"slices"
	"sync/atomic"
)

// tickLine has the replicas that need the next tick. It has no lock, because on a broker with many quiet partitions
// nearly every write joins it.
type tickLine struct {
	last atomic.Pointer[Replica]
}

// add is for a replica that is not in line, and that is not added again until take has returned it.
func (l *tickLine) add(r *Replica) {
	for {
		if r.ahead = l.last.Load(); l.last.CompareAndSwap(r.ahead, r) {
			return
		}
	}
}

// take empties the line, and returns it in order of arrival, in the memory of room.
func (l *tickLine) take(room []*Replica) []*Replica {
	line := room[:0]
	for r := l.last.Swap(nil); r != nil; {
		line = append(line, r)
		r, r.ahead = r.ahead, nil
	}
	slices.Reverse(line)
	return line
}
