// Package record builds, checks and reads record batches. A batch has one form everywhere: in the SDK, in both
// protocols and on disk it is Kafka's record batch v2.
//
//	 0  base offset       int64   set by the leader
//	 8  length            int32   of all that follows
//	12  leader epoch      int32   set by the leader
//	16  magic             int8    the format's version: 2
//	17  checksum          uint32  CRC-32C of all that follows
//	21  attributes        int16   codec (3 bits), timestamp type, transactional, control, delete horizon
//	23  last offset delta int32
//	27  first timestamp   int64
//	35  max timestamp     int64
//	43  producer id       int64
//	51  producer epoch    int16
//	53  base sequence     int32
//	57  count             int32
//	61  records                   compressed as one run, if at all
//
// The offset and epoch lie outside the checksum, so a leader sets them without reading the rest. Null and
// empty stay distinct throughout: a nil key, value or header value is null. No length found in a batch is
// trusted for an allocation. Errors carry an [errcode.Code].
package record

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/sluicemq/sluice/errcode"
)

const (
	// HeaderSize is the number of bytes before a batch's records.
	HeaderSize = 61
	// MaxBatchSize bounds a batch, both as it is stored and with its records decompressed.
	MaxBatchSize = 64 << 20
)

// Where each field of the header begins.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	firstTimestampAt  = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

const magic = 2

type attributes uint16

const (
	compressionBits attributes = 0x07
	appendTimeBit   attributes = 0x08
	transactionBit  attributes = 0x10
	controlBit      attributes = 0x20
	horizonBit      attributes = 0x40
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// ErrShort says that data ends before the batch in it does.
var ErrShort = errors.New("the batch is cut short")

// Batch is the bytes of one batch. The methods that read one field need only the first [HeaderSize] bytes, and
// panic with fewer; take a batch from [Next] to be sure of them.
type Batch []byte

// Next splits the first batch off data. It checks only the length and the format's version. If data ends too
// soon, or is empty, the error matches [ErrShort].
func Next(data []byte) (b Batch, rest []byte, err error) {
	if len(data) <= magicAt {
		return nil, data, errcode.New(errcode.CorruptMessage, "%w: %d bytes, and its header alone has %d",
			ErrShort, len(data), HeaderSize)
	}
	switch size := Batch(data).Size(); {
	case data[magicAt] != magic:
		return nil, data, errcode.New(errcode.InvalidRecord,
			"the batch has format version %d, and only version %d (Kafka 0.11 and later) is supported", data[magicAt], magic)
	case size < HeaderSize || size > MaxBatchSize:
		return nil, data, errcode.New(errcode.CorruptMessage, "the batch gives its size as %d bytes, outside %d to %d",
			size, HeaderSize, MaxBatchSize)
	case size > len(data):
		return nil, data, errcode.New(errcode.CorruptMessage, "%w: %d of its %d bytes", ErrShort, len(data), size)
	default:
		return Batch(data[:size:size]), data[size:], nil
	}
}

// Size returns the size of the whole batch, as its header gives it.
func (b Batch) Size() int { return leaderEpochAt + int(b.int32At(lengthAt)) }

// BaseOffset returns the first offset that the batch covers.
func (b Batch) BaseOffset() Offset { return Offset(b.int64At(baseOffsetAt)) }

// LastOffset returns the last offset that the batch covers, even if compaction has removed that record.
func (b Batch) LastOffset() Offset { return b.BaseOffset() + Offset(b.int32At(lastOffsetDeltaAt)) }

// NextOffset returns the offset that follows the batch.
func (b Batch) NextOffset() Offset { return b.LastOffset() + 1 }

// LeaderEpoch returns the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() LeaderEpoch { return LeaderEpoch(b.int32At(leaderEpochAt)) }

// Count returns the number of records. After compaction it may be less than the offsets covered, or 0.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// FirstTimestamp returns the time from which the records' own timestamps are counted.
func (b Batch) FirstTimestamp() Timestamp { return Timestamp(b.int64At(firstTimestampAt)) }

// MaxTimestamp returns the latest timestamp of any record. Under [LogAppendTime] it is that of all of them.
func (b Batch) MaxTimestamp() Timestamp { return Timestamp(b.int64At(maxTimestampAt)) }

// ProducerID returns the id of the idempotent producer that sent the batch, or [NoProducerID].
func (b Batch) ProducerID() ProducerID { return ProducerID(b.int64At(producerIDAt)) }

// ProducerEpoch returns the epoch that goes with [Batch.ProducerID].
func (b Batch) ProducerEpoch() ProducerEpoch { return ProducerEpoch(be.Uint16(b[producerEpochAt:])) }

// BaseSequence returns the sequence of the batch's first offset, or [NoSequence].
func (b Batch) BaseSequence() Sequence { return Sequence(b.int32At(baseSequenceAt)) }

// LastSequence returns the sequence of the batch's last offset, or [NoSequence].
func (b Batch) LastSequence() Sequence {
	if b.BaseSequence() == NoSequence {
		return NoSequence
	}
	return b.BaseSequence().Add(b.int32At(lastOffsetDeltaAt))
}

// Compression returns the codec of the batch's records.
func (b Batch) Compression() Compression { return Compression(b.attributes() & compressionBits) }

// TimestampType says whose clock the records' timestamps come from.
func (b Batch) TimestampType() TimestampType {
	if b.attributes()&appendTimeBit != 0 {
		return LogAppendTime
	}
	return CreateTime
}

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionBit != 0 }

// Control reports whether the batch holds a broker's marker instead of an application's records.
func (b Batch) Control() bool { return b.attributes()&controlBit != 0 }

// Verify checks that b is exactly one batch, and that its checksum is right.
func (b Batch) Verify() error {
	_, rest, err := Next(b)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return errcode.New(errcode.InvalidRecord, "%d bytes follow the batch; send one batch for each partition", len(rest))
	}
	if stated, actual := be.Uint32(b[checksumAt:]), b.checksum(); stated != actual {
		return errcode.New(errcode.CorruptMessage, "the batch's checksum is %08x, but its bytes give %08x", stated, actual)
	}
	return nil
}

// Stamp gives the batch its place in a log. The checksum stays valid.
func (b Batch) Stamp(base Offset, epoch LeaderEpoch) {
	be.PutUint64(b[baseOffsetAt:], uint64(base))
	be.PutUint32(b[leaderEpochAt:], uint32(epoch))
}

// SetAppendTime makes t the timestamp of every record, of type [LogAppendTime], and renews the checksum.
func (b Batch) SetAppendTime(t Timestamp) {
	b.setAttributes(appendTimeBit, appendTimeBit)
	be.PutUint64(b[maxTimestampAt:], uint64(t))
	b.seal()
}

// SetProducer names the batch's producer and the sequence of its first record, and renews the checksum.
func (b Batch) SetProducer(id ProducerID, epoch ProducerEpoch, base Sequence, transactional bool) {
	b.putProducer(id, epoch, base)
	var flag attributes
	if transactional {
		flag = transactionBit
	}
	b.setAttributes(transactionBit, flag)
	b.seal()
}

func (b Batch) putProducer(id ProducerID, epoch ProducerEpoch, base Sequence) {
	be.PutUint64(b[producerIDAt:], uint64(id))
	be.PutUint16(b[producerEpochAt:], uint16(epoch))
	be.PutUint32(b[baseSequenceAt:], uint32(base))
}

func (b Batch) attributes() attributes { return attributes(be.Uint16(b[attributesAt:])) }

func (b Batch) setAttributes(mask, bits attributes) {
	be.PutUint16(b[attributesAt:], uint16(b.attributes()&^mask|bits))
}

// seal brings the length and the checksum into line with the bytes.
func (b Batch) seal() {
	be.PutUint32(b[lengthAt:], uint32(len(b)-leaderEpochAt))
	be.PutUint32(b[checksumAt:], b.checksum())
}

func (b Batch) checksum() uint32     { return crc32.Checksum(b[attributesAt:], castagnoli) }
func (b Batch) int32At(at int) int32 { return int32(be.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(be.Uint64(b[at:])) }
