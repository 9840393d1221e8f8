package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/fetch"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

// Batch is the messages of one [Consumer.Poll], each partition's in order. Either loop over [Batch.All], or take
// [Batch.Messages] and say when they are done. Until then they hold back commits, and their partitions' moves.
type Batch struct {
	consumer *Consumer
	messages []Message
	claims   []*claim // of each message
}

// Len returns the number of messages.
func (b Batch) Len() int { return len(b.messages) }

// Messages returns the messages, for work in bulk or on other goroutines. They stay unfinished until they are
// given to [Consumer.Done] or a commit.
func (b Batch) Messages() []Message { return b.messages }

// All yields the messages, and each is finished when the loop's body has run to its end. If the loop is left
// early, or panics, that message and the rest are handed out again. It leaves out the messages of a partition that
// has meanwhile been revoked, paused or moved.
func (b Batch) All() iter.Seq[Message] {
	return func(yield func(Message) bool) {
		at := 0
		defer func() { b.abandon(at) }()
		for ; at < len(b.messages); at++ {
			if b.current(at) {
				if !yield(b.messages[at]) {
					return
				}
				b.finish(at)
			}
		}
	}
}

// current reports whether a message may still be worked on, and takes it back if not.
func (b Batch) current(i int) bool {
	c, cl, offset := b.consumer, b.claims[i], b.messages[i].Offset
	c.mu.Lock()
	defer c.mu.Unlock()
	if cl.leaving || cl.paused || cl.ended() || !c.sure(time.Now()) {
		c.putBack(cl, offset)
		return false
	}
	_, open := cl.ledger.search(offset)
	return open
}

func (b Batch) finish(i int) {
	c := b.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finish(b.claims[i], b.messages[i].Offset, time.Now())
}

// abandon takes back the messages from one on, which the application has seen and not finished.
func (b Batch) abandon(seen int) {
	if seen < len(b.messages) && b.consumer.config.atMostOnce {
		b.finish(seen)
	}
	b.putBack(seen)
}

func (b Batch) putBack(from int) {
	if from == len(b.messages) {
		return
	}
	b.consumer.mu.Lock()
	defer b.consumer.mu.Unlock()
	for i := from; i < len(b.messages); i++ {
		b.consumer.putBack(b.claims[i], b.messages[i].Offset)
	}
}

// Poll waits for messages, and returns at least one or else an error: a [*ReadError] for a partition that has
// stopped, [io.EOF] at the end of a consumer with [UntilEnd], [ErrClosed], one that matches ctx's, or what keeps
// the consumer out of its group. If that is a missing right, it may be called again, and goes on once it is granted.
func (c *Consumer) Poll(ctx context.Context) (Batch, error) { return c.PollUpTo(ctx, c.config.maxPoll) }

// PollUpTo is like [Consumer.Poll], and returns at most n messages, or one if n is less. A message that has been
// handed out cannot be overtaken by one of a higher priority, so take only as many as can be worked on.
func (c *Consumer) PollUpTo(ctx context.Context, n int) (Batch, error) {
	var b Batch
	err := c.poll(ctx, max(1, min(n, c.config.maxPoll)), &b)
	return b, err
}

// Messages yields messages one by one, and ends where Poll would return [io.EOF]. After a [*ReadError] the loop
// may go on; any other error is the last.
//
// A message is finished when the loop's body has run to its end. One at which the loop is left, or panics, is
// handed out again, unless it was first given to [Consumer.Done] or a commit.
func (c *Consumer) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		var b Batch
		defer func() { b.abandon(0) }()
		for {
			err := c.poll(ctx, 1, &b)
			if err == nil {
				if !yield(b.messages[0], nil) {
					return
				}
				b.finish(0)
				continue
			}
			_, stopped := errors.AsType[*ReadError](err)
			if !stopped && errors.Is(err, io.EOF) || !yield(Message{}, err) || !stopped {
				return
			}
		}
	}
}

func (c *Consumer) poll(ctx context.Context, limit int, into *Batch) error {
	for {
		if err := c.take(ctx, limit, false, into); err != nil {
			return err
		}
		if c.interceptBatch(ctx, into); into.Len() > 0 {
			return nil
		}
	}
}

// take waits for messages, and fills a batch with them. It leaves the batch empty after an error. For a handler,
// it takes one, and its partition gives no other until [Consumer.handled].
func (c *Consumer) take(ctx context.Context, limit int, forHandler bool, into *Batch) error {
	for {
		*into = Batch{consumer: c, messages: into.messages[:0], claims: into.claims[:0]}
		if err := c.gather(ctx, limit, forHandler, into); err != nil || !c.config.atMostOnce {
			return err
		}
		reserved, err := c.reserve(ctx, *into)
		if reserved {
			return nil
		}
		if into.putBack(0); forHandler {
			c.handled(into.claims[0])
		}
		into.messages = into.messages[:0]
		if err != nil && !errors.Is(err, ErrNotAssigned) && !errcode.Of(err).Retriable() {
			return err
		}
	}
}

func (c *Consumer) gather(ctx context.Context, limit int, forHandler bool, into *Batch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asking++; c.rejoining {
		c.changed.Fire()
	}
	now := time.Now()
	defer func() { c.asking, c.active = c.asking-1, now }()
	for {
		if err := c.obstacle(ctx); err != nil {
			return err
		}
		var y fetch.Yield
		if c.sure(now) {
			y = c.fetcher.TakeNow(limit, func(from fetch.Source, epoch record.LeaderEpoch, records []record.Record) {
				c.handOut(now, from, epoch, records, into)
			})
		}
		switch {
		case y.Taken > 0:
			c.lend(into, forHandler)
			return nil
		case y.Stop != nil:
			c.interrupted(c.claims[TopicPartition{y.Stop.Topic, Partition(y.Stop.Partition)}], readError(y.Stop))
			continue
		case y.Ended && c.atEnd():
			return io.EOF
		}
		changed := c.changed.Wait()
		c.mu.Unlock()
		select {
		case <-y.News:
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
		now = time.Now()
	}
}

// obstacle returns the error that comes before any message.
func (c *Consumer) obstacle(ctx context.Context) error {
	switch {
	case c.closed:
		return errConsumerClosed
	case ctx.Err() != nil:
		return c.fetcher.Explain(ctx.Err())
	case len(c.stops) > 0:
		stop := c.stops[0]
		c.stops = slices.Delete(c.stops, 0, 1)
		return stop
	case c.subscription != nil: // it lacked a right, and the next call tries to join again
		failure := c.failure
		c.failure = nil
		return failure
	default:
		return c.failure
	}
}

// atEnd reports whether the fetcher's partitions are all that there is to wait for.
func (c *Consumer) atEnd() bool {
	return c.config.untilEnd && c.settled && c.target != nil && len(c.claimsWhere(func(cl *claim) bool { return cl.locating })) == 0
}

// handOut enters records in their partition's ledger, and adds them to a batch.
func (c *Consumer) handOut(now time.Time, from fetch.Source, epoch record.LeaderEpoch, records []record.Record, into *Batch) {
	cl := c.claims[TopicPartition{from.Topic, Partition(from.Partition)}]
	if cl.ledger.len() == 0 {
		cl.progressed = now
	}
	cl.pinned = c.hold != nil
	into.messages, into.claims = slices.Grow(into.messages, len(records)), slices.Grow(into.claims, len(records))
	for i := range records {
		cl.ledger.add(records[i].Offset, epoch)
		into.messages, into.claims = append(into.messages, messageOf(from, epoch, &records[i])), append(into.claims, cl)
	}
}

// lend holds back the partitions that must give nothing more for now.
func (c *Consumer) lend(b *Batch, toHandler bool) {
	if toHandler {
		b.claims[0].handling, b.claims[0].slot = true, c.fetcher.Occupy(b.claims[0].key())
		c.handlers++
	}
	for _, cl := range b.claims {
		if toHandler || cl.ledger.len() >= maxUnfinished {
			c.gate(cl)
		}
	}
}

// reserve sees to it that a batch is committed before it is handed out. To spare a commit for each message, it
// commits up to a Poll's worth of those that have been fetched.
func (c *Consumer) reserve(ctx context.Context, b Batch) (reserved bool, err error) {
	covered := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i, cl := range b.claims {
			if _, open := cl.ledger.search(b.messages[i].Offset); !open || cl.dirty() || b.messages[i].Offset >= cl.staged.offset {
				return false
			}
		}
		return c.sure(time.Now())
	}
	if covered() {
		return true, nil
	}
	err = c.commit(ctx, func() {
		for i := b.Len() - 1; i >= 0; i-- {
			if cl, offset := b.claims[i], b.messages[i].Offset; offset >= cl.staged.offset && cl.placed && !cl.ended() {
				ahead := min(c.fetcher.Fetched(cl.key()), offset+1+Offset(c.config.maxPoll-b.Len()))
				cl.stage(markAt(max(offset+1, ahead)))
			}
		}
	})
	return err == nil && covered(), err
}
