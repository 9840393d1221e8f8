package record

import (
	"encoding/binary"
	"iter"

	"github.com/sluicemq/sluice/errcode"
)

// Record is one entry of a log. A nil key or value is null, which is not the same as empty.
type Record struct {
	Offset    Offset
	Timestamp Timestamp
	Key       []byte
	Value     []byte
	Headers   []Header
}

// Header is a named value that travels with a record. Keys may repeat, and order is kept.
type Header struct {
	Key   string
	Value []byte
}

// Records yields the batch's records in order, and after an error nothing more. It does not check the
// checksum: see [Batch.Verify]. A [Batch.Control] batch yields its marker, which is not for applications.
//
// The records of an uncompressed batch point into it. Those of a compressed one have memory of their own.
func (b Batch) Records() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		data, err := b.plainRecords()
		if err != nil {
			yield(Record{}, err)
			return
		}
		var raw layout
		at := 0
		for i := range b.Count() {
			if at = raw.locate(data, at); at == broken {
				yield(Record{}, malformedRecord(i, b.Count()))
				return
			}
			if !yield(b.decode(data, &raw), nil) {
				return
			}
		}
		if at != len(data) {
			yield(Record{}, trailingBytes(len(data)-at, b.Count()))
		}
	}
}

func (b Batch) plainRecords() ([]byte, error) {
	b, _, err := Next(b)
	switch {
	case err != nil:
		return nil, err
	case b.Count() < 0:
		return nil, errcode.New(errcode.InvalidRecord, "the batch counts %d records", b.Count())
	case b.Count() == 0:
		return nil, nil
	case b.Compression() == None:
		return b[HeaderSize:], nil
	}
	plain, err := inflate(b.Compression(), b[HeaderSize:])
	if err != nil {
		return nil, err
	}
	return plain.keep(), nil
}

func (b Batch) decode(data []byte, raw *layout) Record {
	r := Record{
		Offset:    b.BaseOffset() + Offset(raw.offsetDelta),
		Timestamp: b.FirstTimestamp() + Timestamp(raw.timestampDelta),
		Key:       raw.key.in(data),
		Value:     raw.value.in(data),
	}
	if b.TimestampType() == LogAppendTime {
		r.Timestamp = b.MaxTimestamp()
	}
	if raw.headers > 0 {
		r.Headers = make([]Header, raw.headers)
		at := raw.headersAt
		for i := range r.Headers {
			var key, value field
			key, at = fieldAt(data, at)
			value, at = fieldAt(data, at)
			r.Headers[i] = Header{Key: string(key.in(data)), Value: value.in(data)}
		}
	}
	return r
}

// layout says where the parts of one record lie. Every number in a record is a zigzag varint:
//
//	length | attributes (1 byte) | timestamp delta | offset delta | key | value | header count | headers
//
// A header is a key and a value. Each key and value is a length, -1 for null, and then that many bytes.
type layout struct {
	timestampDelta int64
	offsetDelta    int64
	key, value     field
	headers        int
	headersAt      int
}

// The readers below take a position in data and return the position after what they read. On malformed
// input they return broken, and given broken they return it again, so that callers check once at the end.
const broken = -1

// locate reads the record that starts at the given position. Its parts must fill its length exactly.
func (l *layout) locate(data []byte, at int) int {
	length, at := varintAt(data, at)
	if at == broken || length < 1 || length > int64(len(data)-at) {
		return broken
	}
	data = data[:at+int(length)]
	l.timestampDelta, at = varlongAt(data, at+1)
	l.offsetDelta, at = varintAt(data, at)
	l.key, at = fieldAt(data, at)
	l.value, at = fieldAt(data, at)
	headers, at := varintAt(data, at)
	l.headers, l.headersAt = int(headers), at
	for ; headers > 0 && at != broken; headers-- {
		var key field
		if key, at = fieldAt(data, at); key.length == nullLength {
			return broken
		}
		_, at = fieldAt(data, at)
	}
	if headers != 0 || at != len(data) {
		return broken
	}
	return at
}

const nullLength = -1

// field is the place of a key or a value.
type field struct{ at, length int }

func (f field) in(data []byte) []byte {
	if f.length == nullLength {
		return nil
	}
	return data[f.at : f.at+f.length : f.at+f.length]
}

func fieldAt(data []byte, at int) (field, int) {
	length, at := varintAt(data, at)
	if at == broken || length < nullLength || length > int64(len(data)-at) {
		return field{}, broken
	}
	return field{at, int(length)}, at + max(int(length), 0)
}

// Other clients read no more than five bytes of a 32-bit number, so one that is padded beyond that is refused.
func varintAt(data []byte, at int) (int64, int) { return zigzagAt(data, at, binary.MaxVarintLen32) }

func varlongAt(data []byte, at int) (int64, int) {
	const lastByte = binary.MaxVarintLen64 - 1
	v, end := zigzagAt(data, at, binary.MaxVarintLen64)
	if end > at+lastByte && data[at+lastByte] > 1 { // more than 64 bits
		return 0, broken
	}
	return v, end
}

func zigzagAt(data []byte, at int, maxBytes uint) (int64, int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(data)) && shift < 7*maxBytes; shift += 7 {
		c := data[at]
		at++
		u |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, broken
}

func malformedRecord(i, count int32) error {
	return errcode.New(errcode.InvalidRecord,
		"the batch counts %d records, but record %d is missing, or its parts do not add up to its length", count, i)
}

func trailingBytes(n int, count int32) error {
	return errcode.New(errcode.InvalidRecord, "the batch counts %d records, but %d more bytes follow them", count, n)
}
