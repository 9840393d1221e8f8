package client_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/priority"
	"github.com/sluicemq/sluice/record"
)

var threeLanes = priority.Levels{{Name: "high", Weight: 6}, {Name: "normal", Weight: 3}, {Name: "low", Weight: 1}}

// laneStory has a topic of three lanes, each of which has its own leader.
func laneStory(t *testing.T, slots int, tell func(w *world)) {
	t.Helper()
	story(t, slices.Repeat([]int32{1, 2, 3}, slots), func(w *world) {
		w.SetLanes(topic, threeLanes)
		tell(w)
	})
}

// backlog appends batches of 50 records of some size, whose timestamps are their offsets in seconds.
func (w *world) backlog(name string, partition int32, batches, size int) {
	for range batches {
		first, records := 50*len(w.Batches(name, partition)), make([]record.Record, 50)
		for i := range records {
			records[i] = record.Record{Timestamp: record.Timestamp(1000 * (first + i)), Value: make([]byte, size)}
		}
		w.Append(name, partition, 0, record.Build(records...))
	}
}

// alone returns a consumer without a group that has all of the topics.
func (w *world) alone(topics []string, options ...client.ConsumerOption) *client.Consumer {
	w.Helper()
	c := w.consumer(append(options, client.WithGroup(""))...)
	for _, name := range topics {
		w.must(c.Assign(w.ctx, name))
	}
	return c
}

// work finishes the next n messages, and takes some time over each.
func (w *world) work(c *client.Consumer, n int, each time.Duration) (messages []client.Message) {
	w.Helper()
	for len(messages) < n {
		batch, err := c.PollUpTo(w.ctx, 1)
		w.must(err)
		time.Sleep(each)
		c.Done(batch.Messages()...)
		messages = append(messages, batch.Messages()...)
	}
	return messages
}

// shares checks the percentages of the messages by lane, or else by topic, to within two points.
func (w *world) shares(messages []client.Message, want map[string]int) {
	w.Helper()
	counts := map[string]int{}
	for _, m := range messages {
		counts[m.Priority]++
		counts[m.Topic]++
	}
	for name, percent := range want {
		if off := 100*counts[name] - percent*len(messages); max(off, -off) > 2*len(messages) {
			w.Fatalf("of %d messages, the counts are %v; want the percentages %v", len(messages), counts, want)
		}
	}
}

func TestTheKeyPicksTheSlotAndThePriorityTheLane(t *testing.T) {
	laneStory(t, 4, func(w *world) {
		p := w.producer()
		for _, key := range strings.Fields("ada bob cy di") {
			for lane, name := range []string{"high", "", "low"} {
				r := client.Record{Topic: topic, Key: []byte(key), Priority: name}
				w.equal(w.send(p, r).Partition, 3*client.Murmur2(r.Key, 4)+client.Partition(lane))
			}
		}
		used := map[client.Partition]bool{}
		for range 8 {
			used[w.send(p, client.Record{Topic: topic, Priority: "low"}).Partition] = true
		}
		w.equal(used, map[client.Partition]bool{2: true, 5: true, 8: true, 11: true})

		_, err := p.Send(w.ctx, client.Record{Topic: topic, Priority: "urgent"})
		w.failed(err, false, errcode.InvalidRecord)
		w.equal(strings.Contains(err.Error(), "high, normal, low"), true)
		_, err = p.Send(w.ctx, client.Record{Topic: topic, Priority: "high", Partition: client.InPartition(1)})
		w.failed(err, false, errcode.InvalidRecord)
		w.CreateTopic("plain", 1)
		_, err = p.Send(w.ctx, client.Record{Topic: "plain", Priority: "high"})
		w.failed(err, false, errcode.InvalidRecord)
	})
}

func TestLanesAreServedByWeight(t *testing.T) {
	want := map[string]int{"high": 60, "normal": 30, "low": 10}
	full := func(name string, tell func(w *world, c *client.Consumer)) {
		t.Run(name, func(t *testing.T) {
			laneStory(t, 2, func(w *world) {
				for p := range int32(6) {
					w.backlog(topic, p, 30, 10)
				}
				tell(w, w.alone([]string{topic}))
			})
		})
	}
	full("one by one", func(w *world, c *client.Consumer) {
		w.shares(w.work(c, 1000, time.Millisecond), want)
		c.Pause(orders0, client.TopicPartition{Topic: topic, Partition: 3})
		w.shares(w.work(c, 400, time.Millisecond), map[string]int{"normal": 75, "low": 25})
	})
	full("in batches", func(w *world, c *client.Consumer) {
		w.pass(time.Millisecond)
		w.shares(slices.Concat(w.polled(c), w.polled(c)), want)
	})
	full("by handlers", func(w *world, c *client.Consumer) { w.shares(w.handled(c, 500*time.Millisecond), want) })
}

// handled runs a handler of a millisecond for a while, and checks that it never has two messages of one slot.
func (w *world) handled(c *client.Consumer, d time.Duration) (messages []client.Message) {
	var mu sync.Mutex
	var slots [2]sync.Mutex
	ctx, cancel := context.WithTimeout(w.ctx, d)
	defer cancel()
	w.is(c.Run(ctx, func(_ context.Context, m client.Message) error {
		if !slots[m.Partition/3].TryLock() {
			return client.Permanent(fmt.Errorf("slot %d is with two handlers", m.Partition/3))
		}
		defer slots[m.Partition/3].Unlock()
		time.Sleep(time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		messages = append(messages, m)
		return nil
	}), context.DeadlineExceeded)
	return messages
}

func TestOneSlotDoesNotUseUpAnothersLowTurns(t *testing.T) {
	laneStory(t, 2, func(w *world) {
		for _, p := range []int32{0, 2, 5} {
			w.backlog(topic, p, 20, 10)
		}
		messages := w.handled(w.alone([]string{topic}), 700*time.Millisecond)
		starved := slices.DeleteFunc(messages, func(m client.Message) bool { return m.Partition != 2 })
		w.equal(len(starved) > 30, true)
	})
}

func TestStrictServesTheHighestButForTheMaximumWait(t *testing.T) {
	laneStory(t, 1, func(w *world) {
		for p := range int32(3) {
			w.backlog(topic, p, 40, 10)
		}
		messages := w.work(w.alone([]string{topic}, client.WithStrictPriority(100*time.Millisecond)), 1000, time.Millisecond)
		w.shares(messages, map[string]int{"high": 98})
		last := map[string]int{}
		for ms, m := range messages {
			last[m.Priority] = ms
			for _, lane := range threeLanes {
				if waited := ms - last[lane.Name]; waited > 100 {
					w.Fatalf("%s has waited for %d ms", lane.Name, waited)
				}
			}
		}
	})
}

func TestAnUrgentRecordOvertakesAFullBuffer(t *testing.T) {
	// One leader, so that all comes on one stream, and batches of which one overfills the buffer.
	story(t, slices.Repeat([]int32{1}, 24), func(w *world) {
		const prefetch, batch = 40_000, 50 * 1000
		w.SetLanes(topic, threeLanes)
		for slot := range int32(8) {
			w.backlog(topic, 3*slot+2, 4, 1000)
		}
		c := w.alone([]string{topic}, client.WithPrefetchBytes(prefetch))
		w.work(c, 10, time.Millisecond)
		w.stock(21, "urgent")
		w.pass(time.Millisecond)
		m := w.work(c, 1, 0)[0]
		w.equal(m.Priority+" "+string(m.Value), "high urgent")

		next := map[client.Partition]client.Offset{}
		for _, m := range w.work(c, 8*200-10, 0) {
			w.equal(m.Offset >= next[m.Partition], true)
			next[m.Partition] = m.Offset + 1
		}
		w.equal(w.drain(c), "")
		w.equal(w.Fetched() < 2*8*4*batch, true)
	})
}

func TestTheLanesWaitBrieflyForEachOthersFirstAnswer(t *testing.T) {
	for _, tc := range []struct {
		late time.Duration
		want string
	}{{100 * time.Millisecond, "high"}, {time.Minute, "low"}} {
		laneStory(t, 1, func(w *world) {
			w.stock(0, "a")
			w.stock(2, "b")
			c := w.alone([]string{topic})
			c.Pause(c.Partitions()...)
			w.Freeze(1, true)
			defer w.Freeze(1, false)
			defer time.AfterFunc(tc.late, func() { w.Freeze(1, false) }).Stop()
			c.Resume(c.Partitions()...)
			w.takes(100*time.Millisecond, 250*time.Millisecond, func() { w.equal(w.work(c, 1, 0)[0].Priority, tc.want) })
		})
	}
}

func TestTopicsAreServedLikeLanes(t *testing.T) {
	names := []string{"low", "normal", "high"}
	ranked := client.WithTopicPriorities(threeLanes...)
	story(t, []int32{1}, func(w *world) {
		for i, name := range names {
			w.CreateTopic(name, int32(i+1))
			w.backlog(name, 0, 20, 10)
		}
		w.shares(w.work(w.alone(names, ranked), 1000, time.Millisecond), map[string]int{"high": 60, "normal": 30, "low": 10})
		w.shares(w.work(w.alone(names, ranked, client.WithStrictPriority(0)), 2000, 0), map[string]int{"high": 50, "normal": 50})
	})
}

func TestBucketsKeepAKeyInOnePartition(t *testing.T) {
	story(t, []int32{1, 2, 3, 1}, func(w *world) {
		buckets := priority.Levels{{Name: "gold", Weight: 99}, {Name: "silver", Weight: 1}}
		p := w.producer(client.WithPartitioner(client.BucketPartitioner{Buckets: buckets}))
		for i := range 20 {
			key := fmt.Append(nil, i)
			w.equal(w.send(p, client.Record{Topic: topic, Key: key, Priority: "gold"}).Partition, client.Murmur2(key, 3))
			w.equal(w.send(p, client.Record{Topic: topic, Key: key, Priority: "silver"}).Partition, client.Partition(3))
			w.equal(w.send(p, client.Record{Topic: topic, Priority: "gold"}).Partition < 3, true)
		}
		_, err := p.Send(w.ctx, client.Record{Topic: topic, Priority: "tin"})
		w.failed(err, false, errcode.InvalidRecord)
		w.equal(strings.Contains(err.Error(), "gold, silver"), true)
		_, err = w.client.NewConsumer(client.WithBucket(buckets, "tin"))
		w.is(err, errcode.InvalidConfig)
	})
}

func TestNoTopicRunsAheadAndAnIdleOneHoldsNobody(t *testing.T) {
	story(t, []int32{1}, func(w *world) {
		const gap = 10 * time.Second
		w.CreateTopic("short", 2)
		w.CreateTopic("empty", 3)
		w.backlog(topic, 0, 10, 10)
		w.backlog("short", 0, 4, 10)
		c := w.alone([]string{topic, "short", "empty"}, client.WithTimeAlignment(gap, time.Second))
		next := map[string]time.Time{topic: time.Unix(0, 0), "short": time.Unix(0, 0)}
		w.takes(time.Second, 1100*time.Millisecond, func() {
			for _, m := range w.work(c, 700, 0) {
				for name, at := range next {
					if at.Unix() < 200 && m.Time.Sub(at) > gap {
						w.Fatalf("%s is at %v while %s is at %v", m.Topic, m.Time.Unix(), name, at.Unix())
					}
				}
				next[m.Topic] = m.Time.Add(time.Second)
			}
		})
		w.equal(c.Stats().Held, time.Second)
	})
}

func TestAHeldPartitionTakesNoMemoryAndItsMemberStays(t *testing.T) {
	story(t, []int32{1, 2}, func(w *world) {
		w.backlog(topic, 0, 40, 10)
		w.stock(1, "early")
		var d diary
		c := w.member(d.options(client.WithTimeAlignment(time.Second, time.Minute), client.WithMaxPollInterval(time.Second))...)
		d.take()
		w.shares(w.work(c, 2000, time.Millisecond), map[string]int{topic: 100})
		fetched := w.Fetched()
		w.stock(1, "more")
		w.pass(time.Millisecond)
		w.equal(w.Fetched(), fetched)
		w.takes(59*time.Second, time.Minute, func() { w.equal(string(w.work(c, 1, 0)[0].Value), "early") })
		w.equal(w.Fetched() > fetched, true)
		w.equal(d.take(), "")
	})
}

func TestByHeader(t *testing.T) {
	for descending, want := range map[bool]string{false: "-1 2 02 2.5 10 1e9 a none", true: "10 2.5 2 02 -1 a 1e9 none"} {
		var messages []client.Message
		for word := range strings.FieldsSeq("none a 10 2 1e9 02 -1 2.5") {
			m := client.Message{Topic: word}
			if word != "none" {
				m.Headers = []client.Header{{Key: "n", Value: []byte("0")}, {Key: "n", Value: []byte(word)}}
			}
			messages = append(messages, m)
		}
		slices.SortStableFunc(messages, client.ByHeader("n", descending))
		var got []string
		for _, m := range messages {
			got = append(got, m.Topic)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestPartitionsTakeTurnsInALevelThatIsFull(t *testing.T) {
	// Ten lanes leave the plain topic an eleventh of the buffer, which a few of its partitions fill.
	story(t, slices.Repeat([]int32{1}, 20), func(w *world) {
		lanes, err := priority.Parse("a:1,b:1,c:1,d:1,e:1,f:1,g:1,h:1,i:1,j:1")
		w.must(err)
		w.CreateTopic("lanes", slices.Repeat([]int32{2}, 10)...)
		w.SetLanes("lanes", lanes)
		for p := range int32(20) {
			w.backlog(topic, p, 60, 10)
		}
		served := map[client.Partition]bool{}
		for _, m := range w.work(w.alone([]string{"lanes", topic}, client.WithPrefetchBytes(300_000)), 12_000, time.Millisecond) {
			served[m.Partition] = true
		}
		w.equal(len(served), 20)
	})
}

func TestPausedPartitionsDelayNoneThatWaitsForRoom(t *testing.T) {
	story(t, slices.Repeat([]int32{1}, 24), func(w *world) {
		w.SetLanes(topic, threeLanes)
		for slot := range int32(8) {
			w.backlog(topic, 3*slot+2, 1, 1000)
		}
		c := w.alone([]string{topic}, client.WithPrefetchBytes(40_000))
		w.pass(time.Second)
		for _, wanted := range slices.Backward(c.Partitions()) {
			if wanted.Partition%3 == 2 {
				c.Pause(slices.DeleteFunc(c.Partitions(), func(tp client.TopicPartition) bool { return tp == wanted })...)
				c.Resume(wanted)
				w.takes(0, 0, func() { w.work(c, 50, 0) })
			}
		}
	})
}
