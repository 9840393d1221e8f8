package fetch

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/alarm"
	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// warnAfter is the number of failures in a row, about a second's worth, at which they are logged.
const warnAfter = 10

// mark is a place in a log, with the epoch of the batch before it, by which a leader can tell whether its log
// is the same up to there.
type mark struct {
	offset record.Offset
	epoch  record.LeaderEpoch
}

// cursor reads one span of one partition.
type cursor struct {
	fetcher *Fetcher
	key     Key
	topic   *cluster.Topic
	end     record.Offset
	alarm   alarm.Alarm

	position mark            // of the next record to hand out
	records  []record.Record // what is left of the batch that is being handed out
	current  record.Batch    // that batch
	scratch  []record.Record
	batches  []record.Batch // those after it
	fetched  mark           // where they end
	buffered int            // their bytes, and those of current

	link   *link // nil while it is not open at a broker
	id     uint64
	leader cluster.Leader // at which it is open
	credit int            // what the broker has left, once all that is under way has arrived

	trouble  error // why it could not be read, since troubled
	troubled time.Time
	failures int
	retryAt  time.Time

	failure    error // ends it, once its batches are handed out
	divergence record.Offset
	paused     bool
	held       bool // it fetches, but hands out nothing
	listed     bool // on the fetcher's ready list
	done       bool

	lane      string
	level     *level
	slot      *Slot
	behind    bool             // its broker has more than was fetched
	parked    bool             // the policy has dropped its buffer, and it fetches nothing
	waiting   time.Time        // when it last gave a record, or got one after having none
	clock     record.Timestamp // of its next record, or else its last
	heldSince time.Time        // while it is too far ahead in time
}

func newCursor(f *Fetcher, span Span) *cursor {
	start := mark{span.From, span.Epoch}
	c := &cursor{
		fetcher: f, key: Key{span.Topic.Name, span.Partition}, topic: span.Topic, end: span.End,
		position: start, fetched: start, divergence: record.NoOffset, clock: record.NoTimestamp,
	}
	c.alarm = alarm.New(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		c.advance(time.Now())
	})
	return c
}

func (c *cursor) reached(offset record.Offset) bool {
	return c.end != record.NoOffset && offset >= c.end
}

// advance does whatever is due. It follows every change of state.
func (c *cursor) advance(now time.Time) {
	f := c.fetcher
	if c.done {
		return
	}
	if c.buffered == 0 {
		c.position = c.fetched // past any gap
	}
	if c.reached(c.position.offset) {
		c.finish()
		return
	}
	if c.paused || c.parked || c.failure != nil || c.reached(c.fetched.offset) {
		c.disconnect()
		f.dismiss(c.key)
	} else {
		c.connect(now)
	}
	if !c.listed && !c.paused && !c.held && !c.slot.occupied && (c.buffered > 0 || c.failure != nil) {
		c.listed = true
		f.ready = append(f.ready, c)
		f.news.Fire()
	}
}

// connect keeps the cursor open at its leader, with credit.
func (c *cursor) connect(now time.Time) {
	f := c.fetcher
	view := f.cluster.View()
	topic := view.Current(c.topic)
	if topic == nil {
		c.disconnect()
		c.failure = view.Deleted(c.topic)
		return
	}
	leader := topic.Leaders[c.key.Partition]
	if leader != c.leader {
		c.disconnect()
		c.leader, c.failures, c.retryAt = leader, 0, time.Time{}
	}
	if leader.Address == "" {
		c.note(now, topic.NoLeader(c.key.Partition))
	}
	if c.trouble != nil && f.config.Patience > 0 {
		deadline := c.troubled.Add(f.config.Patience)
		if !now.Before(deadline) {
			c.disconnect()
			c.failure = c.trouble
			return
		}
		c.alarm.Set(now, deadline)
	}
	share := f.share()
	switch more := share - c.buffered - c.credit; {
	case c.link != nil:
		// While others of its level wait for room it must run dry, which is when it gives way to them.
		if 2*more >= share && (c.buffered == 0 || len(c.level.parked) == 0) {
			c.credit += more
			c.link.grant(c, more)
		}
	case leader.Address == "":
	case now.Before(c.retryAt):
		c.alarm.Set(now, c.retryAt)
	default:
		c.credit = max(0, share-c.buffered)
		f.link(leader.Address).open(c)
	}
}

func (c *cursor) disconnect() {
	if c.link != nil {
		c.link.close(c)
	}
}

func (c *cursor) note(now time.Time, trouble error) {
	if c.trouble == nil {
		c.troubled = now
	}
	c.trouble = trouble
}

// interrupted takes the error with which the broker's side of the cursor has ended.
func (c *cursor) interrupted(now time.Time, err error) {
	c.disconnect()
	err = c.fetcher.cluster.View().Explain(c.topic, err)
	if c.observe(nil, record.NoOffset, err); !errcode.Of(err).Retriable() {
		c.failure = err
		return
	}
	c.note(now, err)
	if c.failures++; c.failures == warnAfter {
		c.fetcher.config.Logger.Warn("A partition cannot be read, and is being retried",
			"topic", c.key.Topic, "partition", c.key.Partition, "error", err)
	}
	c.retryAt = now.Add(cluster.Brisk.After(c.failures))
}

// receive takes a result that has no error from the broker.
func (c *cursor) receive(d *delivery, now time.Time) {
	c.trouble, c.failures = nil, 0
	if len(d.batches) > 0 && c.crowdedOut() {
		c.waitForRoom()
		return
	}
	empty, had := c.buffered == 0, len(c.batches)
	sieve := newSieve(d.Aborted)
	for _, b := range d.batches {
		c.credit -= len(b)
		dropped := sieve.drops(b)
		if b.NextOffset() <= c.fetched.offset {
			continue
		}
		c.fetched = mark{b.NextOffset(), b.LeaderEpoch()}
		if !dropped {
			c.batches = append(c.batches, b)
			c.buffered += len(b)
			c.level.buffered += len(b)
			c.fetcher.buffered += len(b)
		}
	}
	if c.failure = d.damage; d.damage == nil && d.Next > c.fetched.offset {
		c.fetched = mark{d.Next, record.NoLeaderEpoch} // the last batch's epoch may end inside the gap
	}
	end := d.LastStable
	if c.fetcher.config.Isolation != sluicev1.Isolation_ISOLATION_READ_COMMITTED {
		end = d.HighWatermark
	}
	c.observe(c.batches[had:], end, d.damage)
	if c.behind = c.fetched.offset < end; c.buffered > 0 || !c.behind && end != record.NoOffset {
		c.fetcher.dismiss(c.key)
	}
	if empty && c.buffered > 0 {
		c.waiting = now
	}
}

// give hands out up to limit records of one batch.
func (c *cursor) give(limit int, sink Sink) int {
	if c.current == nil && !c.unpack() {
		return 0
	}
	epoch, n := c.current.LeaderEpoch(), min(limit, len(c.records))
	if n > 0 {
		sink(Source{c.key, c.lane}, epoch, c.records[:n])
		c.clock = c.records[n-1].Timestamp
		c.position = mark{c.records[n-1].Offset + 1, epoch}
		clear(c.records[:n])
		c.records = c.records[n:]
	}
	if len(c.records) == 0 {
		c.position = mark{c.current.NextOffset(), epoch}
		c.release(len(c.current))
		c.current = nil
	}
	return n
}

// unpack makes the next batch the current one, and reports whether there is one.
func (c *cursor) unpack() bool {
	if len(c.batches) == 0 {
		return false
	}
	b := c.batches[0]
	c.scratch = c.scratch[:0]
	for r, err := range b.Records() {
		if err != nil {
			c.rewind()
			c.failure = errcode.New(errcode.Of(err), "the batch at offset %d cannot be decoded: %w", b.BaseOffset(), err)
			return false
		}
		c.scratch = append(c.scratch, r)
	}
	c.batches[0], c.batches = nil, c.batches[1:]
	c.current, c.records = b, c.scratch[c.search(c.position.offset):]
	if c.reached(b.NextOffset()) {
		c.records = c.records[:len(c.records)-(len(c.scratch)-c.search(c.end))]
	}
	return true
}

// search returns the index in scratch of the first record at or after offset.
func (c *cursor) search(offset record.Offset) int {
	i, _ := slices.BinarySearchFunc(c.scratch, offset, func(r record.Record, o record.Offset) int { return cmp.Compare(r.Offset, o) })
	return i
}

// rewind drops all that was fetched and not handed out. What went wrong further on will be met again.
func (c *cursor) rewind() {
	c.disconnect()
	c.release(c.buffered)
	c.records, c.scratch, c.current, c.batches = nil, nil, nil, nil
	c.fetched, c.trouble = c.position, nil
	if !c.done {
		c.failure, c.divergence = nil, record.NoOffset
	}
}

func (c *cursor) release(bytes int) {
	c.buffered -= bytes
	c.level.buffered -= bytes
	c.fetcher.release(bytes)
}

// finish ends the cursor for good. It keeps its position.
func (c *cursor) finish() {
	if c.done {
		return
	}
	c.done = true
	c.rewind()
	c.alarm.Stop()
	c.fetcher.unlist(c)
	c.fetcher.dismiss(c.key)
	if c.endHold(time.Now()); c.parked {
		c.parked, c.level.parked = false, slices.DeleteFunc(c.level.parked, func(other *cursor) bool { return other == c })
	}
	if c.end != record.NoOffset {
		c.position.offset = min(c.position.offset, c.end)
		c.fetcher.finished++
		c.fetcher.news.Fire()
	}
}

func (c *cursor) remove() {
	c.finish()
	if c.end != record.NoOffset {
		c.fetcher.finished--
	}
	delete(c.fetcher.cursors, c.key)
	c.fetcher.leave(c)
}
