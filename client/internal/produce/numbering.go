package produce

import (
	"context"
	"math"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// run names an unbroken series of sequences in one partition.
type run struct {
	id    record.ProducerID
	epoch record.ProducerEpoch
}

// numbering gives one partition's batches their sequences. Brokers keep a producer's state by partition, so
// each partition raises its epoch by itself, and a failure in one disturbs no other.
type numbering struct {
	run   run // its id is NoProducerID while one is needed
	next  record.Sequence
	spent record.ProducerID // the id whose epochs have run out
}

func newNumbering() numbering {
	return numbering{run: run{id: record.NoProducerID}, spent: record.NoProducerID}
}

func (n *numbering) ready() bool { return n.run.id != record.NoProducerID }

// assign numbers a batch that is about to be sent. It keeps the numbers that it has if they are of the present
// run, or if it may have been written under them.
func (n *numbering) assign(b *batch) {
	if b.numbered && (b.run == n.run || b.doubt != nil) {
		return
	}
	b.number(n.run, n.next)
	n.next = n.next.Add(b.count)
}

// assignAhead numbers the end of a queue before its turn, as far as the order is certain. Numbering renews the
// checksum, which is several times cheaper while a batch is still in the processor's cache.
func (n *numbering) assignAhead(queue []*batch) {
	from := len(queue)
	for from > 0 && (!queue[from-1].numbered || queue[from-1].run != n.run) {
		from--
	}
	for _, b := range queue[from:] {
		if b.stage != waiting || b.doubt != nil {
			return
		}
		n.assign(b)
	}
}

// abandon ends the run in which b leaves a gap. The next epoch also fences b, should it still be on its way.
func (n *numbering) abandon(b *batch) {
	switch {
	case !b.numbered || b.run != n.run || b.transaction != nil:
	case n.run.epoch == math.MaxInt16:
		*n = numbering{run: run{id: record.NoProducerID}, spent: n.run.id}
	default:
		n.run.epoch++
		n.next = 0
	}
}

// identity is the newest producer id of the pipeline.
type identity struct {
	id      record.ProducerID
	epoch   record.ProducerEpoch
	asking  bool
	trouble error // why the last request for one failed
}

func (i *identity) forget() { i.id = record.NoProducerID }

// identified reports whether the partition can number its batches, and otherwise sees that an id is asked for.
func (part *partition) identified() bool {
	p, n := part.pipeline, &part.numbers
	if p.config.TransactionalID != "" {
		return part.joinTransaction()
	}
	if !p.config.Idempotent || n.ready() {
		return true
	}
	if p.identity.id != record.NoProducerID && p.identity.id != n.spent {
		n.run = run{p.identity.id, p.identity.epoch}
		return true
	}
	if !p.identity.asking {
		p.identity.asking = true
		p.tasks.Go(p.identify)
	}
	return false
}

// identify asks for a producer id for as long as there are records.
func (p *Pipeline) identify() {
	for failures := 1; ; failures++ {
		changed := p.cluster.Changed()
		id, epoch, err := NewProducerID(p.ctx, p.cluster)
		if !p.takeIdentity(id, epoch, err) {
			return
		}
		_ = p.cluster.Await(p.ctx, changed, p.config.Backoff.After(failures)) // the next request fails likewise
	}
}

func (p *Pipeline) takeIdentity(id record.ProducerID, epoch record.ProducerEpoch, err error) (again bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	switch {
	case p.ctx.Err() != nil:
		return false
	case err == nil:
		p.identity = identity{id: id, epoch: epoch}
		p.eachPartition(func(part *partition) { part.advance(now) })
		return false
	case !errcode.Of(err).Retriable():
		p.identity.asking = false
		p.eachPartition(func(part *partition) {
			if !part.numbers.ready() {
				part.failAll(now, err)
			}
		})
		return false
	default:
		p.identity.trouble, p.identity.asking = err, p.pending > 0
		return p.identity.asking
	}
}

// NewProducerID asks any broker for an id.
func NewProducerID(ctx context.Context, c *cluster.Cluster) (record.ProducerID, record.ProducerEpoch, error) {
	answer, err := cluster.Ask(ctx, c, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.NewProducerIDResponse, error) {
		return conn.Log.NewProducerID(ctx, &sluicev1.NewProducerIDRequest{})
	})
	if err != nil {
		return record.NoProducerID, record.NoProducerEpoch, err
	}
	return record.ProducerID(answer.GetProducerId()), record.ProducerEpoch(answer.GetProducerEpoch()), nil
}
