package record

import (
	"math"

	"github.com/sluicemq/sluice/errcode"
)

// Rules are what a topic asks of the records written to it.
type Rules struct {
	// RequireKeys refuses null keys, which a compacted topic has no way to compact.
	RequireKeys bool
	// Earliest and Latest bound the records' timestamps, both ends included. If both are 0 any time will do.
	// [NoTimestamp] always passes.
	Earliest, Latest Timestamp
}

// Validate makes every check that a broker makes of a batch from a client: the checksum, the header, that the
// records agree with the header, and the topic's rules. It allocates nothing for a record.
//
// A wrong max timestamp is corrected in place, because some clients leave it unset. A batch that is refused is
// left as it was.
func (b Batch) Validate(rules Rules) error {
	if err := b.Verify(); err != nil {
		return err
	}
	if err := b.validateHeader(); err != nil {
		return err
	}
	plain, err := inflate(b.Compression(), b[HeaderSize:])
	if err != nil {
		return err
	}
	latest, err := b.validateRecords(plain.data, rules)
	plain.release()
	if err == nil && latest != b.MaxTimestamp() {
		be.PutUint64(b[maxTimestampAt:], uint64(latest))
		b.seal()
	}
	return err
}

func (b Batch) validateHeader() error {
	const invalid = errcode.InvalidRecord
	producer := b.ProducerID()
	switch {
	case b.attributes()&(controlBit|horizonBit) != 0:
		return errcode.New(invalid, "the batch is marked as a control batch or as compacted, and only brokers write those")
	case b.BaseOffset() != 0:
		return errcode.New(invalid, "the batch has base offset %d; send 0, and the leader sets it", b.BaseOffset())
	case b.Count() < 1:
		return errcode.New(invalid, "the batch counts %d records, and needs at least 1", b.Count())
	case b.NextOffset() != Offset(b.Count()):
		return errcode.New(invalid, "the batch counts %d records, but covers %d offsets", b.Count(), b.NextOffset())
	case producer == NoProducerID && b.Transactional():
		return errcode.New(invalid, "the batch is transactional, but has no producer id")
	case producer != NoProducerID && (producer < 0 || b.ProducerEpoch() < 0 || b.BaseSequence() < 0):
		return errcode.New(invalid, "the batch has producer id %d, epoch %d and sequence %d, and none may be negative",
			producer, b.ProducerEpoch(), b.BaseSequence())
	case b.TimestampType() == LogAppendTime:
		return errcode.New(errcode.InvalidTimestamp, "the batch is marked with log-append time, which only a broker sets")
	}
	return nil
}

func (b Batch) validateRecords(data []byte, rules Rules) (latest Timestamp, err error) {
	if rules.Earliest == 0 && rules.Latest == 0 {
		rules.Earliest, rules.Latest = math.MinInt64, math.MaxInt64
	}
	var raw layout
	count, first, at := b.Count(), b.FirstTimestamp(), 0
	latest = math.MinInt64
	for i := range count {
		at = raw.locate(data, at)
		ts := first + Timestamp(raw.timestampDelta)
		switch {
		case at == broken:
			return 0, malformedRecord(i, count)
		case raw.offsetDelta != int64(i):
			return 0, errcode.New(errcode.InvalidRecord, "record %d of the batch has offset delta %d", i, raw.offsetDelta)
		case rules.RequireKeys && raw.key.length == nullLength:
			return 0, errcode.New(errcode.InvalidRecord, "record %d of the batch has no key, and a compacted topic needs one", i)
		case (ts < rules.Earliest || ts > rules.Latest) && ts != NoTimestamp:
			return 0, errcode.New(errcode.InvalidTimestamp,
				"record %d of the batch has timestamp %d, and the topic now accepts %d to %d", i, ts, rules.Earliest, rules.Latest)
		}
		latest = max(latest, ts)
	}
	if at != len(data) {
		return 0, trailingBytes(len(data)-at, count)
	}
	return latest, nil
}
