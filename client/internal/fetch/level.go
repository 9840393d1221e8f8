package fetch

import (
	"cmp"
	"slices"
	"time"
)

// rank is what a partition's priority comes to. Lower numbers go first.
type rank struct {
	topic int
	// lane counts from the topic's default lane, so that a topic without lanes ranks with the default ones.
	lane   int
	weight float64
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.topic, other.topic), cmp.Compare(r.lane, other.lane), cmp.Compare(other.weight, r.weight))
}

// level is the cursors of one rank. Each level has its own part of the buffer, so that none can crowd out another.
type level struct {
	rank     rank
	cursors  int
	buffered int
	parked   []*cursor // those that wait for room, in turn
	served   time.Time

	// Set by each survey.
	first     *cursor // of those that are ready
	refilling bool
}

// Slot is the partitions that may have records with the same key: the lanes of a slot, in each of the ranked topics.
type Slot struct {
	name     Key // its topic is empty if it spans the ranked ones
	cursors  []*cursor
	occupied bool
	account  account
}

// enter gives a new cursor its level and its slot.
func (f *Fetcher) enter(c *cursor) {
	lanes, partition := c.topic.Lanes, int(c.key.Partition)
	r, name := rank{topic: len(f.config.Topics), weight: 1}, Key{c.key.Topic, int32(partition / lanes.Width())}
	if i := f.config.Topics.Index(c.key.Topic); i >= 0 {
		r.topic, r.weight, name.Topic = i, float64(f.config.Topics[i].Weight), ""
	}
	if lane := partition % lanes.Width(); len(lanes.Levels) > 0 {
		r.lane = lane - lanes.Default
		r.weight *= float64(lanes.Levels[lane].Weight) / float64(lanes.Levels.Total())
	}
	i, found := slices.BinarySearchFunc(f.levels, r, func(l *level, r rank) int { return l.rank.compare(r) })
	if !found {
		f.levels = slices.Insert(f.levels, i, &level{rank: r})
	}
	if f.slots[name] == nil {
		f.slots[name] = &Slot{name: name}
	}
	c.level, c.slot, c.lane = f.levels[i], f.slots[name], lanes.Name(partition)
	c.level.cursors++
	c.slot.cursors = append(c.slot.cursors, c)
}

func (f *Fetcher) leave(c *cursor) {
	if c.level.cursors--; c.level.cursors == 0 {
		f.levels = slices.DeleteFunc(f.levels, func(l *level) bool { return l == c.level })
	}
	c.slot.cursors = slices.DeleteFunc(c.slot.cursors, func(other *cursor) bool { return other == c })
	f.forget(c.slot)
}

func (f *Fetcher) forget(s *Slot) {
	if len(s.cursors) == 0 && !s.occupied {
		delete(f.slots, s.name)
	}
}

// Occupy holds back every partition in the slot of the given one, until [Fetcher.Vacate]. It returns nil for a
// partition that is a slot by itself.
func (f *Fetcher) Occupy(key Key) *Slot {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.cursors[key]
	if c == nil || c.lane == "" && c.slot.name.Topic != "" {
		return nil
	}
	c.slot.occupied = true
	for _, other := range c.slot.cursors {
		f.unlist(other)
	}
	return c.slot
}

// Vacate lets the partitions of a slot go on.
func (f *Fetcher) Vacate(s *Slot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.occupied = false
	now := time.Now()
	for _, c := range s.cursors {
		c.advance(now)
	}
	f.forget(s)
}

func (f *Fetcher) full(l *level) bool {
	return l.buffered > 0 && l.buffered >= f.config.Prefetch/len(f.levels)
}

// crowdedOut reports whether a cursor must leave what has come for it, because others fill its level. Credit alone
// cannot keep a level within its part: every partition may overdraw by a batch.
func (c *cursor) crowdedOut() bool {
	f := c.fetcher
	return c.buffered == 0 && f.selective() && !f.aligning() && f.full(c.level)
}

// park drops what a cursor has fetched, and fetches no more until it is unparked.
func (c *cursor) park() {
	c.rewind()
	c.parked = true
	c.fetcher.unlist(c)
}

func (c *cursor) waitForRoom() {
	c.park()
	c.level.parked = append(c.level.parked, c)
}

func (c *cursor) unpark(now time.Time) {
	c.parked = false
	c.fetcher.expect(c.key, c, now)
	c.advance(now)
}

// readmit lets each level that has room fetch for one more of its parked cursors. One that is paused does not count.
func (f *Fetcher) readmit(now time.Time) {
	for _, l := range f.levels {
		for len(l.parked) > 0 && !f.full(l) && !f.refilling(l) {
			c := l.parked[0]
			l.parked = slices.Delete(l.parked, 0, 1)
			c.unpark(now)
		}
	}
}

func (f *Fetcher) refilling(l *level) bool {
	for _, e := range f.awaited {
		if e.refill != nil && e.refill.level == l {
			return true
		}
	}
	return false
}
