// Package produce carries records from a producer's caller to the partitions' leaders, and their results back.
//
// A record is encoded straight into the open batch of its partition. A link for each broker drains the
// partitions that have something to send into requests on one stream. One mutex guards all state, and is
// never held across I/O, compression or the application's code.
//
// Invariants:
//   - Every batch gets exactly one outcome, and a partition's outcomes are reported in order.
//   - Once a try of a batch has had an unknown outcome, the batch is only ever resent as the same bytes, and
//     if it fails, it fails as "may have been written".
//   - A partition has several batches in flight only while the broker would refuse them out of order, or
//     while none of them would be sent again.
//   - A transaction's batches are sent only once the one before it is decided, and are never renumbered.
//   - No partition waits on a link, so a frozen broker holds nothing but its own stream.
package produce

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// Config holds a producer's settings, already checked.
type Config struct {
	Acks             sluicev1.Acks
	Idempotent       bool
	BatchSize        int
	Linger           time.Duration
	BufferMemory     int
	MaxBlock         time.Duration
	MaxInFlight      int
	MaxRequestSize   int
	Compression      record.Compression
	CompressionLevel int
	Retries          int
	Backoff          cluster.Backoff
	RequestTimeout   time.Duration
	DeliveryTimeout  time.Duration
	AutoCreate       bool
	Logger           *slog.Logger
	Observer         Observer
	// TransactionalID, if there is one, makes every record belong to a [Transaction]. Fallout then gives the error
	// for the other records of one that has failed.
	TransactionalID string
	Fallout         func(cause error) error
	// Report is given each batch's outcome, which is valid until it returns. It is called with the
	// pipeline's lock held if the batch succeeded and no [Listener] of it is slow.
	Report func(*Outcome)
}

// Stats counts a pipeline's work.
type Stats struct {
	Retries, BufferedRecords, BufferedBytes int64
}

// Pipeline is the machinery of one producer.
type Pipeline struct {
	config  Config
	cluster *cluster.Cluster
	ctx     context.Context // ends once every record has its result
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	routes  atomic.Pointer[routes]

	flushed     context.Context // ends when Close has nothing more to send
	stopSending context.CancelFunc

	mu         sync.Mutex
	closed     bool
	links      map[string]*link
	partitions int // of all topics
	memory     memory
	lingering  []*partition // those that may have an open batch that is not yet urgent
	identity   identity
	packer     packer
	serial     uint64 // of the newest batch
	pending    int    // batches whose outcome has not been reported
	flushes    []*flush
	records    int64
	retries    int64

	transaction *Transaction // the one that was opened last
}

// flush waits for the batches up to a serial number.
type flush struct {
	upTo    uint64
	only    *Transaction // nil for all
	pending int
	done    chan struct{}
}

// newFlush returns nil if nothing is pending.
func (p *Pipeline) newFlush(only *Transaction, pending int) *flush {
	if pending == 0 {
		return nil
	}
	f := &flush{upTo: p.serial, only: only, pending: pending, done: make(chan struct{})}
	p.flushes = append(p.flushes, f)
	return f
}

func (f *flush) wait(ctx context.Context) error {
	if f == nil {
		return nil
	}
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// New starts a pipeline.
func New(c *cluster.Cluster, config Config) *Pipeline {
	p := &Pipeline{
		config:   config,
		cluster:  c,
		links:    map[string]*link{},
		memory:   memory{limit: config.BufferMemory},
		identity: identity{id: record.NoProducerID},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.flushed, p.stopSending = context.WithCancel(p.ctx)
	p.routes.Store(&routes{view: c.View()})
	p.tasks.Go(p.followCluster)
	return p
}

// Flush sends what is buffered without lingering, and waits until it has all been reported.
func (p *Pipeline) Flush(ctx context.Context) error {
	p.mu.Lock()
	f := p.newFlush(nil, p.pending)
	p.hurry(time.Now())
	p.mu.Unlock()
	return f.wait(ctx)
}

// Close refuses further records and flushes. If ctx ends first, it fails what is left. Either way every
// outcome has been reported when it returns.
func (p *Pipeline) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.memory.wake()
	p.mu.Unlock()

	err := p.Flush(ctx)
	if err != nil {
		p.mu.Lock()
		p.eachPartition(func(part *partition) { part.failAll(time.Now(), ErrAborted) })
		p.mu.Unlock()
		_ = p.Flush(context.WithoutCancel(ctx)) // cannot fail
	} else if p.config.Acks == sluicev1.Acks_ACKS_NONE {
		err = p.drainLinks(ctx)
	}

	p.mu.Lock()
	p.cancel()
	p.eachPartition(func(part *partition) { part.alarm.Stop() })
	for _, l := range p.links {
		l.alarm.Stop()
	}
	p.mu.Unlock()
	p.tasks.Wait()
	return err
}

// Stats returns the counts as they are now.
func (p *Pipeline) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{Retries: p.retries, BufferedRecords: p.records, BufferedBytes: int64(p.memory.used)}
}

// hurry ends the lingering of every open batch.
func (p *Pipeline) hurry(now time.Time) {
	for _, part := range p.lingering {
		part.lingers = false
		if b := part.open(); b != nil {
			b.due = now
			part.advance(now)
		}
	}
	clear(p.lingering)
	p.lingering = p.lingering[:0]
}

func (p *Pipeline) eachPartition(visit func(*partition)) {
	for _, t := range p.routes.Load().topics {
		for _, part := range t.partitions {
			visit(part)
		}
	}
}

// locked returns a function that runs step under the lock, unless the pipeline has stopped.
func (p *Pipeline) locked(step func(now time.Time)) func() {
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.ctx.Err() == nil {
			step(time.Now())
		}
	}
}
