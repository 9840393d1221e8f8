package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/serde"
)

// maxKeptScratch bounds the serializers' space that is kept for the next record.
const maxKeptScratch = 1 << 20

// TypedRecord is a [Record] whose key and value are still to be serialized.
type TypedRecord[K, V any] struct {
	Topic     string
	Key       K
	Value     V
	Headers   []Header
	Time      time.Time
	Untimed   bool
	Priority  string
	Partition PartitionChoice
}

// TypedInterceptor is like [Interceptor.BeforeSend], but sees a record before it is serialized.
type TypedInterceptor[K, V any] func(ctx context.Context, r TypedRecord[K, V]) (TypedRecord[K, V], error)

// TypedProducer serializes keys and values, and sends them through a [Producer], which several may share.
// Flush and close that producer. An error or a panic of a serializer fails that record only.
type TypedProducer[K, V any] struct {
	producer     *Producer
	keys         serde.Serializer[K]
	values       serde.Serializer[V]
	interceptors []TypedInterceptor[K, V]
	scratch      sync.Pool
}

type scratch struct{ key, value []byte }

// NewTypedProducer returns a typed front to p. A record passes the given interceptors, the serializers, and
// then p's own interceptors.
func NewTypedProducer[K, V any](p *Producer, keys serde.Serializer[K], values serde.Serializer[V], interceptors ...TypedInterceptor[K, V]) *TypedProducer[K, V] {
	t := &TypedProducer[K, V]{producer: p, keys: keys, values: values, interceptors: slices.Clone(interceptors)}
	t.scratch.New = func() any { return &scratch{[]byte{}, []byte{}} }
	return t
}

// Send is like [Producer.Send].
func (t *TypedProducer[K, V]) Send(ctx context.Context, r TypedRecord[K, V]) (Receipt, error) {
	return t.start(ctx, r, true).Wait(ctx)
}

// SendAsync is like [Producer.SendAsync].
func (t *TypedProducer[K, V]) SendAsync(ctx context.Context, r TypedRecord[K, V]) *Future {
	return t.start(ctx, r, false)
}

// SendFunc is like [Producer.SendFunc].
func (t *TypedProducer[K, V]) SendFunc(ctx context.Context, r TypedRecord[K, V], done func(Receipt, error)) error {
	s, _ := t.scratch.Get().(*scratch)
	raw, err := t.serialize(ctx, r, s)
	if err != nil {
		return t.producer.turnAway(&raw, callback(done), err)
	}
	if err := t.producer.SendFunc(ctx, raw, done); err != nil {
		return err // which keeps the scratch space, as its record
	}
	s.key, s.value = roomFor(s.key, raw.Key), roomFor(s.value, raw.Value)
	t.scratch.Put(s)
	return nil
}

// Post is like [Producer.Post].
func (t *TypedProducer[K, V]) Post(ctx context.Context, r TypedRecord[K, V]) error {
	return t.SendFunc(ctx, r, nil)
}

func (t *TypedProducer[K, V]) start(ctx context.Context, r TypedRecord[K, V], urgent bool) *Future {
	raw, err := t.serialize(ctx, r, &scratch{[]byte{}, []byte{}})
	if err == nil {
		return t.producer.start(ctx, &raw, urgent)
	}
	f := t.producer.newFuture()
	if err := t.producer.turnAway(&raw, promise{f}, err); err != nil {
		f.resolve(receiptOf(&raw), err)
	}
	return f
}

func (t *TypedProducer[K, V]) serialize(ctx context.Context, r TypedRecord[K, V], s *scratch) (raw Record, err error) {
	defer rescue("an interceptor or serializer", &err)
	raw.Topic = r.Topic
	for _, before := range t.interceptors {
		if r, err = before(ctx, r); err != nil {
			return raw, err
		}
	}
	raw = Record{Topic: r.Topic, Headers: r.Headers, Time: r.Time, Untimed: r.Untimed, Priority: r.Priority, Partition: r.Partition}
	if raw.Key, err = t.keys.Serialize(s.key, r.Key); err != nil {
		return raw, fmt.Errorf("serialize the key: %w", err)
	}
	if raw.Value, err = t.values.Serialize(s.value, r.Value); err != nil {
		return raw, fmt.Errorf("serialize the value: %w", err)
	}
	return raw, nil
}

// roomFor returns space in which the like of result would fit. It is never result itself, which a serializer
// may have taken from the application.
func roomFor(space, result []byte) []byte {
	return slices.Grow(space, min(len(result), maxKeptScratch))
}
