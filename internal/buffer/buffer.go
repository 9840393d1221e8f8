// Package buffer lends out pooled, reference-counted byte buffers, so that the bytes of a batch can go from
// a socket to a file and on to other sockets without being copied or becoming garbage.
//
// Whoever holds a reference releases it exactly once. Once a buffer is shared, nobody writes to the part
// that is shared.
package buffer

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// Sizes come in four steps for each power of two, so a buffer wastes at most a fifth of itself. Larger
// requests than the last class are left to the garbage collector.
const (
	smallestShift = 8
	largestShift  = 24
	stepShift     = 2
	classes       = (largestShift-smallestShift)<<stepShift + 1
)

var pools [classes]sync.Pool

// Buffer is a pooled run of bytes. A nil *Buffer stands for memory that the garbage collector owns:
// retaining and releasing it do nothing.
type Buffer struct {
	data    []byte
	refs    atomic.Int32
	charged atomic.Pointer[Budget]
}

// Get returns a buffer of n bytes with one reference. Its contents are whatever its last user left.
func Get(n int) *Buffer {
	class, size := classOf(n)
	var b *Buffer
	if class < classes {
		b, _ = pools[class].Get().(*Buffer)
	}
	if b == nil {
		b = &Buffer{data: make([]byte, size)}
	}
	b.data = b.data[:n]
	b.refs.Store(1)
	return b
}

func classOf(n int) (class, size int) {
	if n <= 1<<smallestShift {
		return 0, 1 << smallestShift
	}
	if n > 1<<largestShift {
		return classes, n
	}
	power := bits.Len(uint(n-1)) - 1
	step := (n-1-1<<power)>>(power-stepShift) + 1
	return (power-smallestShift)<<stepShift + step, 1<<power + step<<(power-stepShift)
}

// Bytes returns the buffer's contents, which are valid until the caller's reference is released.
func (b *Buffer) Bytes() []byte { return b.data }

// Retain adds a reference. The caller must already hold one.
func (b *Buffer) Retain() {
	if b != nil && b.refs.Add(1) <= 1 {
		panic("buffer: retained after its last release")
	}
}

// Release drops a reference. The last one returns the buffer to its pool.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	switch refs := b.refs.Add(-1); {
	case refs > 0:
		return
	case refs < 0:
		panic("buffer: released twice")
	}
	if budget := b.charged.Swap(nil); budget != nil {
		budget.used.Add(-int64(cap(b.data)))
	}
	poison(b.data)
	if class, _ := classOf(cap(b.data)); class < classes {
		pools[class].Put(b)
	}
}

// Budget bounds the memory that a cache keeps alive by holding references.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Admit reports whether b fits, and if so counts all of it until its last release. A buffer is counted
// once however often it is admitted. Memory that is not pooled cannot be counted, and never fits.
func (g *Budget) Admit(b *Buffer) bool {
	if b == nil {
		return false
	}
	if b.charged.Load() != nil {
		return true
	}
	size := int64(cap(b.data))
	if g.used.Add(size) > g.limit {
		g.used.Add(-size)
		return false
	}
	if !b.charged.CompareAndSwap(nil, g) {
		g.used.Add(-size)
	}
	return true
}

// Used returns the bytes that are counted now.
func (g *Budget) Used() int64 { return g.used.Load() }
