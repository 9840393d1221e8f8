package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/internal/fake"
	"github.com/sluicemq/sluice/record"
)

var (
	orders0 = client.TopicPartition{Topic: topic, Partition: 0}
	orders1 = client.TopicPartition{Topic: topic, Partition: 1}
)

// stock appends one batch, with a record for each word.
func (w *world) stock(partition int32, words string) {
	var records []record.Record
	for word := range strings.FieldsSeq(words) {
		records = append(records, record.Record{Timestamp: record.TimestampOf(time.Now()), Value: []byte(word)})
	}
	w.Append(topic, partition, 0, record.Build(records...))
}

// consumer returns a consumer in the group, which begins at the earliest record.
func (w *world) consumer(options ...client.ConsumerOption) *client.Consumer {
	w.Helper()
	c, err := w.client.NewConsumer(append([]client.ConsumerOption{client.WithGroup("g"), client.WithOffsetReset(client.Earliest())}, options...)...)
	w.must(err)
	return c
}

func (w *world) member(options ...client.ConsumerOption) *client.Consumer {
	w.Helper()
	c := w.consumer(options...)
	w.must(c.Subscribe(w.ctx, topic))
	w.pass(time.Millisecond)
	return c
}

// pass lets simulated time go by.
func (*world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// polled returns what one Poll gives, unfinished.
func (w *world) polled(c *client.Consumer) []client.Message {
	w.Helper()
	batch, err := c.Poll(w.ctx)
	w.must(err)
	return batch.Messages()
}

// drain finishes what a consumer gives within a second, and returns the values.
func (w *world) drain(c *client.Consumer) string {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, time.Second)
	defer cancel()
	var words []string
	for m, err := range c.Messages(ctx) {
		if err != nil {
			w.is(err, context.DeadlineExceeded)
			break
		}
		words = append(words, string(m.Value))
	}
	return strings.Join(words, " ")
}

// diary notes events from any goroutine.
type diary struct {
	mu     sync.Mutex
	events []string
}

func (d *diary) note(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.events = append(d.events, fmt.Sprintf(format, args...))
}

// take returns the events since the last call.
func (d *diary) take() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	text := strings.Join(d.events, ", ")
	d.events = nil
	return text
}

func (d *diary) options(more ...client.ConsumerOption) []client.ConsumerOption {
	callback := func(what string) client.PartitionCallback {
		return func(_ context.Context, partitions []client.TopicPartition) { d.note("%s %v", what, partitions) }
	}
	return append(more,
		client.OnAssigned(callback("assigned")), client.OnRevoked(callback("revoked")), client.OnLost(callback("lost")),
		client.OnSkipped(func(s client.Skip) { d.note("skipped %d to %d", s.From, s.To) }))
}

func TestTimedCommitCoversOnlyFinishedMessages(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a b c d")
		c := w.member()
		m := w.polled(c)
		w.stock(0, "e")
		c.Done(w.polled(c)...)
		c.Done(m[0], m[2])
		w.pass(5 * time.Second)
		w.equal(w.Committed(topic, 0), int64(1))

		c.Done(m[1])
		w.pass(5 * time.Second)
		w.equal(w.Committed(topic, 0), int64(3))
		c.Done(m[3], m[3])
		w.pass(time.Minute)
		w.equal(w.Commits(), []int64{1, 3, 5})
		w.equal(c.Stats(), client.ConsumerStats{Finished: 5, Commits: 3, Assigned: 1})
	})
}

func TestLeavingCommitsExactlyWhatWasFinished(t *testing.T) {
	ways := map[string]func(w *world, c *client.Consumer){
		"break out of Messages": func(w *world, c *client.Consumer) {
			for m, err := range c.Messages(w.ctx) {
				w.must(err)
				if string(m.Value) == "c" {
					break
				}
			}
		},
		"Done before the break": func(w *world, c *client.Consumer) {
			for m, err := range c.Messages(w.ctx) {
				w.must(err)
				if string(m.Value) == "b" {
					c.Done(m)
					break
				}
			}
		},
		"panic in a batch": func(w *world, c *client.Consumer) {
			defer func() { _ = recover() }()
			batch, err := c.Poll(w.ctx)
			w.must(err)
			for m := range batch.All() {
				if string(m.Value) == "c" {
					panic("no")
				}
			}
		},
		"half of a slice": func(w *world, c *client.Consumer) { c.Done(w.polled(c)[:2]...) },
		"handler panics": func(w *world, c *client.Consumer) {
			w.is(c.Run(w.ctx, func(_ context.Context, m client.Message) error {
				if string(m.Value) == "c" {
					panic("no")
				}
				return nil
			}), client.ErrPanic)
		},
	}
	exits := map[string]func(*client.Consumer) error{"Close": (*client.Consumer).Close, "Unsubscribe": (*client.Consumer).Unsubscribe}
	for way, work := range ways {
		for exit, leave := range exits {
			t.Run(way+" and "+exit, func(t *testing.T) {
				story(t, []int32{2}, func(w *world) {
					w.stock(0, "a b c d")
					c := w.member()
					work(w, c)
					w.takes(0, 0, func() { w.must(leave(c)) })
					w.equal(w.drain(w.member()), "c d")
				})
			})
		}
	}
}

func TestMessagesThatALoopLeftComeAgain(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a b c d")
		c := w.member()
		batch, err := c.Poll(w.ctx)
		w.must(err)
		for m := range batch.All() {
			if m.Offset == 1 {
				break
			}
		}
		w.equal(w.drain(c), "b c d")
		w.must(w.client.Close())
		w.equal(w.Committed(topic, 0), int64(4))
		_, err = c.Poll(w.ctx)
		w.is(err, client.ErrClosed)
		w.is(c.Commit(w.ctx), client.ErrClosed)
	})
}

func TestLateAsyncCommitNeverUndoesANewerOne(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a b c d")
		c := w.member(client.WithAutoCommit(false))
		var results diary
		w.StallCommits(true)
		messages := w.polled(c)
		for _, m := range messages[:3] {
			c.CommitAsync(func(err error) { results.note("%s %v", m.Value, err) }, m)
			w.pass(time.Second)
		}
		c.Done(messages[3])
		w.Kill(1) // the first commit must be sent again
		w.Elect(fake.OffsetsTopic, 0, 3)
		w.StallCommits(false)
		w.pass(time.Minute)
		w.equal(results.take(), "a <nil>, b <nil>, c <nil>")
		w.must(c.Close())
		w.equal(w.Commits(), []int64{1, 3})
	})
}

func TestAtMostOnceCommitsFirstAndGivesBackWhatItDidNotHandOut(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a b c d e f g h")
		c := w.member(client.AtMostOnce(), client.WithMaxPollRecords(3))
		w.StallCommits(true)
		w.equal(w.drain(c), "")
		w.StallCommits(false)
		for m, err := range c.Messages(w.ctx) {
			w.must(err)
			w.equal(w.Committed(topic, 0), int64(m.Offset/3*3+3))
			if string(m.Value) == "d" {
				break
			}
		}
		w.must(c.Close())
		w.equal(w.drain(w.member(client.AtMostOnce())), "e f g h")
	})
}

func TestSeekPauseAndAssign(t *testing.T) {
	story(t, []int32{2, 3}, func(w *world) {
		w.stock(0, "a b")
		w.pass(time.Hour / 60)
		later := time.Now()
		w.stock(0, "c d")
		c := w.consumer()
		w.is(c.Seek(w.ctx, orders0, client.Earliest()), client.ErrNotAssigned)
		w.must(c.Assign(w.ctx, topic))
		w.equal(c.Partitions(), []client.TopicPartition{orders0, orders1})
		for _, step := range []struct {
			to   client.Position
			want string
		}{{client.AtOffset(3), "d"}, {client.AtTime(later), "c d"}, {client.Latest(), ""}, {client.AtTime(later.Add(time.Hour)), ""}, {client.Earliest(), "a b c d"}} {
			w.must(c.Seek(w.ctx, orders0, step.to))
			w.equal(w.drain(c), step.want)
		}

		c.Pause(orders0)
		w.stock(0, "e")
		w.stock(1, "x")
		w.equal(w.drain(c), "x")
		c.Resume(orders0)
		w.equal(w.drain(c), "e")
		w.must(c.Unassign(orders0))
		w.equal(w.Committed(topic, 0), int64(5))
		w.equal(c.Partitions(), []client.TopicPartition{orders1})
	})
}

func TestSeekInOnAssignedComesBeforeTheFirstMessage(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a b c")
		var c *client.Consumer
		c = w.consumer(client.WithoutOffsetReset(), client.OnAssigned(func(ctx context.Context, partitions []client.TopicPartition) {
			check(c.Seek(ctx, partitions[0], client.AtOffset(2)))
		}))
		w.must(c.Subscribe(w.ctx, topic))
		w.equal(w.drain(c), "c")
	})
}

func TestConsumerUntilEnd(t *testing.T) {
	story(t, []int32{2, 3}, func(w *world) {
		w.stock(0, "a b")
		c := w.member(client.UntilEnd())
		w.stock(0, "late")
		w.equal(w.drain(c), "a b")
		_, err := c.Poll(w.ctx)
		w.is(err, io.EOF)
		w.must(c.Close())
		w.equal(w.Committed(topic, 0), int64(2))
	})
}

func TestConsumerPrefetchIsBoundedOverAllPartitions(t *testing.T) {
	const partitions, prefetch, size = 50, 64 << 10, 512
	leaders := make([]int32, partitions)
	for i := range leaders {
		leaders[i] = 2
	}
	story(t, leaders, func(w *world) {
		for i := range int32(20 * partitions) {
			w.stock(i%partitions, strings.Repeat("x", size))
		}
		c := w.member(client.WithPrefetchBytes(prefetch))
		if fetched := w.Fetched(); fetched == 0 || fetched > prefetch {
			t.Fatalf("%d bytes were fetched ahead", fetched)
		}
		w.equal(len(strings.Fields(w.drain(c))), 20*partitions)
	})
}

func TestConsumerInterceptors(t *testing.T) {
	story(t, []int32{2}, func(w *world) {
		w.stock(0, "a skip b bad c")
		var commits diary
		c := w.member(client.WithConsumerInterceptors(client.ConsumerInterceptor{
			OnMessage: func(_ context.Context, m client.Message) (client.Message, error) {
				switch string(m.Value) {
				case "skip":
					return m, client.SkipRecord
				case "bad":
					panic("no")
				}
				return client.Message{Value: []byte(strings.ToUpper(string(m.Value)))}, nil
			},
			OnCommit: func(checkpoints []client.Checkpoint, err error) { commits.note("%d %v", checkpoints[0].Offset, err) },
		}))
		m := w.polled(c)
		w.equal(fmt.Sprintf("%d %s %s %d", len(m), m[0].Value, m[1].Value, m[1].Offset), "2 A B 2")
		w.must(c.Commit(w.ctx, m...))
		w.equal(commits.take(), "3 <nil>")
		_, err := c.Poll(w.ctx)
		stop, _ := errors.AsType[*client.ReadError](err)
		w.is(err, client.ErrPanic)
		w.must(c.Seek(w.ctx, orders0, client.AtOffset(stop.Offset+1)))
		w.equal(w.drain(c), "C")
	})
}
