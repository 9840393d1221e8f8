package metadata

import (
	"iter"
	"slices"
)

// shardCount keeps a shard to a few hundred rows in the largest cluster, so that one is cheap to copy.
const shardCount = 128

// table is a map from strings that is cheap to copy and to compare. A copy shares its shards with the
// original, and a write replaces one shard. Its order depends only on its keys.
type table[V any] struct {
	shards [shardCount]*shard[V]
}

// shard is sorted by key, and never changes once it is in a table.
type shard[V any] []row[V]

type row[V any] struct {
	key   string
	value *V
}

// shardOf is FNV-1a, which is the same in every process.
func shardOf(key string) int {
	hash := uint32(2166136261)
	for i := range len(key) {
		hash = (hash ^ uint32(key[i])) * 16777619
	}
	return int(hash % shardCount)
}

func (s *shard[V]) rows() shard[V] {
	if s == nil {
		return nil
	}
	return *s
}

// find is a binary search written out, because handing the key to a callback would move it to the heap.
func (s shard[V]) find(key string) (int, bool) {
	low, high := 0, len(s)
	for low < high {
		if middle := (low + high) / 2; s[middle].key < key {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(s) && s[low].key == key
}

func (t *table[V]) get(key string) *V {
	rows := t.shards[shardOf(key)].rows()
	if i, ok := rows.find(key); ok {
		return rows[i].value
	}
	return nil
}

// set stores a value, or removes the key if the value is nil.
func (t *table[V]) set(key string, value *V) {
	slot := &t.shards[shardOf(key)]
	rows := (*slot).rows()
	at, found := rows.find(key)
	before, after := rows[:at], rows[at:]
	if found {
		after = after[1:]
	}
	var between shard[V]
	if value != nil {
		between = shard[V]{{key, value}}
	}
	rows = slices.Concat(before, between, after)
	*slot = &rows
}

func (t *table[V]) all() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for i := range t.shards {
			for _, r := range t.shards[i].rows() {
				if !yield(r.value) {
					return
				}
			}
		}
	}
}

// compare calls differ for each key whose value is not the same pointer in both tables, with nil for a
// value that is missing.
func (t *table[V]) compare(later *table[V], differ func(was, is *V)) {
	for i := range shardCount {
		if t.shards[i] == later.shards[i] {
			continue
		}
		was, is := t.shards[i].rows(), later.shards[i].rows()
		for len(was) > 0 || len(is) > 0 {
			switch {
			case len(is) == 0 || len(was) > 0 && was[0].key < is[0].key:
				differ(was[0].value, nil)
				was = was[1:]
			case len(was) == 0 || is[0].key < was[0].key:
				differ(nil, is[0].value)
				is = is[1:]
			default:
				if was[0].value != is[0].value {
					differ(was[0].value, is[0].value)
				}
				was, is = was[1:], is[1:]
			}
		}
	}
}
