package wire

import (
	"math/bits"
	"runtime"
	"sync"

	"google.golang.org/grpc/mem"

	"github.com/sluicemq/sluice/internal/buffer"
)

// gRPC never gives back a buffer of 1 KiB or less, so the smallest pooled size is the next power of two.
const (
	smallestShift = 11
	largestShift  = 20
)

var frames [largestShift - smallestShift + 1]sync.Pool

// framePool holds gRPC's frames and encoded messages. Unlike gRPC's own pool, it does not zero them.
type framePool struct{}

func (framePool) Get(n int) *[]byte {
	shift := max(bits.Len(uint(max(n, 1)-1)), smallestShift)
	if shift > largestShift {
		return new(make([]byte, n))
	}
	if data, ok := frames[shift-smallestShift].Get().(*[]byte); ok {
		*data = (*data)[:n]
		return data
	}
	return new(make([]byte, n, 1<<shift))
}

func (framePool) Put(data *[]byte) {
	if shift := bits.Len(uint(cap(*data))) - 1; smallestShift <= shift && shift <= largestShift {
		frames[shift-smallestShift].Put(data)
	}
}

// loan holds a reference to a buffer for as long as gRPC uses a part of it. To gRPC it is the pool from
// which that part came.
type loan struct {
	data  []byte
	owner *buffer.Buffer
}

var loans = sync.Pool{New: func() any {
	l := new(loan)
	// When a connection breaks, gRPC drops what it had queued without giving it back. The reference must
	// still go, or the buffer would count against its budget for ever.
	runtime.SetFinalizer(l, func(l *loan) { l.owner.Release() })
	return l
}}

// lend wraps s for gRPC, with a reference of its own. It must be above gRPC's pooling threshold.
func lend(s buffer.Slice) mem.Buffer {
	if s.Owner == nil {
		return mem.SliceBuffer(s.Data)
	}
	s.Owner.Retain()
	l, _ := loans.Get().(*loan)
	l.data, l.owner = s.Data, s.Owner
	return mem.NewBuffer(&l.data, l)
}

func (l *loan) Get(n int) *[]byte { return framePool{}.Get(n) }

func (l *loan) Put(*[]byte) {
	l.owner.Release()
	*l = loan{}
	loans.Put(l)
}
