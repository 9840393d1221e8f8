package client_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

var first = client.TopicPartition{Topic: topic}

// batchOf returns a batch whose records have the timestamps 1000, 2000 and so on.
func batchOf(values ...string) record.Batch {
	records := make([]record.Record, len(values))
	for i, value := range values {
		records[i] = record.Record{Value: []byte(value), Timestamp: record.Timestamp(1000 * (i + 1))}
	}
	return record.Build(records...)
}

func (w *world) fill(partition int32, values ...string) {
	w.Append(topic, partition, 0, batchOf(values...))
}

func (w *world) reader(from client.Position, options ...client.ReaderOption) *client.Reader {
	w.Helper()
	r, err := w.client.NewReader(options...)
	w.must(err)
	w.must(r.Assign(w.ctx, topic, from))
	return r
}

// read returns the next n values, or all up to the end, separated by spaces.
func (w *world) read(r *client.Reader, n int) string {
	w.Helper()
	var values []string
	for m, err := range r.Messages(w.ctx) {
		w.must(err)
		if values = append(values, string(m.Value)); len(values) == n {
			break
		}
	}
	return strings.Join(values, " ")
}

const all = -1

func (w *world) stopped(r *client.Reader, at client.Offset, targets ...error) client.ReadError {
	w.Helper()
	_, err := r.Poll(w.ctx)
	w.is(err, targets...)
	stop, _ := errors.AsType[*client.ReadError](err)
	w.equal(stop.Offset, at)
	return *stop
}

func (w *world) silent(r *client.Reader) error {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, time.Second)
	defer cancel()
	_, err := r.Poll(ctx)
	w.is(err, context.DeadlineExceeded)
	return err
}

func TestReaderBeginsWhereItIsTold(t *testing.T) {
	for from, want := range map[client.Position]string{
		client.Earliest():                     "b c d new",
		client.Latest():                       "new",
		client.AtOffset(3):                    "d new",
		client.AtTime(time.UnixMilli(2500)):   "c d new",
		client.AtTime(time.UnixMilli(99_999)): "new",
	} {
		story(t, []int32{1}, func(w *world) {
			w.fill(0, "a", "b", "c", "d")
			w.Trim(topic, 0, 1)
			r := w.reader(from)
			w.fill(0, "new")
			w.equal(w.read(r, len(strings.Fields(want))), want)
		})
	}
}

func TestPollIsBoundedAndEndsWhereTheLogEnded(t *testing.T) {
	story(t, []int32{1, 2}, func(w *world) {
		w.fill(0, "a", "b", "c")
		r := w.reader(client.Earliest(), client.UntilEnd(), client.WithMaxPollRecords(2))
		w.fill(0, "later")
		messages, err := r.Poll(w.ctx)
		w.must(err)
		w.equal(messages, []client.Message{
			{Topic: topic, Offset: 0, Time: time.UnixMilli(1000), Value: []byte("a")},
			{Topic: topic, Offset: 1, Time: time.UnixMilli(2000), Value: []byte("b")},
		})
		w.equal(w.read(r, all), "c")
		_, err = r.Poll(w.ctx)
		w.equal(err, io.EOF)

		w.must(r.Seek(w.ctx, first, client.AtOffset(1)))
		w.equal(w.read(r, all), "b c")
		w.is(r.Seek(w.ctx, first, client.AtOffset(9)), errcode.OffsetOutOfRange)
		w.must(r.Close())
		_, err = r.Poll(w.ctx)
		w.is(err, client.ErrClosed)
	})
}

func TestReaderStepsOverGapsAndControlBatches(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		const attributesAt, controlBit = 21, 0x20
		marker := batchOf("marker")
		binary.BigEndian.PutUint16(marker[attributesAt:], controlBit)
		marker.SetProducer(1, 0, record.NoSequence, true)
		w.fill(0, "a")
		w.Append(topic, 0, 0, marker)
		w.Append(topic, 0, 5, batchOf("b"))
		w.Append(topic, 0, 0, marker)
		r := w.reader(client.Earliest(), client.UntilEnd())
		w.equal(w.read(r, all), "a b")
		position, _ := r.Position(first)
		w.equal(position, client.Offset(9))
	})
}

func TestPausedPartitionGoesOnWhereItStood(t *testing.T) {
	story(t, []int32{1, 1}, func(w *world) {
		w.fill(0, "a", "b", "c")
		r := w.reader(client.Earliest())
		w.equal(w.read(r, 1), "a")
		r.Pause(first)
		w.fill(1, "other")
		w.equal(w.read(r, 1), "other")
		_ = w.silent(r)
		r.Resume(first)
		w.equal(w.read(r, 2), "b c")

		r.Unassign(first)
		w.fill(0, "d")
		_ = w.silent(r)
		if _, assigned := r.Position(first); assigned || r.Seek(w.ctx, first, client.Earliest()) == nil {
			w.Error("the partition is still assigned")
		}
	})
}

func TestPrefetchIsBounded(t *testing.T) {
	for name, c := range map[string]struct{ partitions, batch, batches, most int }{
		"by credit":             {2, 1000, 500, 100_000},
		"though each overdraws": {100, 200_000, 1, 5 << 20}, // what gRPC's window holds
	} {
		t.Run(name, func(t *testing.T) {
			story(t, slices.Repeat([]int32{1}, c.partitions), func(w *world) {
				for i := range c.partitions * c.batches {
					w.fill(int32(i%c.partitions), strings.Repeat("x", c.batch))
				}
				r := w.reader(client.Earliest(), client.UntilEnd(), client.WithPrefetchBytes(100_000))
				synctest.Wait()
				if fetched := w.Fetched(); fetched == 0 || fetched > c.most {
					w.Errorf("%d bytes were fetched ahead, want up to %d", fetched, c.most)
				}
				w.equal(len(strings.Fields(w.read(r, all))), c.partitions*c.batches)
			})
		})
	}
}

func TestReaderNeitherRepeatsNorSkipsThroughElections(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		r := w.reader(client.Earliest(), client.WithPrefetchBytes(300))
		for i := range 50 {
			w.fill(0, fmt.Sprint(2*i), fmt.Sprint(2*i+1))
			w.Elect(topic, 0, int32(1+i%3))
			w.equal(w.read(r, 1), fmt.Sprint(i))
		}
	})
}

func TestDamagedBatchStopsItsPartitionOnly(t *testing.T) {
	story(t, []int32{1, 1}, func(w *world) {
		damaged := batchOf("b")
		damaged[len(damaged)-2] ^= 1
		w.fill(0, "a")
		w.Append(topic, 0, 0, damaged)
		w.fill(0, "c")
		r := w.reader(client.Earliest())
		w.equal(w.read(r, 1), "a")
		w.stopped(r, 1, errcode.CorruptMessage)
		w.fill(1, "other")
		w.equal(w.read(r, 1), "other")
		w.must(r.Seek(w.ctx, first, client.AtOffset(2)))
		w.equal(w.read(r, 1), "c")
	})
}

func TestOffsetOutOfRangeIsReportedOnce(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		w.fill(0, "a", "b", "c")
		w.Trim(topic, 0, 2)
		r := w.reader(client.AtOffset(1))
		w.equal(new(w.stopped(r, 1, errcode.OffsetOutOfRange)).Error(),
			"OFFSET_OUT_OF_RANGE: cannot read orders/0 at offset 1: the log has offsets 2 to 3")
		_ = w.silent(r)
		w.is(r.Seek(w.ctx, first, client.AtOffset(-5)), errcode.OffsetOutOfRange)
	})
}

func TestTruncationIsReportedEvenWhereOtherRecordsFillTheOffsets(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		w.fill(0, "a")
		w.fill(0, "lost")
		r := w.reader(client.Earliest())
		w.equal(w.read(r, 2), "a lost")
		w.Elect(topic, 0, -1)
		w.Truncate(topic, 0, 1)
		w.fill(0, "b", "c")
		w.Elect(topic, 0, 2)
		stop := w.stopped(r, 2, client.ErrTruncated)
		w.must(r.Seek(w.ctx, first, client.AtOffset(stop.Divergence)))
		w.equal(w.read(r, 2), "b c")
	})
}

func TestReaderDoesNotDriftIntoARecreatedTopic(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		w.fill(0, "old")
		r := w.reader(client.Earliest())
		w.equal(w.read(r, 1), "old")
		w.CreateTopic(topic, 1)
		w.fill(0, "a", "b")
		w.stopped(r, 1, errcode.UnknownTopicID)
		w.must(r.Seek(w.ctx, first, client.Earliest()))
		w.equal(w.read(r, 2), "a b")
		w.DeleteTopic(topic)
		w.equal(new(w.stopped(r, 2)).Error(), `UNKNOWN_TOPIC_ID: cannot read orders/0 at offset 2: topic "orders" was deleted`)
		w.is(r.Assign(w.ctx, topic, client.Earliest()), errcode.UnknownTopicOrPartition)
	})
}

func TestUnreadablePartitionIsNamed(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		r := w.reader(client.Earliest(), client.WithUnavailableTimeout(10*time.Second))
		w.Elect(topic, 0, -1)
		w.takes(10*time.Second, 10*time.Second, func() {
			w.equal(w.silent(r).Error(), "context deadline exceeded, while orders/0 could not be read: LEADER_NOT_AVAILABLE: orders/0 has no leader")
			w.stopped(r, 0, errcode.LeaderNotAvailable)
		})
	})
}
