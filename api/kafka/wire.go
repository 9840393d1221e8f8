package kafkaapi

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluicemq/sluice/api/kafka/frame"
)

var errMalformed = errors.New("the request is malformed: a field is missing, or a length runs past its end")

// decoder reads a message in its classic or its flexible form, without allocating. Once it has run out of bytes
// every read gives zero, so callers check once, at the end.
type decoder struct {
	kbin.Reader
	flexible bool
}

func newDecoder(data []byte, flexible bool) decoder {
	return decoder{Reader: kbin.Reader{Src: data}, flexible: flexible}
}

func (d *decoder) err() error {
	if !d.Ok() {
		return errMalformed
	}
	return nil
}

// count returns an array's length, which is no more than the bytes that are left. A null array has none.
func (d *decoder) count() int {
	if d.flexible {
		return max(int(d.CompactArrayLen()), 0)
	}
	return max(int(d.ArrayLen()), 0)
}

// string returns a string that points into the request, and must not outlive it.
func (d *decoder) string() string {
	if d.flexible {
		return d.UnsafeCompactString()
	}
	return d.UnsafeString()
}

func (d *decoder) nullableString() []byte {
	if d.flexible {
		return d.CompactNullableBytes()
	}
	if n := d.Int16(); n >= 0 {
		return d.Span(int(n))
	}
	return nil
}

func (d *decoder) nullableBytes() []byte {
	if d.flexible {
		return d.CompactNullableBytes()
	}
	return d.NullableBytes()
}

func (d *decoder) skipTags() {
	if !d.flexible {
		return
	}
	for n := d.Uvarint(); n > 0 && d.Ok(); n-- {
		d.Uvarint()
		d.Span(int(d.Uvarint()))
	}
}

// encoder writes a reply in its classic or its flexible form.
type encoder struct {
	data     []byte
	flexible bool
}

// beginReply starts a frame in the memory of buf.
func beginReply(buf []byte, h header) encoder {
	e := encoder{data: buf[:0], flexible: h.flexible}
	e.int32(0) // the size, which finish sets
	e.int32(h.correlation)
	e.tags(0)
	return e
}

// finish returns the frame. Its size counts spliced more bytes, which the caller sends from elsewhere.
func (e *encoder) finish(spliced int) []byte {
	binary.BigEndian.PutUint32(e.data, uint32(len(e.data)-frame.PrefixSize+spliced))
	return e.data
}

func (e *encoder) int16(v int16)    { e.data = kbin.AppendInt16(e.data, v) }
func (e *encoder) int32(v int32)    { e.data = kbin.AppendInt32(e.data, v) }
func (e *encoder) int64(v int64)    { e.data = kbin.AppendInt64(e.data, v) }
func (e *encoder) uuid(v [16]byte)  { e.data = append(e.data, v[:]...) }
func (e *encoder) uvarint(v uint32) { e.data = kbin.AppendUvarint(e.data, v) }

// null is the length of an array that is absent.
const null = -1

// length writes the length of an array or of a run of bytes.
func (e *encoder) length(n int) {
	if e.flexible {
		e.uvarint(uint32(n + 1))
	} else {
		e.int32(int32(n))
	}
}

func (e *encoder) string(s string) {
	if e.flexible {
		e.data = kbin.AppendCompactString(e.data, s)
	} else {
		e.data = kbin.AppendString(e.data, s)
	}
}

// nullableString writes the empty string as null.
func (e *encoder) nullableString(s string) {
	switch {
	case s != "":
		e.string(s)
	case e.flexible:
		e.length(null)
	default:
		e.int16(null)
	}
}

// tags ends a struct, and announces the n tagged fields that the caller writes next, in order of tag.
func (e *encoder) tags(n int) {
	if e.flexible {
		e.uvarint(uint32(n))
	}
}

// tag begins a tagged field of the given size.
func (e *encoder) tag(tag uint32, size int) {
	e.uvarint(tag)
	e.uvarint(uint32(size))
}
