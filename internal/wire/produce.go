package wire

import (
	"errors"
	"unicode/utf8"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// MaxProduceBatches is the most batches that one produce request may carry.
const MaxProduceBatches = 4096

// Field numbers of sluice.v1.ProduceRequest and ProduceBatch.
const (
	produceID              = 1
	produceAcks            = 2
	produceTimeout         = 3
	produceBatches         = 4
	produceTransactionalID = 5

	batchTopic     = 1
	batchPartition = 2
	batchBytes     = 3
)

// ProduceRequest stands in for [sluicev1.ProduceRequest] in a stream's SendMsg and RecvMsg.
//
// Sending takes references of its own, so the caller may release its batches and reuse the request at once.
// gRPC reads the batches after SendMsg has returned: they must not be changed again.
//
// Receiving first releases what the request held. Each batch then has one reference. Of too many batches,
// only one more than [MaxProduceBatches] are kept.
type ProduceRequest struct {
	ID        uint64
	Acks      sluicev1.Acks
	TimeoutMs int32
	Batches   []ProduceBatch
	// TransactionalID is needed if a batch is transactional.
	TransactionalID string
}

// ProduceBatch is one batch for one partition. A topic id that is not 16 bytes is received as the zero id.
type ProduceBatch struct {
	Partition id.TopicPartition
	Batch     buffer.Slice
}

// Release drops the reference of each batch, and empties the request for reuse.
func (r *ProduceRequest) Release() {
	for _, b := range r.Batches {
		b.Batch.Release()
	}
	clear(r.Batches)
	*r = ProduceRequest{Batches: r.Batches[:0]}
}

func (r *ProduceRequest) encode(e *encoder) error {
	e.own = appendVarint(e.own, produceID, r.ID)
	e.own = appendVarint(e.own, produceAcks, r.Acks)
	e.own = appendVarint(e.own, produceTimeout, r.TimeoutMs)
	if r.TransactionalID != "" {
		e.own = append(appendLength(e.own, produceTransactionalID, len(r.TransactionalID)), r.TransactionalID...)
	}
	for _, b := range r.Batches {
		e.item = append(appendLength(e.item[:0], batchTopic, len(b.Partition.Topic)), b.Partition.Topic[:]...)
		e.item = appendVarint(e.item, batchPartition, b.Partition.Partition)
		e.appendItem(produceBatches, batchBytes, buffer.Chain{b.Batch})
	}
	return nil
}

func (r *ProduceRequest) decode(data *buffer.Buffer) error {
	f := fields{rest: data.Bytes()}
	for f.next() {
		switch {
		case f.isVarint(produceID):
			r.ID = f.varint
		case f.isVarint(produceAcks):
			r.Acks = sluicev1.Acks(f.varint)
		case f.isVarint(produceTimeout):
			r.TimeoutMs = int32(f.varint)
		case f.isBytes(produceTransactionalID):
			if !utf8.Valid(f.bytes) {
				return errors.New("the transactional id is not UTF-8")
			}
			r.TransactionalID = string(f.bytes)
		case f.isBytes(produceBatches) && len(r.Batches) <= MaxProduceBatches:
			b, err := decodeProduceBatch(f.bytes, data)
			if err != nil {
				return err
			}
			r.Batches = append(r.Batches, b)
		}
	}
	return f.err
}

func decodeProduceBatch(item []byte, owner *buffer.Buffer) (ProduceBatch, error) {
	var b ProduceBatch
	var batch []byte
	f := fields{rest: item}
	for f.next() {
		switch {
		case f.isBytes(batchTopic):
			b.Partition.Topic = id.FromBytes[id.Topic](f.bytes)
		case f.isVarint(batchPartition):
			b.Partition.Partition = id.Partition(f.varint)
		case f.isBytes(batchBytes):
			batch = f.bytes
		}
	}
	if f.err != nil {
		return ProduceBatch{}, f.err
	}
	b.Batch = share(batch, owner)
	return b, nil
}
