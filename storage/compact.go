package storage

import (
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/record"
)

// errOvertaken ends a pass whose log has been cut back, since what it has read may no longer be there.
var errOvertaken = errors.New("the log has changed")

// Compaction is one pass over the sealed segments below a log's last stable offset. It first reads the keys of
// what is new, and then writes the segments anew, oldest first and as few as fit. It may run beside any other call.
//
// The order is what makes a crash harmless at any point: a record goes before the tombstone or marker that cancels
// it, and that goes only in a later pass.
type Compaction struct {
	log    *Log
	policy CompactionPolicy
	config Config
	cuts   uint64

	at, end   record.Offset
	rewriting bool
	sieve     sieve
	draft     *draft
	chunk     []byte
}

// Step does a bounded part of the pass. After an error or done, the pass is over and has left nothing behind.
func (c *Compaction) Step(now time.Time) (done bool, err error) {
	switch {
	case !c.rewriting:
		err = c.readKeys()
	case c.at < c.end:
		err = c.rewrite()
	default:
		done, err = true, c.finish(record.TimestampOf(now))
	}
	if err == nil {
		return done, nil
	}
	c.Abandon()
	if errors.Is(err, errOvertaken) || !locked(c.log, c.stands) {
		return true, nil
	}
	return true, diskError(c.log, "compact", err)
}

// Abandon ends the pass where it is. The segments that it has replaced stay so.
func (c *Compaction) Abandon() {
	if c.draft != nil {
		c.draft.discard()
		c.draft = nil
	}
}

// stands is for a caller that holds the log's mutex.
func (c *Compaction) stands() bool { return c.log.cuts == c.cuts && c.log.gone == nil }

// look reads the log, as long as it is the one that the pass began with.
func (c *Compaction) look(at func(r *reading) error) error {
	return c.log.read(func(r reading) error {
		if !locked(c.log, c.stands) {
			return errOvertaken
		}
		return at(&r)
	})
}

// load fills the chunk with the next batches of one segment. If retention has deleted those, it moves on to the
// first that is left, and the chunk is empty.
func (c *Compaction) load() (source view, next record.Offset, err error) {
	err = c.look(func(r *reading) error {
		var ok bool
		c.chunk, next = c.chunk[:0], c.at
		if source, ok = r.segmentAt(c.at); !ok {
			next = locked(c.log, c.log.firstBase)
			return nil
		}
		c.chunk = slices.Grow(c.chunk, int(min(source.size, int64(c.policy.StepBytes))))
		if err := r.eachBatch(source, c.at, source.end, func(b record.Batch) (bool, error) {
			c.chunk, next = append(c.chunk, b...), b.NextOffset()
			return len(c.chunk) < c.policy.StepBytes, nil
		}); err != nil {
			return err
		}
		aborted, err := r.abortedIn(c.at, next)
		c.sieve.expect(aborted)
		return err
	})
	return source, next, err
}

// firstBase is for a caller that holds mu.
func (l *Log) firstBase() record.Offset {
	if len(l.segments) == 0 {
		return l.marks.end
	}
	return l.segments[0].base
}

func (c *Compaction) readKeys() error {
	if c.at >= c.sieve.mapped {
		return c.beginRewriting()
	}
	_, next, err := c.load()
	for rest, fitted := c.chunk, true; len(rest) > 0 && fitted && err == nil; {
		b := record.Batch(rest[:record.Batch(rest).Size()])
		fitted, err = c.sieve.note(b, c.at)
		rest = rest[len(b):]
	}
	c.at = next
	return err
}

// beginRewriting sets the pass to end with the last segment whose keys it has, in whole or in part.
func (c *Compaction) beginRewriting() error {
	// A crash may bring back the old segments, which must then be as durable as the new.
	if locked(c.log, func() bool { return c.log.saved.end < c.end }) {
		if err := c.log.Checkpoint(); err != nil {
			return err
		}
	}
	c.rewriting = true
	return c.look(func(r *reading) (err error) {
		last, ok := r.segmentAt(c.sieve.mapped - 1)
		if c.at = locked(c.log, c.log.firstBase); !ok {
			c.end = c.at
			return nil
		}
		c.end = last.end
		c.sieve.closing, err = r.historyAt(c.end)
		return err
	})
}

func (c *Compaction) rewrite() error {
	source, next, err := c.load()
	if err != nil {
		return err
	}
	if first := locked(c.log, c.log.firstBase); len(c.chunk) == 0 || c.draft != nil && c.draft.base < first {
		c.Abandon()
		c.at = first
		return nil
	}
	if c.draft == nil {
		if err := c.beginDraft(source); err != nil {
			return err
		}
	}
	if c.at == source.base {
		c.draft.sources = append(c.draft.sources, source.segment)
	}
	for rest := c.chunk; len(rest) > 0; {
		b := record.Batch(rest[:record.Batch(rest).Size()])
		left, needed, err := c.sieve.sift(b)
		if err != nil {
			return err
		}
		c.draft.take(b, left, needed)
		rest = rest[len(b):]
	}
	if c.at = next; next < source.end || c.mergesWithNext() {
		return c.draft.write()
	}
	defer c.Abandon()
	return c.draft.install(c)
}

func (c *Compaction) beginDraft(first view) error {
	err := c.look(func(r *reading) error {
		h, err := r.historyAt(first.base)
		c.sieve.opening = h.producers
		return err
	})
	if err == nil {
		c.draft, err = c.log.newDraft(first.extent, c.config.IndexInterval)
	}
	return err
}

// mergesWithNext reports whether the next segment fits the draft even if all of it stays.
func (c *Compaction) mergesWithNext() bool {
	l, d := c.log, c.draft
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.segmentFor(c.at)
	if c.at >= c.end || i < 0 {
		return false
	}
	next, span := l.segments[i], record.Timestamp(c.policy.MergeSpan.Milliseconds())
	return d.size+next.size <= c.config.SegmentBytes && len(d.index) < maxIndexEntries/2 &&
		(span <= 0 || d.newest < 0 || next.newest < 0 || d.newest/span == next.newest/span)
}

// finish needs no checkpoint of its own: if the next is lost, the pass is only made again.
func (c *Compaction) finish(now record.Timestamp) error {
	l, s := c.log, &c.sieve
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.stands() {
		return errOvertaken
	}
	l.compacted, l.due = l.compacted.after(now, s.mapped, s.purged, s.lingering), true
	return nil
}
