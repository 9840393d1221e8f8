package integration

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client"
)

const (
	// A load sends a burst of records at each tick, and keeps at most loadWindow of them unanswered. That keeps
	// batches in flight at any moment, and leaves the machine time for the nodes.
	loadBurst  = 8
	loadTick   = 2 * time.Millisecond
	loadWindow = 512
	// loadStride is how many more acknowledgements show that writes go on. It is more than can be in flight.
	loadStride = loadWindow + 100
)

// load writes numbered records to all partitions of a topic in turn, with acks=all, until it is finished.
type load struct {
	c          *cluster
	topic      string
	partitions int
	producer   *client.Producer
	halt       func()

	mu      sync.Mutex
	sent    int
	offsets map[int]client.Offset // of the acknowledged records, by number
	failure error                 // the first
}

func (c *cluster) startLoad(topic string, partitions int) *load {
	c.t.Helper()
	l := &load{c: c, topic: topic, partitions: partitions, producer: c.producer(), offsets: map[int]client.Offset{}}
	ctx, cancel := context.WithCancel(c.t.Context())
	var sender sync.WaitGroup
	sender.Go(func() { l.run(ctx) })
	l.halt = func() { cancel(); sender.Wait() }
	c.t.Cleanup(l.halt)
	l.awaitProgress()
	return l
}

func (l *load) run(ctx context.Context) {
	window := make(chan struct{}, loadWindow)
	for number := 0; ; number++ {
		if number%loadBurst == 0 {
			time.Sleep(loadTick)
		}
		select {
		case window <- struct{}{}:
		case <-ctx.Done():
			return
		}
		answered := func(receipt client.Receipt, err error) {
			l.note(number, receipt, err)
			<-window
		}
		r := client.Record{Topic: l.topic, Partition: client.InPartition(client.Partition(number % l.partitions)), Value: []byte(strconv.Itoa(number))}
		if err := l.producer.SendFunc(l.c.t.Context(), r, answered); err != nil {
			answered(client.Receipt{}, err)
		}
		l.sent = number + 1
	}
}

func (l *load) note(number int, receipt client.Receipt, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.offsets[number] = receipt.Offset
	} else if l.failure == nil {
		l.failure = fmt.Errorf("record %d: %w", number, err)
	}
}

func (l *load) acknowledged() int {
	l.c.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	must(l.c.t, l.failure)
	return len(l.offsets)
}

// awaitProgress returns once every partition has acknowledged records that were sent after the call.
func (l *load) awaitProgress() {
	l.c.t.Helper()
	// A partition that stands still fills the window within this many records.
	goal := l.acknowledged() + loadStride*l.partitions
	eventually(l.c.t, func() error {
		if now := l.acknowledged(); now < goal {
			return fmt.Errorf("writes stand at %d acknowledged records", now)
		}
		return nil
	})
}

// finish ends the load, and checks that no write failed, that the topic holds each record once, in order and at
// the offset that was acknowledged, and that the replicas are the same. All brokers must be running.
func (l *load) finish() {
	t := l.c.t
	t.Helper()
	l.awaitProgress()
	l.halt()
	must(t, l.producer.Flush(testContext(t)))
	l.c.checkReplicas(l.topic) // first, since a former leader that has not caught up may tell of an earlier end
	acknowledged, messages := l.acknowledged(), l.c.readAll(l.topic)
	if acknowledged != l.sent || len(messages) != l.sent {
		t.Errorf("%d records were sent, %d acknowledged and %d read", l.sent, acknowledged, len(messages))
	}
	next := make([]int, l.partitions)
	for _, m := range messages {
		position := next[m.Partition]
		next[m.Partition]++
		number := position*l.partitions + int(m.Partition)
		if string(m.Value) != strconv.Itoa(number) || int(m.Offset) != position || l.offsets[number] != m.Offset {
			t.Fatalf("partition %d has record %s at offset %d; want record %d at %d, acknowledged at %d",
				m.Partition, m.Value, m.Offset, number, position, l.offsets[number])
		}
	}
}
