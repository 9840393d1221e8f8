package client

import (
	"context"
	"fmt"
	"iter"

	"github.com/sluicemq/sluice/client/serde"
)

// TypedMessage is a [Message] whose key and value have been deserialized. The bytes are in Message.Key and
// Message.Value, which also tell null from a zero value.
type TypedMessage[K, V any] struct {
	Message
	Key   K
	Value V
}

// DecodeError is the error of a message whose key or value cannot be deserialized.
type DecodeError struct {
	Message Message
	Err     error
}

// Error gives the message's place and the cause.
func (e *DecodeError) Error() string {
	return fmt.Sprintf("cannot deserialize offset %d of %s: %v", e.Message.Offset, e.Message.topicPartition(), e.Err)
}

// Unwrap returns the cause.
func (e *DecodeError) Unwrap() error { return e.Err }

// TypedConsumer deserializes the messages of a [Consumer], after its interceptors. Subscribe, commit and close
// through that consumer. An error or a panic of a deserializer fails that message only.
type TypedConsumer[K, V any] struct {
	consumer *Consumer
	keys     serde.Deserializer[K]
	values   serde.Deserializer[V]
}

// NewTypedConsumer returns a typed front to c.
func NewTypedConsumer[K, V any](c *Consumer, keys serde.Deserializer[K], values serde.Deserializer[V]) *TypedConsumer[K, V] {
	return &TypedConsumer[K, V]{consumer: c, keys: keys, values: values}
}

// Decode deserializes one message, as from [Consumer.Poll]. An error is a [*DecodeError].
func (t *TypedConsumer[K, V]) Decode(m Message) (TypedMessage[K, V], error) {
	typed := TypedMessage[K, V]{Message: m}
	if err := t.deserialize(&typed); err != nil {
		return TypedMessage[K, V]{Message: m}, &DecodeError{Message: m, Err: err}
	}
	return typed, nil
}

func (t *TypedConsumer[K, V]) deserialize(m *TypedMessage[K, V]) (err error) {
	defer rescue("a deserializer", &err)
	if m.Key, err = t.keys.Deserialize(m.Message.Key); err != nil {
		return fmt.Errorf("the key: %w", err)
	}
	if m.Value, err = t.values.Deserialize(m.Message.Value); err != nil {
		return fmt.Errorf("the value: %w", err)
	}
	return nil
}

// Messages is like [Consumer.Messages]. A loop that goes on after a [*DecodeError] finishes that message.
func (t *TypedConsumer[K, V]) Messages(ctx context.Context) iter.Seq2[TypedMessage[K, V], error] {
	return func(yield func(TypedMessage[K, V], error) bool) {
		for m, err := range t.consumer.Messages(ctx) {
			var typed TypedMessage[K, V]
			if err == nil {
				typed, err = t.Decode(m)
			}
			if !yield(typed, err) {
				return
			}
		}
	}
}

// Run is like [Consumer.Run]. A [*DecodeError] counts as a [Permanent] failure of the handler.
func (t *TypedConsumer[K, V]) Run(ctx context.Context, handle func(context.Context, TypedMessage[K, V]) error) error {
	return t.consumer.Run(ctx, func(ctx context.Context, m Message) error {
		typed, err := t.Decode(m)
		if err != nil {
			return Permanent(err)
		}
		return handle(ctx, typed)
	})
}
