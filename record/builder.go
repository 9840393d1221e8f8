package record

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Builder encodes records into an uncompressed batch as they come. The zero value is ready to use. It sets no
// limit: the caller keeps the batch within [MaxBatchSize], and within what its topic accepts.
type Builder struct {
	data          []byte
	count         int32
	first, latest Timestamp
}

// Build returns an uncompressed batch of the given records, with offsets from 0 whatever theirs are.
func Build(records ...Record) Batch {
	var b Builder
	for _, r := range records {
		b.Append(r.Timestamp, r.Key, r.Value, r.Headers)
	}
	return b.Finish()
}

// Reset starts a new batch, in the memory of buf for as long as it fits there. buf may be nil.
func (b *Builder) Reset(buf []byte) { *b = Builder{data: buf[:0]} }

// Count returns the number of records so far.
func (b *Builder) Count() int32 { return b.count }

// Size returns the size of the batch so far, header included.
func (b *Builder) Size() int { return max(len(b.data), HeaderSize) }

// SizeWith returns what [Builder.Size] would be once this record was appended.
func (b *Builder) SizeWith(ts Timestamp, key, value []byte, headers []Header) int {
	length := b.recordLength(ts, key, value, headers)
	return b.Size() + varintSize(int64(length)) + length
}

// Append copies a record into the batch.
func (b *Builder) Append(ts Timestamp, key, value []byte, headers []Header) {
	length := b.recordLength(ts, key, value, headers)
	if b.count == 0 {
		b.data = slices.Grow(b.data, HeaderSize+varintSize(int64(length))+length)[:HeaderSize]
		b.first, b.latest = ts, ts
	}
	data := binary.AppendVarint(b.data, int64(length))
	data = append(data, 0) // attributes, of which a record has none
	data = binary.AppendVarint(data, int64(ts-b.first))
	data = binary.AppendVarint(data, int64(b.count))
	data = appendField(data, key)
	data = appendField(data, value)
	data = binary.AppendVarint(data, int64(len(headers)))
	for _, h := range headers {
		data = append(binary.AppendVarint(data, int64(len(h.Key))), h.Key...)
		data = appendField(data, h.Value)
	}
	b.data, b.latest = data, max(b.latest, ts)
	b.count++
}

// Finish returns the batch, at offset 0 and with no producer, and leaves the builder empty and without memory.
// Use [Batch.Recompress] to compress it, and [Batch.SetProducer] to make it idempotent.
func (b *Builder) Finish() Batch {
	if b.count == 0 {
		b.data = slices.Grow(b.data, HeaderSize)[:HeaderSize]
		b.first, b.latest = NoTimestamp, NoTimestamp
	}
	batch := Batch(b.data)
	batch.Stamp(0, NoLeaderEpoch)
	batch[magicAt] = magic
	be.PutUint16(batch[attributesAt:], 0)
	be.PutUint32(batch[lastOffsetDeltaAt:], uint32(b.count-1))
	be.PutUint64(batch[firstTimestampAt:], uint64(b.first))
	be.PutUint64(batch[maxTimestampAt:], uint64(b.latest))
	batch.putProducer(NoProducerID, NoProducerEpoch, NoSequence)
	be.PutUint32(batch[countAt:], uint32(b.count))
	batch.seal()
	b.Reset(nil)
	return batch
}

// recordLength returns the size that the next record would have after its length.
func (b *Builder) recordLength(ts Timestamp, key, value []byte, headers []Header) int {
	var delta Timestamp
	if b.count > 0 {
		delta = ts - b.first
	}
	length := 1 + varintSize(int64(delta)) + varintSize(int64(b.count)) +
		fieldSize(len(key)) + fieldSize(len(value)) + varintSize(int64(len(headers)))
	for _, h := range headers {
		length += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}
	return length
}

func appendField(data, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(data, nullLength)
	}
	return append(binary.AppendVarint(data, int64(len(field))), field...)
}

// fieldSize holds for null too, which takes one byte as the empty field does.
func fieldSize(length int) int { return varintSize(int64(length)) + length }

func varintSize(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }
