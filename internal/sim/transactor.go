package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// seat is a transactional id, and the producer that was last started under it.
type seat struct {
	name   string
	holder *transactor
	// progress is when the latest of its acknowledged commits began.
	progress time.Duration
}

// transactor is one run of a transactional producer.
type transactor struct {
	*seat
	w        *world
	protocol txn.Protocol
	timeout  time.Duration

	producer  txn.Producer
	sequences map[*partition]record.Sequence
	// turn counts what it has been busy with. Requests of earlier turns are not repeated, and their answers are ignored.
	turn int
}

func (w *world) startTransactors() {
	for i := range w.plan.transactors {
		s := &seat{name: fmt.Sprint("t", i)}
		w.seats = append(w.seats, s)
		w.takeSeat(s)
	}
}

func (w *world) takeSeat(s *seat) {
	s.holder = &transactor{seat: s, w: w, protocol: pick(w.dice, txn.Classic, txn.Bumping), timeout: pick(w.dice, 3*time.Second, 8*time.Second)}
	s.holder.init(txn.NoProducer)
}

// replaceTransactor starts a new producer under an id. The old one dies, or goes on as a zombie.
func (w *world) replaceTransactor(*replica) {
	s := pick(w.dice, w.seats...)
	w.notef("FAULT %s gets a new producer", s.name)
	if w.chance(0.5) {
		s.holder.turn++
	}
	w.takeSeat(s)
}

func (c *transactor) shard() *partition {
	topic := c.w.quorum.image.Topic(metadata.TransactionsTopic)
	tp := id.TopicPartition{Topic: topic.ID, Partition: coordinator.PartitionOf(topic, c.name)}
	return c.w.partitions[slices.IndexFunc(c.w.partitions, func(p *partition) bool { return p.tp == tp })]
}

func (c *transactor) init(current txn.Producer) {
	if c.turn++; c.holder != c {
		return
	}
	req := txn.Init{ID: c.name, Timeout: c.timeout, Current: current}
	request(c, c.shard(), anyTime, func(p *process, reply txn.Reply[txn.Producer]) {
		p.coordination.Init(c.w.now(), req, reply)
	}, func(producer txn.Producer, err error) {
		if err != nil {
			c.fenced(err)
			return
		}
		c.goOn(producer)
	})
}

func (c *transactor) fenced(err error) {
	if !errors.Is(err, errcode.ProducerFenced) {
		c.w.failf("%s, as %s, is told %v", c.name, c.producer, err)
	}
	c.w.counts[fencedProducers]++
	c.init(txn.NoProducer) // a zombie's late claim can fence its successor too
}

// goOn begins the next transaction, often right behind the last.
func (c *transactor) goOn(producer txn.Producer) {
	if producer != c.producer || c.sequences == nil {
		c.producer, c.sequences = producer, map[*partition]record.Sequence{}
	}
	c.turn++
	c.later(pick(c.w.dice, 0, c.w.upTo(c.w.plan.writeInterval)), c.begin)
}

// later does something after a time, unless the producer has moved on by then. A zombie ends with the faults.
func (c *transactor) later(d time.Duration, do func()) {
	turn := c.turn
	c.w.after(d, func() {
		switch {
		case c.turn != turn || c.holder != c && !c.w.stormy:
		case !c.w.writing:
			c.later(lookInterval, do)
		default:
			do()
		}
	})
}

func (c *transactor) begin() {
	w := c.w
	t := w.newTransaction(c)
	var partitions []id.TopicPartition
	for _, p := range w.partitions {
		if p.takesTransactions() && w.chance(0.7) {
			t.parts, partitions = append(t.parts, &part{partition: p}), append(partitions, p.tp)
		}
	}
	if w.stormy && w.chance(0.2) {
		c.later(w.upTo(20*w.plan.latency), func() { c.giveUp(t) })
	}
	switch producer := c.producer; {
	case len(partitions) == 0:
		c.goOnLater()
	case c.protocol == txn.Bumping:
		c.writeAll(t)
	default:
		request(c, c.shard(), anyTime, func(p *process, reply txn.Reply[txn.Included]) {
			p.coordination.Add(w.now(), c.name, producer, partitions, reply)
		}, func(_ txn.Included, err error) {
			if err != nil {
				c.init(producer)
				return
			}
			c.writeAll(t)
		})
	}
}

func (c *transactor) goOnLater() {
	c.turn++
	c.later(c.w.plan.writeInterval, c.begin)
}

// writeAll sends all of a transaction's batches at once. A classic producer has one for each partition, since a
// partition that does not know it would take them in any order.
func (c *transactor) writeAll(t *transaction) {
	w, unacknowledged := c.w, 0
	for _, part := range t.parts {
		if part.batches = 1; c.protocol == txn.Bumping {
			part.batches += w.IntN(3)
		}
		for range part.batches {
			data := record.Build(record.Record{Timestamp: record.TimestampOf(w.now()), Value: binary.AppendUvarint(nil, uint64(t.number))})
			data.SetProducer(c.producer.ID, c.producer.Epoch, c.sequences[part.partition], true)
			c.sequences[part.partition]++
			unacknowledged++
			request(c, part.partition, anyTime, func(p *process, reply txn.Reply[struct{}]) { c.write(p, part.partition, data, reply) },
				func(_ struct{}, err error) {
					if unacknowledged--; err != nil {
						c.giveUp(t)
					} else if unacknowledged == 0 {
						c.end(t, w.chance(0.8), c.goOn)
					}
				})
		}
	}
}

// write does what a broker does with a transactional batch.
func (c *transactor) write(p *process, to *partition, data record.Batch, reply txn.Reply[struct{}]) {
	r := to.replicaOn(p.node).live
	if r == nil {
		reply(struct{}{}, errcode.NotLeaderOrFollower)
		return
	}
	lent := p.lend(data)
	defer lent.Release()
	now := c.w.now()
	p.coordination.Append(now, r, txn.Write{
		Write: replication.Write{Batch: lent.Data, Owner: lent.Owner, Commit: true, Deadline: now.Add(c.timeout), Waiter: written(reply)},
		ID:    c.name, Protocol: c.protocol, Outcome: written(reply),
	})
}

type written txn.Reply[struct{}]

func (reply written) Answer(err error) { reply(struct{}{}, err) }

func (reply written) Appended(_ replication.Written, err error) {
	if err != nil {
		reply.Answer(err)
	}
}

// giveUp aborts, with writes perhaps still on their way. A classic producer must then take a new epoch.
func (c *transactor) giveUp(t *transaction) {
	if c.protocol == txn.Classic {
		c.end(t, false, c.init)
	} else {
		c.end(t, false, c.goOn)
	}
}

func (c *transactor) end(t *transaction, commit bool, then func(next txn.Producer)) {
	w, req, arrives := c.w, txn.End{ID: c.name, Producer: c.producer, Protocol: c.protocol, Commit: commit, AwaitMarkers: c.w.chance(0.2)}, anyTime
	if c.protocol == txn.Classic {
		arrives = inTurn // that protocol has no defence against a late end
	}
	c.turn++
	t.mayCommit = t.mayCommit || commit
	w.ambush(c.shard())
	request(c, c.shard(), arrives, func(p *process, reply txn.Reply[txn.Ended]) {
		p.coordination.End(w.now(), req, reply)
	}, func(ended txn.Ended, err error) {
		switch {
		case err == nil:
			t.settle(commit, "its producer is told")
			if commit {
				c.progress = max(c.progress, t.began)
			}
			then(ended.Next)
		case c.protocol == txn.Classic:
			c.init(req.Producer)
		case commit && errors.Is(err, errcode.TransactionAbortable):
			w.counts[timedOutTransactions]++
			c.giveUp(t)
		default:
			c.fenced(err)
		}
	})
}

// arrival says when a copy of a request may still reach a broker.
type arrival bool

const anyTime, inTurn arrival = true, false

// request repeats a request to a partition's leader until it gets a final answer, or the producer moves on.
func request[T any](c *transactor, to *partition, arrives arrival, do func(*process, txn.Reply[T]), then func(T, error)) {
	w, turn, tries, over := c.w, c.turn, 0, false
	var try func()
	again := func(d time.Duration, failed int) {
		c.later(d, func() {
			if !over && tries == failed {
				try()
			}
		})
	}
	hear := func(number int, result T, err error) {
		switch code := errcode.Of(err); {
		case over || c.turn != turn:
		case err != nil && (code.Retriable() || code == errcode.OutOfOrderSequenceNumber) && code != errcode.UnknownTopicOrPartition:
			again(w.between(time.Millisecond, retryInterval), number)
		default:
			over = true
			then(result, err)
		}
	}
	deliver := func(p *process, number int, delay time.Duration) {
		p.after(delay, dataLane, func() {
			if arrives == anyTime || !over && c.turn == turn {
				serve(p, do, func(result T, err error) { hear(number, result, err) })
			}
		})
	}
	try = func() {
		tries++
		switch b := w.broker(to.findLeader()); {
		case to.deleted:
			hear(tries, *new(T), errcode.UnknownTopicOrPartition)
		case !b.up():
			again(retryInterval, tries)
		default:
			again(w.plan.sessionTimeout, tries)
			if !w.mishap() {
				deliver(b.process, tries, w.latency())
			}
			if w.stormy && w.chance(w.plan.brokenCalls) {
				deliver(b.process, tries, w.outage())
			}
		}
	}
	again(0, 0)
}

// serve runs a request on a broker. Its answer leaves after the present step has been checked, if the process lives.
func serve[T any](p *process, do func(*process, txn.Reply[T]), hear func(T, error)) {
	w, answered := p.w, false
	p.unanswered++
	do(p, func(result T, err error) {
		if answered {
			w.failf("broker %d answers a request of a transaction twice, the second time with %v", p.node, err)
		}
		answered = true
		p.unanswered--
		p.after(0, dataLane, func() {
			if !w.mishap() {
				w.after(w.latency(), func() { hear(result, err) })
			}
		})
	})
}
