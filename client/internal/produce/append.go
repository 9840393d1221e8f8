package produce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

// ErrBufferFull is the cause when a record has found no room for as long as it may wait.
var ErrBufferFull = errors.New("the producer's buffer is full")

// Entry is a record on its way into a batch.
type Entry struct {
	Time       record.Timestamp
	Key, Value []byte
	Headers    []record.Header
	// Listener, if there is one, is handed back in the batch's [Outcome].
	Listener Listener
	// Urgent sends the batch without lingering.
	Urgent bool
	// Transaction is the record's, in a pipeline that has a transactional id.
	Transaction *Transaction
}

// Append copies a record into its partition's open batch, and waits for memory if it must. After an error the
// record is not in the pipeline.
func (p *Pipeline) Append(ctx context.Context, t *Topic, partition int32, e *Entry) error {
	p.mu.Lock()
	err := p.tryAppend(t, partition, e)
	p.mu.Unlock()
	if err == nil {
		return nil
	}
	return p.appendSlowly(ctx, t, partition, e, err)
}

func (p *Pipeline) appendSlowly(ctx context.Context, t *Topic, partition int32, e *Entry, err error) (result error) {
	outdated := errors.Is(err, errcode.UnknownTopicOrPartition) || errors.Is(err, errcode.MessageTooLarge)
	if outdated { // perhaps: the topic may just have gained partitions, or a higher limit
		if _, err := p.cluster.LookUp(ctx, t.layout.Load().Name, false); err != nil {
			return err
		}
	}
	if tell := p.config.Observer.Waited; tell != nil && errors.Is(err, ErrBufferFull) {
		began := time.Now()
		defer func() { tell(t.layout.Load().Name, partition, time.Since(began), result) }()
	}
	patience := time.NewTimer(p.config.MaxBlock)
	defer patience.Stop()
	for {
		p.mu.Lock()
		now := time.Now()
		p.reroute(now)
		if err := p.tryAppend(t, partition, e); !errors.Is(err, ErrBufferFull) {
			p.mu.Unlock()
			return err
		}
		freed := p.memory.freed()
		p.hurry(now)
		p.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrBufferFull, ctx.Err())
		case <-patience.C:
			err := fmt.Errorf("%w: no room came free in %v (buffer.memory is %d)", ErrBufferFull, p.config.MaxBlock, p.config.BufferMemory)
			if trouble := p.Trouble(t, partition); trouble != nil {
				err = fmt.Errorf("%w, because of %s", err, trouble.Error())
			}
			return err
		}
	}
}

func (p *Pipeline) tryAppend(t *Topic, partition int32, e *Entry) error {
	layout := t.layout.Load()
	switch {
	case p.closed:
		return fmt.Errorf("the producer is %w", cluster.ErrClosed)
	case e.Transaction != nil && e.Transaction.refusal() != nil:
		return e.Transaction.refusal()
	case t.deleted != nil:
		return t.deleted
	case partition < 0 || int(partition) >= len(t.partitions):
		return layout.Check(partition)
	}
	part, limit := t.partitions[partition], min(p.config.BatchSize, layout.MaxBatch)

	b, size := part.open(), 0
	if b != nil {
		if size = b.builder.SizeWith(e.Time, e.Key, e.Value, e.Headers); size > limit || b.transaction != e.Transaction {
			part.close(b)
			part.advance(time.Now())
			b = nil
		} else if size > b.charge && !part.grow(b, min(limit, 2*size)) {
			return ErrBufferFull
		}
	}
	changed := b == nil || e.Urgent
	if b == nil {
		size = new(record.Builder).SizeWith(e.Time, e.Key, e.Value, e.Headers)
		if err := p.checkSize(layout.Topic, size); err != nil {
			return err
		}
		if b = part.begin(size, limit, e.Transaction); b == nil {
			return ErrBufferFull
		}
	}

	added := size - b.builder.Size()
	if e.Listener != nil {
		b.addWaiter(Waiter{Index: b.count, Time: e.Time, Listener: e.Listener})
	}
	b.builder.Append(e.Time, e.Key, e.Value, e.Headers)
	b.count++
	p.records++
	if e.Urgent {
		b.due = b.created
	}
	if size+added > limit { // another record like this one would not fit
		part.close(b)
		changed = true
	}
	if changed {
		part.advance(time.Now())
	}
	return nil
}

// checkSize refuses a record whose batch of one can never be written. Whether a compressed one fits its topic
// is for the broker to say.
func (p *Pipeline) checkSize(t *cluster.Topic, size int) error {
	const tooLarge = "the record takes %d bytes as a batch, and "
	switch {
	case size > t.MaxBatch && p.config.Compression == record.None:
		return errcode.New(errcode.MessageTooLarge, tooLarge+"max.message.bytes of topic %q is %d", size, t.Name, t.MaxBatch)
	case size > record.MaxBatchSize:
		return errcode.New(errcode.MessageTooLarge, tooLarge+"no batch may pass %d", size, record.MaxBatchSize)
	case size > p.config.BufferMemory:
		return errcode.New(errcode.MessageTooLarge, tooLarge+"the producer's buffer.memory is %d", size, p.config.BufferMemory)
	}
	return nil
}

// begin opens a batch with room for at least size bytes, or returns nil if there is no memory for it. Beyond
// a modest share of the memory, the room follows the size of the partition's last batch, so that a large
// batch.size suits many quiet partitions too.
func (part *partition) begin(size, limit int, in *Transaction) *batch {
	p := part.pipeline
	room := max(size, min(limit, max(minRoom, p.memory.limit/shareFactor/p.partitions, 2*part.lastSize)))
	if !p.memory.take(part, room) {
		return nil
	}
	p.serial++
	now := time.Now()
	b := newBatch(part, room)
	b.serial, b.transaction, b.created, b.due = p.serial, in, now, now.Add(p.config.Linger)
	p.count(b, 1)
	part.queue = append(part.queue, b)
	if !part.lingers {
		part.lingers = true
		p.lingering = append(p.lingering, part)
	}
	return b
}

// grow lets an open batch take up to room bytes, if there is memory for that.
func (part *partition) grow(b *batch, room int) bool {
	if !part.pipeline.memory.take(part, room-b.charge) {
		return false
	}
	b.charge = room
	return true
}

// close ends the filling of a batch.
func (part *partition) close(b *batch) {
	b.finish()
	part.lastSize = len(b.data)
	part.spendTurn(b)
	part.pipeline.pack(b)
	inStep := b.transaction == nil || !b.held() && part.numbers.run == b.transaction.run
	if inStep && part.numbers.ready() && part.trouble == nil {
		part.numbers.assignAhead(part.queue)
	}
}
