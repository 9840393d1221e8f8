// Package serde turns typed keys and values into the bytes of a record, for a client.TypedProducer. Strings
// and integers are written as Kafka's Java serializers write them.
package serde

import (
	"encoding/binary"
	"encoding/json"

	"google.golang.org/protobuf/proto"
)

// Serializer writes values of type T. It must be safe for concurrent use.
type Serializer[T any] interface {
	// Serialize appends v to dst, which is empty but not nil, and returns the result. Returning nil gives a
	// null key or value.
	Serialize(dst []byte, v T) ([]byte, error)
}

// Func makes a [Serializer] of a function.
type Func[T any] func(dst []byte, v T) ([]byte, error)

// Serialize calls f.
func (f Func[T]) Serialize(dst []byte, v T) ([]byte, error) { return f(dst, v) }

// Format is one of the built-in ways to write a T.
type Format[T any] struct{ write Func[T] }

// Serialize implements [Serializer].
func (f Format[T]) Serialize(dst []byte, v T) ([]byte, error) { return f.write(dst, v) }

// Bytes writes bytes as they are, and nil as null.
func Bytes() Format[[]byte] {
	return Format[[]byte]{func(dst, v []byte) ([]byte, error) {
		if v == nil {
			return nil, nil
		}
		return append(dst, v...), nil
	}}
}

// String writes a string's bytes. The empty string is empty, not null.
func String() Format[string] {
	return Format[string]{func(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }}
}

// Int16 writes two bytes, big-endian.
func Int16() Format[int16] {
	return Format[int16]{func(dst []byte, v int16) ([]byte, error) {
		return binary.BigEndian.AppendUint16(dst, uint16(v)), nil
	}}
}

// Int32 writes four bytes, big-endian.
func Int32() Format[int32] {
	return Format[int32]{func(dst []byte, v int32) ([]byte, error) {
		return binary.BigEndian.AppendUint32(dst, uint32(v)), nil
	}}
}

// Int64 writes eight bytes, big-endian.
func Int64() Format[int64] {
	return Format[int64]{func(dst []byte, v int64) ([]byte, error) {
		return binary.BigEndian.AppendUint64(dst, uint64(v)), nil
	}}
}

// JSON writes what [json.Marshal] gives.
func JSON[T any]() Format[T] {
	return Format[T]{func(dst []byte, v T) ([]byte, error) {
		text, err := json.Marshal(v)
		return append(dst, text...), err
	}}
}

// Protobuf writes a message's binary form, and a nil message as null. Map entries are sorted, so that equal
// keys reach the same partition.
func Protobuf[T proto.Message]() Format[T] {
	return Format[T]{func(dst []byte, v T) ([]byte, error) {
		if proto.Message(v) == nil || !v.ProtoReflect().IsValid() {
			return nil, nil
		}
		return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, v)
	}}
}

// None writes null, for records without a key.
func None() Format[struct{}] {
	return Format[struct{}]{func([]byte, struct{}) ([]byte, error) { return nil, nil }}
}
