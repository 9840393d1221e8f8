package wire

import (
	"fmt"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluicemq/sluice/internal/buffer"
)

// maxRequestFields bounds the fields of a request, at all depths together. An empty message is two bytes on
// the wire and a hundred in memory, so the size of a request alone does not bound what it decodes to.
const maxRequestFields = 1 << 19

// carrier is a message that carries batches.
type carrier interface {
	encode(e *encoder) error
	// decode reads the message from data. What it keeps of data, it keeps with references of its own.
	decode(data *buffer.Buffer) error
	Release()
}

// codec is gRPC's protobuf codec, with a path of its own for carriers.
type codec struct {
	boundFields bool
}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	switch m := v.(type) {
	case carrier:
		e := newEncoder()
		defer e.recycle()
		if err := m.encode(e); err != nil {
			return nil, err
		}
		return e.finish(), nil
	case proto.Message:
		data := framePool{}.Get(proto.Size(m))
		out := mem.NewBuffer(data, framePool{})
		if _, err := (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*data)[:0], m); err != nil {
			out.Free()
			return nil, err
		}
		return mem.BufferSlice{out}, nil
	default:
		return nil, fmt.Errorf("cannot send a %T: it is not a protobuf message", v)
	}
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	switch m := v.(type) {
	case carrier:
		m.Release()
		whole := buffer.Get(data.Len())
		defer whole.Release()
		data.CopyTo(whole.Bytes())
		err := m.decode(whole)
		if err != nil {
			m.Release()
		}
		return err
	case proto.Message:
		whole := data.MaterializeToBuffer(framePool{})
		defer whole.Free()
		raw := whole.ReadOnlyData()
		if c.boundFields && len(raw) > maxRequestFields &&
			countFields(raw, m.ProtoReflect().Descriptor(), protowire.DefaultRecursionLimit) > maxRequestFields {
			return fmt.Errorf("the request has more than %d fields: split it", maxRequestFields)
		}
		return proto.Unmarshal(raw, m)
	default:
		return fmt.Errorf("cannot receive into a %T: it is not a protobuf message", v)
	}
}

// countFields counts the fields of an encoded message and of those inside it, up to the first malformed one.
func countFields(data []byte, message protoreflect.MessageDescriptor, depth int) int {
	n := 0
	for f := (fields{rest: data}); depth > 0 && f.next(); n++ {
		if field := message.Fields().ByNumber(f.number); field != nil && field.Message() != nil {
			n += countFields(f.bytes, field.Message(), depth-1)
		}
	}
	return n
}
