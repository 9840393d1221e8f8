package wire

import (
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluicemq/sluice/internal/buffer"
)

// fields walks over the fields of an encoded message.
type fields struct {
	rest []byte
	err  error

	number protowire.Number
	kind   protowire.Type
	varint uint64
	bytes  []byte
}

// next moves to the next field, and reports whether there is a well-formed one.
func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	var n int
	if f.number, f.kind, n = protowire.ConsumeTag(f.rest); n >= 0 {
		f.rest, f.bytes = f.rest[n:], nil
		switch f.kind {
		case protowire.VarintType:
			f.varint, n = protowire.ConsumeVarint(f.rest)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(f.rest)
		default:
			n = protowire.ConsumeFieldValue(f.number, f.kind, f.rest)
		}
	}
	if n < 0 {
		f.err = protowire.ParseError(n)
		return false
	}
	f.rest = f.rest[n:]
	return true
}

// As in the stock decoder, a known number with another wire type is an unknown field.
func (f *fields) isVarint(n protowire.Number) bool {
	return f.number == n && f.kind == protowire.VarintType
}

func (f *fields) isBytes(n protowire.Number) bool {
	return f.number == n && f.kind == protowire.BytesType
}

// share returns a new reference to data, which lies in owner. Appending to it cannot reach its neighbours.
func share(data []byte, owner *buffer.Buffer) buffer.Slice {
	owner.Retain()
	return buffer.Slice{Data: data[:len(data):len(data)], Owner: owner}
}

func appendVarint[T ~int32 | ~int64 | ~uint64](dst []byte, n protowire.Number, v T) []byte {
	if v == 0 {
		return dst
	}
	return protowire.AppendVarint(protowire.AppendTag(dst, n, protowire.VarintType), uint64(v))
}

// appendLength begins a field of size bytes.
func appendLength(dst []byte, n protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, n, protowire.BytesType), uint64(size))
}

// encoder builds a message from bytes of its own and batches that it only points to.
type encoder struct {
	own   []byte
	holes []hole
	// item is scratch space for the small fields of one nested message.
	item []byte
}

// hole is a place in the encoder's own bytes where a batch belongs.
type hole struct {
	at    int
	batch buffer.Slice
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func newEncoder() *encoder {
	e, _ := encoders.Get().(*encoder)
	return e
}

func (e *encoder) recycle() {
	clear(e.holes)
	e.own, e.holes = e.own[:0], e.holes[:0]
	encoders.Put(e)
}

// appendItem adds field n: a nested message that holds the fields in e.item, and then the batches as its
// field batchField.
func (e *encoder) appendItem(n, batchField protowire.Number, batches buffer.Chain) {
	size := batches.Len()
	if size > 0 {
		e.item = appendLength(e.item, batchField, size)
	}
	e.own = append(appendLength(e.own, n, len(e.item)+size), e.item...)
	for _, part := range batches {
		if mem.IsBelowBufferPoolingThreshold(len(part.Data)) {
			// gRPC would not say when it is done with so few bytes.
			e.own = append(e.own, part.Data...)
		} else {
			e.holes = append(e.holes, hole{at: len(e.own), batch: part})
		}
	}
}

func (e *encoder) finish() mem.BufferSlice {
	data := framePool{}.Get(len(e.own))
	copy(*data, e.own)
	own := mem.NewBuffer(data, framePool{})
	defer own.Free()

	out := make(mem.BufferSlice, 0, 2*len(e.holes)+1)
	from := 0
	for _, h := range e.holes {
		if h.at > from {
			out = append(out, own.Slice(from, h.at))
		}
		out, from = append(out, lend(h.batch)), h.at
	}
	if from < len(e.own) {
		out = append(out, own.Slice(from, len(e.own)))
	}
	return out
}
