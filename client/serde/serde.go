// Package serde turns typed keys and values into the bytes of a record and back, for a client.TypedProducer and a
// client.TypedConsumer. Strings and integers are written as Kafka's Java serializers write them.
package serde

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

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

// Deserializer reads values of type T. It must be safe for concurrent use.
type Deserializer[T any] interface {
	// Deserialize reads data, which is nil for a null key or value. The result may keep data, and must not change it.
	Deserialize(data []byte) (T, error)
}

// DeserializerFunc makes a [Deserializer] of a function.
type DeserializerFunc[T any] func(data []byte) (T, error)

// Deserialize calls f.
func (f DeserializerFunc[T]) Deserialize(data []byte) (T, error) { return f(data) }

// Format is one of the built-in ways to write and read a T.
type Format[T any] struct {
	write Func[T]
	read  DeserializerFunc[T]
}

// Serialize implements [Serializer].
func (f Format[T]) Serialize(dst []byte, v T) ([]byte, error) { return f.write(dst, v) }

// Deserialize implements [Deserializer]. Null, as in a tombstone, gives T's zero value.
func (f Format[T]) Deserialize(data []byte) (v T, err error) {
	if data == nil {
		return v, nil
	}
	return f.read(data)
}

// Bytes writes bytes as they are, and nil as null.
func Bytes() Format[[]byte] {
	return Format[[]byte]{
		write: func(dst, v []byte) ([]byte, error) {
			if v == nil {
				return nil, nil
			}
			return append(dst, v...), nil
		},
		read: func(data []byte) ([]byte, error) { return data, nil },
	}
}

// String writes a string's bytes. The empty string is empty, not null.
func String() Format[string] {
	return Format[string]{
		write: func(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil },
		read:  func(data []byte) (string, error) { return string(data), nil },
	}
}

// Int16 writes two bytes, big-endian.
func Int16() Format[int16] {
	return integer[int16](2, binary.BigEndian.AppendUint16, binary.BigEndian.Uint16)
}

// Int32 writes four bytes, big-endian.
func Int32() Format[int32] {
	return integer[int32](4, binary.BigEndian.AppendUint32, binary.BigEndian.Uint32)
}

// Int64 writes eight bytes, big-endian.
func Int64() Format[int64] {
	return integer[int64](8, binary.BigEndian.AppendUint64, binary.BigEndian.Uint64)
}

func integer[T int16 | int32 | int64, U uint16 | uint32 | uint64](size int, put func([]byte, U) []byte, get func([]byte) U) Format[T] {
	return Format[T]{
		write: func(dst []byte, v T) ([]byte, error) { return put(dst, U(v)), nil },
		read: func(data []byte) (T, error) {
			if len(data) != size {
				return 0, fmt.Errorf("an int%d has %d bytes, and this has %d", 8*size, size, len(data))
			}
			return T(get(data)), nil
		},
	}
}

// JSON writes what [json.Marshal] gives.
func JSON[T any]() Format[T] {
	return Format[T]{
		write: func(dst []byte, v T) ([]byte, error) {
			text, err := json.Marshal(v)
			return append(dst, text...), err
		},
		read: func(data []byte) (v T, err error) {
			err = json.Unmarshal(data, &v)
			return v, err
		},
	}
}

// Protobuf writes a message's binary form, and a nil message as null. Map entries are sorted, so that equal
// keys reach the same partition. To read, T must be a generated type.
func Protobuf[T proto.Message]() Format[T] {
	return Format[T]{
		write: func(dst []byte, v T) ([]byte, error) {
			if proto.Message(v) == nil || !v.ProtoReflect().IsValid() {
				return nil, nil
			}
			return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, v)
		},
		read: func(data []byte) (v T, _ error) {
			v, _ = v.ProtoReflect().Type().New().Interface().(T)
			return v, proto.Unmarshal(data, v)
		},
	}
}

// None writes null, for records without a key, and ignores what it reads.
func None() Format[struct{}] {
	return Format[struct{}]{
		write: func([]byte, struct{}) ([]byte, error) { return nil, nil },
		read:  func([]byte) (struct{}, error) { return struct{}{}, nil },
	}
}
