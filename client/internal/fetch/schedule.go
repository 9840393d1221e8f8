package fetch

import (
	"math"
	"slices"
	"time"
)

// Policy chooses whose records are handed out next. It is asked as they are handed out, not as they are
// fetched, so a partition's backlog in the buffer never decides the order. It runs under the fetcher's lock.
type Policy interface {
	// next picks one of the cursors that have something to give, which are in the order in which they began to
	// wait, and bounds the records that it gives before the policy is asked again.
	next(ready []*cursor) (index, limit int)
}

// RoundRobin serves the partitions in turn, a batch at a time.
type RoundRobin struct{}

func (RoundRobin) next([]*cursor) (index, limit int) { return 0, math.MaxInt }

// take serves the ready cursors as the policy says. One that has given a whole batch goes to the back of the line.
func (f *Fetcher) take(limit int, sink Sink) (taken int, _ *Stop) {
	for taken < limit && len(f.ready) > 0 {
		i, most := f.config.Policy.next(f.ready)
		c := f.ready[i]
		taken += c.give(min(most, limit-taken), sink)
		if len(c.records) > 0 {
			continue
		}
		if c.failure != nil && len(c.batches) == 0 && !c.reached(c.position.offset) {
			if taken > 0 {
				break
			}
			c.finish()
			return 0, &Stop{Key: c.key, Position: c.position.offset, Divergence: c.divergence, Err: c.failure}
		}
		f.unlist(c)
		c.advance(time.Now())
	}
	return taken, nil
}

func (f *Fetcher) unlist(c *cursor) {
	if !c.listed {
		return
	}
	c.listed = false
	if i := slices.Index(f.ready, c); i > 0 {
		f.ready = slices.Delete(f.ready, i, i+1)
	} else {
		f.ready[0], f.ready = nil, f.ready[1:]
	}
}
