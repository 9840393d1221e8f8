package kafkaapi

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	"github.com/sluicemq/sluice/api/kafka/frame"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// The first version of Produce that has each feature.
const (
	produceThrottle     = 1
	produceAppendTime   = 2
	produceBatchV2      = 3
	produceStorageError = 4
	produceLogStart     = 5
	produceZstd         = 7
	produceMessages     = 8
	produceHints        = 10
)

const (
	// maxEntries is the most topics, and the most partitions, that one Produce or Fetch may name.
	maxEntries = 100_000
	// The state of a request with more entries than this is not kept for reuse.
	maxPooledEntries = 4096
	// Once a reply has reached this size, further errors get a code and no message.
	maxExplainedReply = 64 << 10
)

var errTooManyEntries = fmt.Errorf("the request names more than %d topics or partitions", maxEntries)

// produce is a Produce request on its way. The broker owns it from the append until it calls finish.
type produce struct {
	broker.Produce
	header
	topics []topicSpan
	reply  []byte
	quota  admission

	counter *metrics.RequestCounter
	errors  metrics.Errors

	conn   *conn
	ticket frame.Ticket
	more   bool // another request had arrived behind this one
}

var produces sync.Pool

func newProduce() *produce {
	p, ok := produces.Get().(*produce)
	if !ok {
		p = new(produce)
		p.Done = p.finish
	}
	return p
}

func (p *produce) recycle() {
	if p.entries() <= maxPooledEntries {
		clear(p.Writes)
		p.Writes, p.topics, p.Owner, p.conn = p.Writes[:0], p.topics[:0], nil, nil
		produces.Put(p)
	}
}

func (p *produce) entries() int { return len(p.topics) + len(p.Writes) }

func (c *conn) produce(r request) error {
	p := newProduce()
	p.Caller, p.quota = c.caller, c.throttles.admitted
	p.counter, p.errors = r.counter, metrics.Errors{}
	if err := p.decode(r, c.view()); err != nil {
		return err
	}
	p.conn, p.ticket, p.more, p.Owner = c, c.out.Reserve(p.entries()), c.in.More(), r.frame.Owner
	c.broker.Produce(&p.Produce)
	return nil
}

func (p *produce) decode(r request, view broker.View) error {
	d := newDecoder(r.body, r.flexible)
	if r.version >= produceBatchV2 {
		if name := d.nullableString(); string(name) != p.TransactionalID { // most often, it is that of p's last use
			p.TransactionalID = string(name)
		}
	}
	p.header, p.Protocol = r.header, protocolOf(r.version, produceBumping)
	p.Acks = broker.Acks(min(max(d.Int16(), math.MinInt8), math.MaxInt8)) // so that a wrong value stays wrong
	p.Timeout = timeoutOf(d.Int32())
	topics := d.count()
	for i := 0; i < topics && d.Ok(); i++ {
		topic, err := spanNamed(view, auth.Write, d.string())
		topic.partitions = d.count()
		if max(topics, len(p.Writes)+topic.partitions) > maxEntries {
			return errTooManyEntries
		}
		for j := 0; j < topic.partitions && d.Ok(); j++ {
			tp := id.TopicPartition{Topic: topic.id, Partition: id.Partition(d.Int32())}
			w := broker.Write{Partition: tp, Batch: d.nullableBytes(), Err: err}
			if w.Err == nil {
				w.Err = cmp.Or(p.checkCarriage(w.Batch), p.quota.refusal)
			}
			p.Writes = append(p.Writes, w)
			d.skipTags()
		}
		p.topics = append(p.topics, topic)
		d.skipTags()
	}
	d.skipTags()
	return d.err()
}

// checkCarriage refuses what this version of the request may not carry. The broker checks the batch itself.
func (p *produce) checkCarriage(batch []byte) error {
	if p.version < produceBatchV2 {
		return errcode.UnsupportedVersion
	}
	if p.version < produceZstd && holdsZstd(batch) {
		return errcode.New(errcode.UnsupportedCompressionType, "zstd needs Produce v%d or later", produceZstd)
	}
	return nil
}

func holdsZstd(batches []byte) bool {
	for len(batches) > 0 {
		b, rest, err := record.Next(batches)
		if err != nil {
			return false
		}
		if b.Compression() == record.Zstd {
			return true
		}
		batches = rest
	}
	return false
}

// finish answers the request. It runs on whichever goroutine settled the last write, and does not block.
func (p *produce) finish() {
	p.reply = p.reply[:0]
	if p.Acks != broker.AcksNone {
		p.encode(p.conn.broker.View(p.Caller), p.conn.reach)
	} else if err := p.firstFailure(); err != nil {
		// Closing is the only way to tell this producer, which then asks for metadata again.
		p.conn.hangUp(fmt.Errorf("a write with acks=0 failed: %w", err))
		p.errors.Add(kafkaCode(byName(err)))
	}
	p.counter.Answered(p.Took(), p.errors)
	p.conn.out.Fill(p.ticket, p.reply, p.more)
	p.recycle()
}

func (p *produce) firstFailure() error {
	for i := range p.Writes {
		if err := p.Writes[i].Err; err != nil {
			return err
		}
	}
	return nil
}

func (p *produce) encode(view broker.View, reach metadata.Reach) {
	hints := leaderHints{wanted: p.version >= produceHints, view: view, reach: reach}
	e := beginReply(p.reply, p.header)
	e.length(len(p.topics))
	writes := p.Writes
	for _, topic := range p.topics {
		e.string(topic.name)
		e.length(topic.partitions)
		for i := range topic.partitions {
			p.encodeWrite(&e, &writes[i], &hints)
		}
		writes = writes[topic.partitions:]
		e.tags(0)
	}
	if p.version >= produceThrottle {
		e.int32(p.quota.throttleMillis())
	}
	hints.encodeEndpoints(&e)
	p.reply = e.finish(0)
}

func (p *produce) encodeWrite(e *encoder, w *broker.Write, hints *leaderHints) {
	code := txnWriteCode(dataCode(byName(w.Err), p.version >= produceStorageError))
	p.errors.Add(code)
	offset, appendTime, logStart := w.Offset, w.AppendTime, w.LogStart
	if w.Err != nil {
		offset, appendTime, logStart = record.NoOffset, record.NoTimestamp, record.NoOffset
	}
	e.int32(int32(w.Partition.Partition))
	e.int16(int16(code))
	e.int64(int64(offset))
	if p.version >= produceAppendTime {
		e.int64(int64(appendTime))
	}
	if p.version >= produceLogStart {
		e.int64(int64(logStart))
	}
	if p.version >= produceMessages {
		e.length(0) // errors of single records
		var message string
		if len(e.data) < maxExplainedReply {
			message = textOf(w.Err)
		}
		e.nullableString(message)
	}
	if hint, ok := hints.find(w.Partition, code); ok {
		e.tags(1)
		hint.encode(e, 0)
	} else {
		e.tags(0)
	}
}
