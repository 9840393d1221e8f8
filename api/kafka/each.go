package kafkaapi

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
)

const (
	// maxChanges is the most topics that one request may create, grow, configure or delete.
	maxChanges = 10_000
	// maxParallel is how many of one request's operations wait for other nodes at a time.
	maxParallel = 16
)

// distinct yields the first item with each key, and whether others have that key too. Answering each thing once
// keeps a short request from asking for an endless reply.
func distinct[Item any, Key comparable](items []Item, key func(Item) Key) iter.Seq2[Item, bool] {
	return func(yield func(Item, bool) bool) {
		counts := make(map[Key]int)
		for _, item := range items {
			counts[key(item)]++
		}
		for _, item := range items {
			k := key(item)
			if n := counts[k]; n > 0 && !yield(item, n > 1) {
				return
			}
			counts[k] = 0
		}
	}
}

// inParallel calls do for 0 to n-1, at most maxParallel at a time. A panic in do reaches the caller.
func inParallel(n int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	panics := make(chan any, maxParallel)
	for range min(n, maxParallel) {
		workers.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					panics <- cause
				}
			}()
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				do(int(i))
			}
		})
	}
	workers.Wait()
	if len(panics) > 0 {
		panic(<-panics)
	}
}

// change is one item of a request that changes topics, with what came of it.
type change[Item any] struct {
	item  Item
	topic *metadata.Topic
	err   error
}

// applyEach applies the items of such a request under one time-out. One that is named twice is refused.
func applyEach[Item any, Key comparable](
	ctx context.Context, timeout time.Duration, items []Item, key func(Item) Key,
	apply func(context.Context, Item) (*metadata.Topic, error),
) []change[Item] {
	var refusal error
	if len(items) > maxChanges {
		refusal = errcode.New(errcode.PolicyViolation, "the request has %d changes, and the limit is %d", len(items), maxChanges)
	}
	var changes []change[Item]
	for item, repeated := range distinct(items, key) {
		err := refusal
		if repeated {
			err = errcode.New(errcode.InvalidRequest, "the request names it more than once")
		}
		changes = append(changes, change[Item]{item: item, err: err})
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	inParallel(len(changes), func(i int) {
		if c := &changes[i]; c.err == nil {
			c.topic, c.err = apply(ctx, c.item)
		}
	})
	return changes
}

// itself is the key of an item that needs no other.
func itself[Item any](item Item) Item { return item }
