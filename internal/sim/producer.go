package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
	"github.com/sluicemq/sluice/storage"
)

// producer is an idempotent, pipelining client of one partition.
type producer struct {
	*partition
	acksAll bool
	timeout time.Duration
	target  id.Node

	id       record.ProducerID
	sequence record.Sequence
	// known is set once a batch under this id is acknowledged. Until then only one is in flight.
	known bool
	// window holds the batches from the first that is not acknowledged.
	window  []*batch
	retryAt time.Duration
	// progress is when the latest of the acknowledged batches was made.
	progress time.Duration
}

// batch is the same bytes, however often they are sent.
type batch struct {
	data    record.Batch
	acksAll bool
	made    time.Duration
	// doubts counts the tries that have not been refused for certain.
	doubts int

	acknowledged, refused, committed bool

	// A transactional batch gets these from the ledger: when it is committed, and when its marker is.
	transaction *transaction
	marked      bool
}

func (b *batch) String() string {
	return fmt.Sprintf("sequence %d of producer %d", b.data.BaseSequence(), b.data.ProducerID())
}

// try is one copy of a batch that has reached a broker.
type try struct {
	producer *producer
	batch    *batch
	process  *process
	answers  int
	offset   record.Offset
	err      error
}

func (p *partition) startClients() {
	w := p.w
	producers := pick(w.dice, 1, 2, 2, 3)
	if p.internal() {
		producers = 0
	}
	for i := range producers {
		c := &producer{partition: p, acksAll: i != 1, timeout: pick(w.dice, w.plan.sessionTimeout/2, 4*w.plan.sessionTimeout), target: p.meta.Leader}
		c.startAfresh()
		p.producers = append(p.producers, c)
		w.after(0, c.work)
	}
	p.reader = &reader{partition: p, target: p.meta.Leader}
	w.after(0, p.reader.work)
}

// findLeader asks any broker, whose metadata may be stale. If that knows no leader, any replica is tried.
func (p *partition) findLeader() id.Node {
	if b := pick(p.w.dice, p.w.brokers...); b.up() {
		if _, meta := b.process.image().Partition(p.tp); meta != nil && meta.Leader != id.NoNode {
			return meta.Leader
		}
	}
	return pick(p.w.dice, p.meta.Replicas...)
}

// startAfresh gives up on the batches in flight, and goes on under a new id.
func (c *producer) startAfresh() {
	c.id, c.sequence, c.known, c.window = c.w.nextProducerID, 0, false, nil
	c.w.nextProducerID++
}

func (c *producer) work() {
	w := c.w
	if c.deleted {
		return
	}
	w.after(w.upTo(w.plan.writeInterval)+w.plan.writeInterval/8, c.work)
	switch {
	case !w.writing || w.elapsed < c.quietUntil:
	case len(c.window) > 0 && w.elapsed >= c.retryAt:
		c.target, c.retryAt = c.findLeader(), w.elapsed+c.timeout
		for _, b := range c.window {
			if !b.acknowledged {
				c.send(b)
			}
		}
	case len(c.window) == 0:
		c.retryAt = w.elapsed + c.timeout
		c.send(c.makeBatch())
	case c.known && len(c.window) < storage.RememberedBatches:
		c.send(c.makeBatch())
	}
}

func (c *producer) makeBatch() *batch {
	w := c.w
	records := make([]record.Record, 1+w.IntN(3))
	for i := range records {
		records[i] = record.Record{Timestamp: record.TimestampOf(w.now()), Value: make([]byte, w.IntN(100))}
		if c.config.Compact {
			w.giveKey(&records[i])
		}
	}
	b := &batch{data: record.Build(records...), acksAll: c.acksAll, made: w.elapsed}
	b.data.SetProducer(c.id, 0, c.sequence, false)
	c.sequence, c.window = c.sequence.Add(b.data.Count()), append(c.window, b)
	return b
}

func (c *producer) send(b *batch) {
	w, to := c.w, c.w.broker(c.target)
	if !to.up() {
		if to.refuses() {
			c.retryAt = w.elapsed
		}
		return
	}
	p := to.process
	deliver := func(delay time.Duration) {
		p.after(delay, dataLane, func() { p.write(&try{producer: c, batch: b, process: p}) })
	}
	if b.doubts++; !w.mishap() {
		deliver(w.latency())
	}
	if w.mishap() {
		b.doubts++
		deliver(w.outage())
	}
}

// write does what a broker does with a produce request.
func (p *process) write(t *try) {
	w, c := p.w, t.producer
	p.unanswered++
	r := c.replicaOn(p.node)
	if r.live == nil {
		t.Answer(errcode.NotLeaderOrFollower)
		return
	}
	// A batch in memory that is not pooled stays out of the leader's tail, as when that is full.
	lent := buffer.Slice{Data: slices.Clone(t.batch.data)}
	if w.chance(0.8) {
		lent = p.lend(t.batch.data)
	}
	defer lent.Release()
	at := place{r.leads, r.log.End()}
	written, err := r.live.Append(w.now(), replication.Write{
		Batch: lent.Data, Owner: lent.Owner, Commit: c.acksAll, Deadline: w.now().Add(c.timeout), Waiter: t,
	})
	if w.options.Messages {
		w.notef("%s takes %s: offset %d, error %v", r, t.batch, written.Offset, err)
	}
	switch {
	case err == nil && written.Offset < at.offset:
		w.counts[repeatsFound]++
	case err == nil:
		c.ledger.appended[at] = t.batch
	}
	if t.offset = written.Offset; err != nil {
		t.Answer(err)
	}
}

// Answer implements [replication.Waiter].
func (t *try) Answer(err error) {
	p := t.process
	if t.answers++; t.answers > 1 {
		p.w.failf("broker %d answers %s twice: %v, and then %v", p.node, t.batch, t.err, err)
	}
	t.err = err
	p.unanswered--
	p.answered = append(p.answered, t)
}

func (p *process) sendAnswers() {
	w := p.w
	for _, t := range p.answered {
		l := &t.producer.ledger
		if t.err == nil && t.batch.acksAll && (t.offset >= l.end || l.holding(t.offset).batch != t.batch || l.holding(t.offset).offset != t.offset) {
			w.failf("broker %d acknowledges %s at offset %d of %s, where it is not committed", p.node, t.batch, t.offset, t.producer.partition)
		}
		if !w.mishap() {
			w.after(w.latency(), func() { t.producer.hear(t.batch, t.err) })
		}
	}
	p.answered = p.answered[:0]
}

func (c *producer) hear(b *batch, err error) {
	w := c.w
	if b.acknowledged || !slices.Contains(c.window, b) {
		return
	}
	if err == nil {
		b.acknowledged, c.known, c.retryAt, c.progress = true, true, w.elapsed+c.timeout, max(c.progress, b.made)
		for len(c.window) > 0 && c.window[0].acknowledged {
			c.window = c.window[1:]
		}
		return
	}
	c.retryAt = w.elapsed
	if errcode.Of(err).OutcomeUnknown() {
		w.counts[unknownOutcomes]++
		return
	}
	switch b.doubts--; {
	case b.doubts == 0 && w.stormy && w.chance(0.3):
		if b.refused = true; b.committed {
			w.failf("%s has committed %s, although every try of it was refused, the last with %v", c.partition, b, err)
		}
		w.counts[refusedBatches]++
		c.startAfresh()
	case !c.acksAll && b == c.window[0] && errors.Is(err, errcode.OutOfOrderSequenceNumber):
		c.startAfresh() // a change of leader has dropped batches that were acknowledged
	}
}
