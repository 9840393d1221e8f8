package broker

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// MaxProduceTimeout is the longest that a write waits for its replicas, whatever its request says.
const MaxProduceTimeout = 5 * time.Minute

// Acks says who must have a write before it is answered.
type Acks int8

// The values are Kafka's.
const (
	// AcksNone is for a client that wants no answer. The broker treats it as AcksLeader.
	AcksNone   Acks = 0
	AcksLeader Acks = 1
	AcksAll    Acks = -1
)

// Produce is a request to write one batch to each of some partitions. It may be reused once Done is called.
type Produce struct {
	Caller  *auth.Caller
	Acks    Acks
	Timeout time.Duration
	// TransactionalID and Protocol are for the batches that are transactional.
	TransactionalID string
	Protocol        txn.Protocol
	// Owner holds the bytes of all batches. The broker takes references of its own if it needs them.
	Owner  *buffer.Buffer
	Writes []Write
	// Done is called once, when every write has its result: perhaps before [Broker.Produce] returns, on any
	// goroutine, and with no lock held. It must not block.
	Done func()

	unanswered atomic.Int32
	watch      stopwatch
}

// Write is one batch and its result.
type Write struct {
	Partition id.TopicPartition
	// Batch gets its offset and epoch in place.
	Batch []byte

	// Err is the result. A write that has one beforehand is skipped.
	Err error
	// Offset is that of the batch's first record. It means nothing if Err is set.
	Offset, LogStart record.Offset
	// AppendTime is the time that the broker gave the records, or [record.NoTimestamp].
	AppendTime record.Timestamp

	request *Produce
	stamped bool // the broker has given the records their time
}

// waitingWrite is a write as its replica sees it.
type waitingWrite Write

func (w *waitingWrite) Answer(err error) {
	w.Err = err
	w.request.answered()
}

// Appended takes the outcome of a write that went through the gate of transactions.
func (w *waitingWrite) Appended(written replication.Written, err error) {
	if err != nil {
		w.Answer(err)
	} else {
		w.place(written)
	}
	w.request.answered()
}

func (w *waitingWrite) place(written replication.Written) {
	w.Offset, w.LogStart = written.Offset, written.LogStart
	if w.stamped {
		w.AppendTime = written.MaxTimestamp
	}
}

func (p *Produce) answered() {
	if p.unanswered.Add(-1) == 0 {
		p.watch.stop(true)
		p.Done()
	}
}

// Produce checks and appends every batch before it returns, so that calls in a row keep their order in
// each partition. It does not wait for other replicas: p.Done tells when the results are in. Nor does it wait for the
// coordinator of a transaction: a batch that needs its word is appended later, and so are those behind it.
func (b *Broker) Produce(p *Produce) {
	now := time.Now()
	p.watch.start(&b.timings, now, p.Acks)
	p.unanswered.Store(int32(len(p.Writes)) + 1)
	for i := range p.Writes {
		w := &p.Writes[i]
		w.Offset, w.LogStart, w.AppendTime, w.request = record.NoOffset, record.NoOffset, record.NoTimestamp, p
		if w.Err != nil {
			p.answered()
		} else if err := b.write(now, p, w); err != nil {
			(*waitingWrite)(w).Answer(err)
		} else {
			p.watch.wrote = true
		}
	}
	if p.watch.noteAppended(); p.unanswered.Add(-1) == 0 {
		p.watch.stop(false)
		p.Done()
	}
}

// write returns an error if nothing was appended, and otherwise leaves the answer to the replica.
func (b *Broker) write(now time.Time, p *Produce, w *Write) error {
	if p.Acks != AcksNone && p.Acks != AcksLeader && p.Acks != AcksAll {
		return errcode.New(errcode.InvalidRequiredAcks, "acks is 0, 1 or all (-1), not %d", p.Acks)
	}
	if p.TransactionalID != "" {
		if err := b.guard.Check(p.Caller, auth.Write, auth.TransactionalID(p.TransactionalID)); err != nil {
			return err
		}
	}
	r, err := b.replicaFor(p.Caller, auth.Write, w.Partition)
	if err != nil {
		return err
	}
	if err := refuseInternal(r.Topic(), "write to"); err != nil {
		return err
	}
	config, err := r.LeaderConfig()
	if err != nil {
		return err
	}
	batch, err := admit(now, config, w.Batch)
	if err != nil {
		return fmt.Errorf("%s: %w", r, err)
	}
	if b.authenticator != nil {
		if err := p.Caller.CheckProducer(batch.ProducerID()); err != nil {
			return err
		}
	}
	owner := p.Owner
	if !config.KeepCompression && batch.Compression() != config.Compression {
		if batch, owner, err = recompress(config, batch); err != nil {
			return fmt.Errorf("%s: %w", r, err)
		}
		defer owner.Release()
	}
	w.stamped = config.TimestampType == record.LogAppendTime
	return b.append(now, r, (*waitingWrite)(w), batch, owner)
}

func (b *Broker) append(now time.Time, r *replication.Replica, w *waitingWrite, batch record.Batch, owner *buffer.Buffer) error {
	p := w.request
	write := replication.Write{
		Batch: batch, Owner: owner, Commit: p.Acks == AcksAll, Deadline: now.Add(min(p.Timeout, MaxProduceTimeout)), Waiter: w,
	}
	if batch.Transactional() {
		if !write.Commit {
			return errcode.New(errcode.InvalidRequiredAcks, "a write in a transaction needs acks=all, or a commit could lose it")
		}
		if p.TransactionalID == "" { // or leaving the id out would get round the right to it
			if err := b.guard.Check(p.Caller, auth.Write, auth.TransactionalID("")); err != nil {
				return err
			}
		}
		p.unanswered.Add(1) // until Appended
		b.transactions.Append(now, r, txn.Write{Write: write, ID: p.TransactionalID, Protocol: p.Protocol, Outcome: w})
		return nil
	}
	written, err := r.Append(now, write)
	if err == nil {
		w.place(written)
	}
	return err
}

// admit checks a client's bytes against the format and the topic's settings, and gives them the broker's
// time if the topic asks for that.
func admit(now time.Time, config *metadata.TopicConfig, data []byte) (record.Batch, error) {
	if len(data) == 0 {
		return nil, errcode.New(errcode.InvalidRecord, "the write holds no batch")
	}
	batch, rest, err := record.Next(data)
	switch {
	case err != nil:
		return nil, err
	case len(rest) > 0:
		return nil, errcode.New(errcode.InvalidRecord, "a write holds one batch, and this one has %d bytes more", len(rest))
	case len(batch) > config.MaxMessageBytes:
		return nil, tooLarge(config, batch)
	}
	rules := record.Rules{RequireKeys: config.Compact}
	at := record.TimestampOf(now)
	if config.TimestampType == record.CreateTime {
		rules.Earliest, rules.Latest = timestampRange(config, at)
	}
	if err := batch.Validate(rules); err != nil {
		return nil, err
	}
	if config.TimestampType == record.LogAppendTime {
		batch.SetAppendTime(at)
	}
	return batch, nil
}

// timestampRange returns the earliest and the latest time that a record may have.
func timestampRange(config *metadata.TopicConfig, now record.Timestamp) (earliest, latest record.Timestamp) {
	earliest, latest = math.MinInt64, math.MaxInt64
	if config.TimestampBefore < math.MaxInt64 {
		earliest = now - record.Timestamp(config.TimestampBefore.Milliseconds())
	}
	if config.TimestampAfter < math.MaxInt64 {
		latest = now + record.Timestamp(config.TimestampAfter.Milliseconds())
	}
	return earliest, latest
}

// recompress returns the batch under the topic's codec, in a buffer that the caller releases.
func recompress(config *metadata.TopicConfig, batch record.Batch) (record.Batch, *buffer.Buffer, error) {
	scratch := buffer.Get(2 * len(batch))
	defer scratch.Release()
	packed, err := batch.Recompress(scratch.Bytes()[:0], config.Compression, config.CompressionLevel)
	if err != nil {
		return nil, nil, err
	}
	if len(packed) > config.MaxMessageBytes {
		return nil, nil, tooLarge(config, packed)
	}
	owner := buffer.Get(len(packed))
	copy(owner.Bytes(), packed)
	return owner.Bytes(), owner, nil
}

func tooLarge(config *metadata.TopicConfig, batch record.Batch) error {
	return errcode.New(errcode.MessageTooLarge, "a batch of %d bytes is over the topic's max.message.bytes of %d",
		len(batch), config.MaxMessageBytes)
}
