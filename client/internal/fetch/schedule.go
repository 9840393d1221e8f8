package fetch

import (
	"math"
	"slices"
	"time"
)

// Policy chooses whose records are handed out next. It is asked as they are handed out, not as they are
// fetched, so a partition's backlog in the buffer never decides the order. It runs under the fetcher's lock.
type Policy interface {
	// next picks one of the ready cursors, or none for now, and bounds the records that it gives before the
	// policy is asked again.
	next(f *Fetcher, now time.Time) turn
	// patience is how long others wait for records that are known to be on their way.
	patience() time.Duration
}

// turn is a policy's choice.
type turn struct {
	cursor   *cursor
	limit    int
	account  *account // to charge, if any
	earliest float64  // in that account, the first turn of any level that has a backlog
}

// selective reports whether there is anything to choose by. If not, partitions take turns, a batch at a time.
func (f *Fetcher) selective() bool {
	return len(f.levels) > 1 || len(f.config.Topics) > 0 || f.aligning() || len(f.levels) == 1 && len(f.levels[0].parked) > 0
}

// take serves the ready cursors as the policy says. One that has given a whole batch goes to the back of the line.
func (f *Fetcher) take(limit int, sink Sink) (taken int, _ *Stop) {
	var now time.Time
	selective := f.selective()
	if selective {
		now = time.Now()
		f.expire(now)
		f.readmit(now)
	}
	for taken < limit && (selective || len(f.ready) > 0) {
		t := turn{limit: math.MaxInt}
		if !selective {
			t.cursor = f.ready[0]
		} else if t = f.config.Policy.next(f, now); t.cursor == nil {
			break
		}
		c := t.cursor
		given := c.give(min(t.limit, limit-taken), sink)
		if taken += given; selective && given > 0 {
			t.served(given, now)
		}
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
		if selective && c.buffered == 0 {
			c.drained(now)
		}
		c.advance(time.Now())
	}
	return taken, nil
}

func (t turn) served(records int, now time.Time) {
	c := t.cursor
	if c.waiting, c.level.served = now, now; t.account != nil {
		t.account.charge(c.level.rank, records, t.earliest)
	}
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

// expectation is a partition that has nothing buffered, and is worth a short wait.
type expectation struct {
	until time.Time
	// refill is its cursor, if its broker has said that there is more. Otherwise it is yet to answer at all.
	refill *cursor
}

// Announce says that a partition is about to be assigned, so that the others briefly wait for its first answer.
func (f *Fetcher) Announce(key Key) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.expect(key, nil, time.Now())
}

func (f *Fetcher) expect(key Key, refill *cursor, now time.Time) {
	until := now.Add(f.config.Policy.patience())
	f.awaited[key] = expectation{until, refill}
	f.alarm.Set(now, until)
}

// dismiss ends the wait for a partition.
func (f *Fetcher) dismiss(key Key) {
	if _, ok := f.awaited[key]; ok {
		delete(f.awaited, key)
		f.news.Fire()
	}
}

func (f *Fetcher) expire(now time.Time) {
	for key, e := range f.awaited {
		if now.Before(e.until) {
			f.alarm.Set(now, e.until)
		} else {
			delete(f.awaited, key)
		}
	}
}

// drained follows the last buffered record of a cursor. If it has more to fetch and others of its level wait for
// room, it gives way to them.
func (c *cursor) drained(now time.Time) {
	switch {
	case !c.behind || c.paused || c.parked || c.reached(c.fetched.offset):
	case len(c.level.parked) > 0:
		c.waitForRoom()
		c.fetcher.readmit(now)
	default:
		c.fetcher.expect(c.key, c, now)
	}
}
