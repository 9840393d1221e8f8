package record

import "math"

// This file has what compaction does to a batch. Each result covers the same offsets as the batch that it was made
// from, and so the same sequences, and every record that is left keeps its offset.

// Filter returns a copy of the batch with only the records that keep accepts, under the same codec unless that
// makes them larger. It builds the copy in the memory of dst if it fits there; dst may be nil, and must not overlap
// b. A tombstone is a record with a key and a null value.
func (b Batch) Filter(dst []byte, keep func(offset Offset, key []byte, tombstone bool) bool) (Batch, error) {
	data, err := b.plainRecords()
	if err != nil {
		return nil, err
	}
	out, kept, latest := Batch(append(dst[:0], b[:HeaderSize]...)), int32(0), Timestamp(math.MinInt64)
	var raw layout
	for i, at := int32(0), 0; i < b.Count(); i++ {
		from := at
		if at = raw.locate(data, at); at == broken {
			return nil, malformedRecord(i, b.Count())
		}
		key := raw.key.in(data)
		if keep(b.BaseOffset()+Offset(raw.offsetDelta), key, key != nil && raw.value.length == nullLength) {
			out, kept = append(out, data[from:at]...), kept+1
			latest = max(latest, b.FirstTimestamp()+Timestamp(raw.timestampDelta))
		}
	}
	switch {
	case kept == b.Count():
		return append(out[:0], b[:b.Size()]...), nil
	case kept == 0:
		return b.Emptied(out), nil
	case b.TimestampType() == CreateTime:
		be.PutUint64(out[maxTimestampAt:], uint64(latest))
	}
	be.PutUint32(out[countAt:], uint32(kept))
	out.setAttributes(compressionBits, attributes(None))
	if b.Compression() != None {
		packed, err := deflate(nil, out[HeaderSize:], b.Compression(), 0)
		if err != nil {
			return nil, err
		}
		if len(packed) < len(out)-HeaderSize {
			out = append(out[:HeaderSize], packed...)
			out.setAttributes(compressionBits, attributes(b.Compression()))
		}
	}
	out.seal()
	return out, nil
}

// Emptied returns the batch's header alone, in the memory of dst if it fits there. It is part of no transaction,
// and what is left of a marker names no producer.
func (b Batch) Emptied(dst []byte) Batch {
	out := Batch(append(dst[:0], b[:HeaderSize]...))
	if out.Control() {
		out.putProducer(NoProducerID, NoProducerEpoch, NoSequence)
	}
	out.setAttributes(compressionBits|transactionBit|controlBit, 0)
	be.PutUint32(out[countAt:], 0)
	out.seal()
	return out
}
