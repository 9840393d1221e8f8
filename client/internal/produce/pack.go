package produce

import (
	"runtime"
	"time"

	"github.com/sluicemq/sluice/record"
)

// packer compresses closed batches, on up to one goroutine for each core.
type packer struct {
	queue   []*batch
	workers int
}

func (p *Pipeline) pack(b *batch) {
	if p.config.Compression == record.None {
		return
	}
	b.stage = packing
	p.packer.queue = append(p.packer.queue, b)
	if p.packer.workers < runtime.GOMAXPROCS(0) {
		p.packer.workers++
		p.tasks.Go(p.packAll)
	}
}

func (p *Pipeline) packAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.packer.queue) > 0 {
		b := shift(&p.packer.queue)
		p.mu.Unlock()
		b.compress(p.config.Compression, p.config.CompressionLevel)
		p.mu.Lock()
		if b.stage = waiting; b.outcome.Err != nil { // it was failed meanwhile
			b.stage = settled
		}
		b.part.advance(time.Now())
	}
	p.packer.workers--
}

// shift removes the first element of a queue. A queue that runs empty keeps its last slot, so one that is
// rarely longer than one does not allocate.
func shift[T any](queue *[]*T) *T {
	q := *queue
	first := q[0]
	if q[0] = nil; len(q) == 1 {
		*queue = q[:0]
	} else {
		*queue = q[1:]
	}
	return first
}
