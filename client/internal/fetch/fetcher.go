// Package fetch keeps a bounded buffer of batches filled for each of a set of partitions, and hands their
// records out. It decides nothing about which partitions to read or where to begin.
//
// A link for each broker holds one stream, on which the broker pushes batches up to each partition's credit.
// One mutex guards all state, and is never held across I/O.
//
// Invariants:
//   - A cursor's position moves only when records are handed out, and only forward. Whatever arrives from
//     before it is dropped, so a change of leader neither repeats nor skips an offset.
//   - No record is handed out before its batch has passed its checksum.
//   - A cursor's error comes after all its records, and once.
//   - Which cursor gives next is the choice of a [Policy], which waits for no broker beyond its patience.
package fetch

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/alarm"
	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/priority"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// maxShare bounds the prefetch of one partition. More would not make it faster.
const maxShare = 4 << 20

// ErrClosed is the answer of a fetcher that has been closed.
var ErrClosed = fmt.Errorf("the reader is %w", cluster.ErrClosed)

// Config holds a fetcher's settings.
type Config struct {
	Prefetch  int
	Isolation sluicev1.Isolation
	// Patience is how long a partition may be unreadable before it is stopped, or 0 for no limit.
	Patience time.Duration
	Logger   *slog.Logger
	Observer Observer
	// Policy chooses whose records are handed out next. The default is [Weighted].
	Policy Policy
	// Topics ranks topics by name.
	Topics priority.Levels
}

// Key names a partition.
type Key struct {
	Topic     string
	Partition int32
}

// Span says which part of a partition to read.
type Span struct {
	Topic     *cluster.Topic
	Partition int32
	From      record.Offset
	Epoch     record.LeaderEpoch // of the batch before From, or NoLeaderEpoch
	End       record.Offset      // NoOffset for none
}

// Stop says why a partition cannot be read further.
type Stop struct {
	Key
	Position record.Offset
	// Divergence is where the log parts from what was read, or NoOffset if that is not the cause.
	Divergence record.Offset
	Err        error
}

// Source is a partition, and the name of its lane if it has one.
type Source struct {
	Key
	Lane string
}

// Sink takes records that follow each other in one batch. They are valid until it returns, and their bytes for ever.
type Sink func(from Source, epoch record.LeaderEpoch, records []record.Record)

// Fetcher reads a set of partitions.
type Fetcher struct {
	config  Config
	cluster *cluster.Cluster
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	tasks   sync.WaitGroup

	mu       sync.Mutex
	cursors  map[Key]*cursor
	expected int          // cursors that share the prefetch, with those still to come
	finished int          // cursors with an end that have nothing more to give
	ready    []*cursor    // those that may have records or an error, in turn
	news     alarm.Signal // for callers of Take
	room     alarm.Signal // for links, once buffered is below the limit again
	buffered int
	links    map[string]*link
	lastID   uint64

	levels  []*level // highest first
	slots   map[Key]*Slot
	account account
	awaited map[Key]expectation
	held    time.Duration
	alarm   alarm.Alarm // for when the policy would choose otherwise
}

// New starts a fetcher with no partitions.
func New(c *cluster.Cluster, config Config) *Fetcher {
	if config.Policy == nil {
		config.Policy = Weighted{}
	}
	f := &Fetcher{config: config, cluster: c, cursors: map[Key]*cursor{}, links: map[string]*link{}}
	f.slots, f.awaited = map[Key]*Slot{}, map[Key]expectation{}
	f.alarm = alarm.New(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.news.Fire()
	})
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.tasks.Go(f.followCluster)
	return f
}

// Close drops every partition, and ends calls of Take.
func (f *Fetcher) Close() {
	f.mu.Lock()
	f.cancel()
	f.alarm.Stop()
	for _, c := range f.cursors {
		c.remove()
	}
	f.mu.Unlock()
	f.tasks.Wait()
}

// Assign begins to read the spans. A partition that was being read starts again, and stays paused if it was.
func (f *Fetcher) Assign(spans ...Span) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return ErrClosed
	}
	cursors, now := make([]*cursor, len(spans)), time.Now()
	for i, span := range spans {
		c := newCursor(f, span)
		if old := f.cursors[c.key]; old != nil {
			c.paused = old.paused
			old.remove()
		}
		f.cursors[c.key], cursors[i] = c, c
		f.enter(c)
		f.expect(c.key, nil, now)
	}
	for _, c := range cursors { // only now, when each one's share is known
		c.advance(now)
	}
	return nil
}

// Expect shares the prefetch among at least n partitions, so that those which are assigned first leave room for
// the rest.
func (f *Fetcher) Expect(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.expected = n
}

// Unassign drops a partition and what was fetched for it.
func (f *Fetcher) Unassign(key Key) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dismiss(key)
	if c := f.cursors[key]; c != nil {
		c.remove()
		f.news.Fire()
	}
}

// Pause stops or resumes a partition. Pausing drops what was fetched for it, so that it holds no memory.
func (f *Fetcher) Pause(key Key, paused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.cursors[key]; c != nil && c.paused != paused {
		if c.paused = paused; paused {
			c.rewind()
			f.news.Fire() // it may have held others back
		} else if !c.done {
			f.expect(key, nil, time.Now())
		}
		c.advance(time.Now())
	}
}

// Hold keeps a partition's records and its error back, or lets them go again. It goes on fetching meanwhile.
func (f *Fetcher) Hold(key Key, held bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.cursors[key]; c != nil && c.held != held {
		if c.held = held; held {
			f.unlist(c)
		}
		c.advance(time.Now())
	}
}

// Fetched returns the offset up to which a partition has been fetched, or NoOffset if it is not assigned.
func (f *Fetcher) Fetched(key Key) record.Offset {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.cursors[key]; c != nil {
		return c.fetched.offset
	}
	return record.NoOffset
}

// Remaining returns what is left to hand out of a partition, if it is assigned.
func (f *Fetcher) Remaining(key Key) (Span, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.cursors[key]
	if c == nil {
		return Span{From: record.NoOffset, Epoch: record.NoLeaderEpoch, End: record.NoOffset}, false
	}
	return Span{Topic: c.topic, Partition: key.Partition, From: c.position.offset, Epoch: c.position.epoch, End: c.end}, true
}

// Take waits for records, and gives from 1 to limit of them to sink, which runs under the lock. Instead it may
// return a partition's [Stop], or [io.EOF] if every partition has an end and has nothing more to give.
func (f *Fetcher) Take(ctx context.Context, limit int, sink Sink) (*Stop, error) {
	for {
		f.mu.Lock()
		if err := ctx.Err(); err != nil {
			defer f.mu.Unlock()
			return nil, f.explain(err)
		}
		taken, stop := f.take(limit, sink)
		ended := f.finished > 0 && f.finished == len(f.cursors)
		if taken > 0 || stop != nil {
			f.mu.Unlock()
			return stop, nil
		}
		news := f.news.Wait()
		f.mu.Unlock()
		if ended {
			return nil, io.EOF
		}
		select {
		case <-news:
		case <-ctx.Done():
		case <-f.ctx.Done():
			return nil, ErrClosed
		}
	}
}

// Yield is what came of [Fetcher.TakeNow].
type Yield struct {
	Taken int
	Stop  *Stop
	// If there is neither, Ended says whether every partition has an end and nothing more to give, and News
	// is closed when it is worth trying again.
	Ended bool
	News  <-chan struct{}
}

// TakeNow is like [Fetcher.Take], but does not wait.
func (f *Fetcher) TakeNow(limit int, sink Sink) (y Yield) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if y.Taken, y.Stop = f.take(limit, sink); y.Taken == 0 && y.Stop == nil {
		y.Ended, y.News = f.finished == len(f.cursors), f.news.Wait()
	}
	return y
}

// Explain adds to the error of a wait that was in vain why a partition could not be read, if one could not.
func (f *Fetcher) Explain(err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.explain(err)
}

func (f *Fetcher) explain(err error) error {
	for _, c := range f.cursors {
		if c.trouble != nil && !c.done && !c.paused {
			return fmt.Errorf("%w, while %s/%d could not be read: %s", err, c.key.Topic, c.key.Partition, c.trouble.Error())
		}
	}
	return err
}

// share returns the bytes that one partition may prefetch. The shares add up to half the limit, which leaves
// the rest for the batch by which each may overdraw its credit.
func (f *Fetcher) share() int {
	return max(1, min(maxShare, f.config.Prefetch/2/max(f.expected, len(f.cursors))))
}

func (f *Fetcher) release(bytes int) {
	if f.buffered -= bytes; f.buffered < f.config.Prefetch {
		f.room.Fire()
	}
}

func (f *Fetcher) followCluster() {
	for {
		changed := f.cluster.Changed()
		f.mu.Lock()
		now := time.Now()
		for _, c := range f.cursors {
			c.retryAt = time.Time{}
			c.advance(now)
		}
		f.mu.Unlock()
		select {
		case <-changed:
		case <-f.ctx.Done():
			return
		}
	}
}
