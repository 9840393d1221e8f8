package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/record"
)

// The headers that follow a dead letter's own. Their values are text.
const (
	deadPrefix    = "sluice.dead."
	deadTopic     = deadPrefix + "topic"
	deadPartition = deadPrefix + "partition"
	deadOffset    = deadPrefix + "offset"
	deadTimestamp = deadPrefix + "timestamp"
	deadGroup     = deadPrefix + "group"
	deadAttempts  = deadPrefix + "attempts"
	deadError     = deadPrefix + "error"

	// maxDeadError bounds the bytes of the error's text.
	maxDeadError = 4 << 10
)

// DeadLetter is what the headers of a record in a dead-letter topic say of it. They are named sluice.dead.topic,
// .partition, .offset, .timestamp, .group, .attempts and .error.
type DeadLetter struct {
	// Origin, Offset and Time are those of the record that failed.
	Origin   TopicPartition
	Offset   Offset
	Time     time.Time
	Group    string
	Attempts int
	// Error is the first 4 KiB of the handler's last error.
	Error string
}

// DeadLetterOf reads a message's headers, and reports whether they name an origin.
func DeadLetterOf(m Message) (_ DeadLetter, ok bool) {
	text := map[string]string{}
	for _, h := range m.Headers {
		text[h.Key] = string(h.Value)
	}
	partition, err := strconv.ParseUint(text[deadPartition], 10, 31)
	if err != nil || text[deadTopic] == "" {
		return DeadLetter{}, false
	}
	number := func(name string) int64 {
		if n, err := strconv.ParseInt(text[name], 10, 64); err == nil {
			return n
		}
		return -1
	}
	return DeadLetter{
		Origin: TopicPartition{text[deadTopic], Partition(partition)}, Offset: Offset(number(deadOffset)),
		Time: record.Timestamp(number(deadTimestamp)).Time(), Group: text[deadGroup],
		Attempts: int(max(0, number(deadAttempts))), Error: text[deadError],
	}, true
}

// deadLetterRecord has the time of its sending, so that retention gives an old record as long as a new one.
func deadLetterRecord(topic, group string, failure *HandlerError) Record {
	m, cause := failure.Message, failure.Err.Error()
	number := func(n int64) []byte { return strconv.AppendInt(nil, n, 10) }
	timestamp := record.NoTimestamp
	if !m.Time.IsZero() {
		timestamp = record.TimestampOf(m.Time)
	}
	return Record{Topic: topic, Key: m.Key, Value: m.Value, Headers: append(ownHeaders(m),
		Header{Key: deadTopic, Value: []byte(m.Topic)},
		Header{Key: deadPartition, Value: number(int64(m.Partition))},
		Header{Key: deadOffset, Value: number(int64(m.Offset))},
		Header{Key: deadTimestamp, Value: number(int64(timestamp))},
		Header{Key: deadGroup, Value: []byte(group)},
		Header{Key: deadAttempts, Value: number(int64(failure.Attempts))},
		Header{Key: deadError, Value: []byte(strings.ToValidUTF8(cause[:min(len(cause), maxDeadError)], "\uFFFD"))},
	)}
}

func ownHeaders(m Message) []Header {
	return slices.DeleteFunc(slices.Clone(m.Headers), func(h Header) bool { return strings.HasPrefix(h.Key, deadPrefix) })
}

// Redrive says which dead letters to send back.
type Redrive struct {
	// Topic is the dead-letter topic.
	Topic string
	// Group remembers which were sent back. The default is "sluice-redrive." and the topic's name.
	Group string
	// Limit bounds the records that are sent back, if it is above 0.
	Limit int
	// ValidateOnly counts the records, and neither sends nor remembers any.
	ValidateOnly bool
}

// Redriven counts what a [Redrive] has found.
type Redriven struct {
	// Sent counts the records that went back, by topic.
	Sent map[string]int
	// Foreign counts those that were passed over because they name no origin.
	Foreign int
}

// Redrive appends dead letters to the partitions that they came from, with their own keys, values and headers
// and the present time. It goes on from where the last redrive ended, and stops at the end that the topic has now,
// so a record that fails again waits for the next. Every group that reads those partitions sees the records again.
//
// After an error it returns the counts so far, and the next redrive may repeat a few records.
func (c *Client) Redrive(ctx context.Context, r Redrive) (done Redriven, err error) {
	done.Sent = map[string]int{}
	if _, err := c.Topic(ctx, r.Topic, Fresh()); err != nil {
		return done, err
	}
	producer, err := c.NewProducer(WithAutoCreate(false))
	if err != nil {
		return done, err
	}
	defer func() { err = cmp.Or(err, producer.Close(ctx)) }()
	consumer, err := c.NewConsumer(WithGroup(cmp.Or(r.Group, "sluice-redrive."+r.Topic)),
		WithOffsetReset(Earliest()), UntilEnd(), WithAutoCommit(!r.ValidateOnly))
	if err != nil {
		return done, err
	}
	defer func() { err = cmp.Or(err, consumer.Close()) }()
	if r.ValidateOnly {
		err = consumer.Assign(ctx, r.Topic)
	} else {
		err = consumer.Subscribe(ctx, r.Topic)
	}
	d := redriver{Redrive: r, consumer: consumer, producer: producer, done: &done}
	for err == nil && !d.full() {
		err = d.sendBatch(ctx)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return done, err
}

type redriver struct {
	Redrive
	consumer *Consumer
	producer *Producer
	done     *Redriven
	taken    int
}

func (d *redriver) full() bool { return d.Limit > 0 && d.taken >= d.Limit }

func (d *redriver) sendBatch(ctx context.Context) error {
	batch, err := d.consumer.Poll(ctx)
	type letter struct {
		message Message
		topic   string
		result  *Future
	}
	var letters []letter
	for _, m := range batch.Messages() {
		if d.full() {
			break
		}
		dead, ok := DeadLetterOf(m)
		if !ok {
			d.done.Foreign++
			d.consumer.Done(m)
			continue
		}
		if _, err = d.producer.client.cluster.TopicWith(ctx, dead.Origin.Topic, int32(dead.Origin.Partition)); err != nil {
			err = fmt.Errorf("offset %d of %s cannot go back; create its topic, or reset group %q past it: %w",
				m.Offset, m.topicPartition(), d.consumer.config.group, err)
			break
		}
		l := letter{message: m, topic: dead.Origin.Topic}
		if d.taken++; !d.ValidateOnly {
			l.result = d.producer.SendAsync(ctx, Record{
				Topic: l.topic, Partition: InPartition(dead.Origin.Partition), Key: m.Key, Value: m.Value, Headers: ownHeaders(m),
			})
		}
		letters = append(letters, l)
	}
	for _, l := range letters {
		if l.result != nil {
			if _, failure := l.result.Wait(ctx); failure != nil {
				err = cmp.Or(err, failure)
				continue
			}
		}
		d.done.Sent[l.topic]++
		d.consumer.Done(l.message)
	}
	return err
}
