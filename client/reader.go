package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/client/internal/fetch"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

// Reader reads the committed records of the partitions that it is assigned. It hands out each partition's
// records in order, and neither repeats nor skips one when a leader changes. It keeps no offsets in the cluster.
type Reader struct {
	client  *Client
	config  readerConfig
	fetcher *fetch.Fetcher
}

// ReaderOption is a setting of a [Reader]. Later options override earlier ones.
type ReaderOption interface{ applyToReader(*readerConfig) }

// ReadOption is a setting that a [Reader] and a [Consumer] both have.
type ReadOption interface {
	ReaderOption
	ConsumerOption
}

type readerOption func(*readerConfig)

func (o readerOption) applyToReader(c *readerConfig) { o(c) }

func (o readerOption) applyToConsumer(c *consumerConfig) error { o(&c.readerConfig); return nil }

type readerConfig struct {
	fetch.Config
	maxPoll   int
	untilEnd  bool
	isolation Isolation
	strict    *fetch.Strict
	aligned   *fetch.Aligned
}

func defaultReaderConfig() readerConfig {
	return readerConfig{Config: fetch.Config{Prefetch: 32 << 20}, maxPoll: 500}
}

func (c *readerConfig) check() error {
	switch {
	case c.maxPoll < 1:
		return errcode.New(errcode.InvalidConfig, "max.poll.records is %d, and must be at least 1", c.maxPoll)
	case c.Prefetch < 1:
		return errcode.New(errcode.InvalidConfig, "the prefetch is %d bytes, and must be at least 1", c.Prefetch)
	case c.Patience < 0:
		return errcode.New(errcode.InvalidConfig, "the unavailable time-out is %v, and must not be negative", c.Patience)
	}
	c.Isolation = c.isolation.onWire()
	return c.choosePolicy()
}

// UntilEnd reads each partition only up to the end that it has when it is assigned. Once all are there or have
// failed, Poll returns [io.EOF]. By default a reader waits for new records for ever.
func UntilEnd() ReadOption { return readerOption(func(c *readerConfig) { c.untilEnd = true }) }

// WithMaxPollRecords bounds the messages that one Poll returns. The default is 500.
func WithMaxPollRecords(n int) ReadOption {
	return readerOption(func(c *readerConfig) { c.maxPoll = n })
}

// WithPrefetchBytes bounds the batches that are fetched ahead, over all partitions; each broker's last
// response may pass it. The default is 32 MiB. Less saves memory, and costs speed on a slow network.
func WithPrefetchBytes(bytes int) ReadOption {
	return readerOption(func(c *readerConfig) { c.Prefetch = bytes })
}

// WithUnavailableTimeout stops a partition with a [*ReadError] once it has been unreadable for that long, as
// for want of a leader. The default, 0, retries for ever.
func WithUnavailableTimeout(d time.Duration) ReadOption {
	return readerOption(func(c *readerConfig) { c.Patience = d })
}

// NewReader returns a reader that has no partitions yet: see [Reader.Assign].
func (c *Client) NewReader(options ...ReaderOption) (*Reader, error) {
	config := defaultReaderConfig()
	config.Logger = c.logger
	for _, o := range options {
		o.applyToReader(&config)
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	config.Observer = c.observer.ofFetcher("")
	r := &Reader{client: c, config: config, fetcher: fetch.New(c.cluster, config.Config)}
	if err := c.adopt(r); err != nil {
		return nil, err
	}
	return r, nil
}

// Assign adds partitions of a topic to those that are read; with none named, all that the topic has now. It
// looks up the position before it returns, so after [Latest] no record that is written later is missed. On an
// error, as when a partition has had no leader for 5 s, none is added.
func (r *Reader) Assign(ctx context.Context, topic string, from Position, partitions ...Partition) error {
	spans, err := r.spans(ctx, topic, from, partitions)
	if err != nil {
		return err
	}
	return r.fetcher.Assign(spans...)
}

// Seek moves an assigned partition, and lets one that a [*ReadError] has stopped go on. If the topic has been
// created again, it reads the new one. The end that [UntilEnd] fixed, and a pause, stay as they were.
func (r *Reader) Seek(ctx context.Context, tp TopicPartition, to Position) error {
	old, assigned := r.fetcher.Remaining(tp.key())
	if !assigned {
		return fmt.Errorf("cannot seek in %q: it is not assigned to this reader", tp)
	}
	spans, err := r.spans(ctx, tp.Topic, to, []Partition{tp.Partition})
	if err != nil {
		return err
	}
	if span := &spans[0]; span.Topic.ID == old.Topic.ID {
		span.End = min(span.End, old.End) // a truncation may have brought the end forward
	}
	return r.fetcher.Assign(spans...)
}

func (r *Reader) spans(ctx context.Context, topic string, from Position, chosen []Partition) ([]fetch.Span, error) {
	t, partitions, err := r.client.selection(ctx, topic, chosen)
	if err != nil {
		return nil, err
	}
	// The end comes first, so that a time that no record has reached falls back to an offset that skips nothing.
	ends := make([]cluster.Found, len(partitions))
	if r.config.untilEnd || from.kind == atTime {
		ends = r.client.find(ctx, t, partitions, Latest().under(r.config.isolation), leaderPatience)
		if err := firstFailure(ctx, ends); err != nil {
			return nil, err
		}
	}
	starts := r.client.find(ctx, t, partitions, from.under(r.config.isolation), leaderPatience)
	if err := firstFailure(ctx, starts); err != nil {
		return nil, err
	}
	spans := make([]fetch.Span, len(partitions))
	for i, p := range partitions {
		start, end := starts[i].Offset, ends[i].Offset
		if start == NoOffset {
			start = end
		}
		if !r.config.untilEnd {
			end = NoOffset
		} else if from.kind == atOffset && start > end {
			return nil, errcode.New(errcode.OffsetOutOfRange, "offset %d is past the end of %s/%d, which is %d", start, topic, p, end)
		}
		spans[i] = fetch.Span{Topic: t, Partition: p, From: start, Epoch: record.NoLeaderEpoch, End: end}
	}
	return spans, nil
}

func firstFailure(ctx context.Context, found []cluster.Found) error {
	for _, f := range found {
		if f.Err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w (%w)", f.Err, ctx.Err())
		}
		if f.Err != nil {
			return f.Err
		}
	}
	return nil
}

// Unassign stops reading the given partitions, and forgets their positions.
func (r *Reader) Unassign(partitions ...TopicPartition) {
	for _, tp := range partitions {
		r.fetcher.Unassign(tp.key())
	}
}

// Pause holds back the given partitions until they are resumed. What was fetched ahead for them is dropped.
func (r *Reader) Pause(partitions ...TopicPartition) {
	for _, tp := range partitions {
		r.fetcher.Pause(tp.key(), true)
	}
}

// Resume goes on with paused partitions where they stood.
func (r *Reader) Resume(partitions ...TopicPartition) {
	for _, tp := range partitions {
		r.fetcher.Pause(tp.key(), false)
	}
}

// Position returns the offset from which an assigned partition's next message will come.
func (r *Reader) Position(tp TopicPartition) (_ Offset, assigned bool) {
	span, assigned := r.fetcher.Remaining(tp.key())
	return span.From, assigned
}

// Poll waits for messages, and returns at least one or else an error: a [*ReadError] for a partition that has
// stopped, [io.EOF] at the end of a reader with [UntilEnd], [ErrClosed], or one that matches ctx's.
func (r *Reader) Poll(ctx context.Context) ([]Message, error) {
	var messages []Message
	err := r.take(ctx, r.config.maxPoll, func(from fetch.Source, epoch record.LeaderEpoch, records []record.Record) {
		messages = slices.Grow(messages, len(records))
		for i := range records {
			messages = append(messages, messageOf(from, epoch, &records[i]))
		}
	})
	return messages, err
}

// Messages yields messages one by one, and ends where Poll would return [io.EOF]. After a [*ReadError] the loop
// may go on; any other error is the last. Leaving the loop early loses nothing.
func (r *Reader) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		var m Message
		keep := func(from fetch.Source, epoch record.LeaderEpoch, records []record.Record) {
			m = messageOf(from, epoch, &records[0])
		}
		for {
			err := r.take(ctx, 1, keep)
			if err == nil {
				if !yield(m, nil) {
					return
				}
				continue
			}
			_, stopped := errors.AsType[*ReadError](err)
			if !stopped && errors.Is(err, io.EOF) || !yield(Message{}, err) || !stopped {
				return
			}
		}
	}
}

func (r *Reader) take(ctx context.Context, limit int, sink fetch.Sink) error {
	stop, err := r.fetcher.Take(ctx, limit, sink)
	if stop == nil {
		return err
	}
	return readError(stop)
}

func readError(stop *fetch.Stop) *ReadError {
	if stop.Divergence != NoOffset {
		stop.Err = errcode.New(errcode.OffsetOutOfRange, "%w: the records that were read from offset %d on are gone, "+
			"and others may have their offsets. Seek to %[2]d to go on", ErrTruncated, stop.Divergence)
	}
	return &ReadError{Topic: stop.Topic, Partition: Partition(stop.Partition), Offset: stop.Position, Divergence: stop.Divergence, Err: stop.Err}
}

// Close stops the reader, and ends calls that are waiting with [ErrClosed].
func (r *Reader) Close() error {
	r.client.disown(r)
	r.fetcher.Close()
	return nil
}

func (r *Reader) closeWithClient() error { return r.Close() }

func (tp TopicPartition) key() fetch.Key {
	return fetch.Key{Topic: tp.Topic, Partition: int32(tp.Partition)}
}

func messageOf(from fetch.Source, epoch record.LeaderEpoch, r *record.Record) Message {
	return Message{
		Topic: from.Topic, Partition: Partition(from.Partition), Offset: r.Offset, LeaderEpoch: epoch,
		Time: r.Timestamp.Time(), Key: r.Key, Value: r.Value, Headers: r.Headers, Priority: from.Lane,
	}
}
