package kafkaapi

import (
	"cmp"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/record"
)

// fetch is a Fetch request, and the batches that have been gathered for it.
type fetch struct {
	header
	maxWait            time.Duration
	minBytes, maxBytes int
	isolation          broker.Isolation
	incremental        bool // it continues a session, and none is ever begun
	topics             []topicSpan
	parts              []fetchPart

	size   int  // of all batches
	urgent bool // some partition has news that should not wait for minBytes
	room   int  // what is left of the memory for the present round of reads
	// muted says that the quota allows no batches now, and throttle is the pause that the reply tells of.
	muted    bool
	throttle time.Duration

	errors         metrics.Errors
	fields         []byte
	output, unsent net.Buffers
	byPartition    []*fetchPart
	changed        []id.TopicPartition
}

// fetchPart is one partition of a fetch.
type fetchPart struct {
	partition id.TopicPartition
	epoch     record.LeaderEpoch // that the client believes current
	lastEpoch record.LeaderEpoch // of the last batch that the client read
	next      record.Offset
	maxBytes  int

	batches                 buffer.Chain
	size                    int
	highWatermark, logStart record.Offset
	lastStable              record.Offset
	aborted                 []broker.AbortedTxn
	err                     error
	diverged                bool // the client's history ends, as far as this log shares it, at lastEpoch and next
	spliceAt                int  // where in the reply's fields the batches go
}

var fetches = sync.Pool{New: func() any { return new(fetch) }}

func (f *fetch) recycle() {
	for i := range f.parts {
		f.parts[i].batches = f.parts[i].batches.Release()
	}
	if len(f.topics)+len(f.parts) <= maxPooledEntries {
		clear(f.output)
		*f = fetch{
			topics: f.topics[:0], parts: f.parts[:0], fields: f.fields,
			output: f.output[:0], byPartition: f.byPartition[:0], changed: f.changed,
		}
		fetches.Put(f)
	}
}

func (c *conn) fetch(r request) error {
	f, _ := fetches.Get().(*fetch)
	defer f.recycle()
	began := metrics.Now()
	if err := f.decode(r, c.view()); err != nil {
		return err
	}
	r.frame.Release()
	if !f.incremental {
		c.gatherThrottled(f)
	}
	f.encode(c.view(), c.reach)
	r.counter.Answered(metrics.Now().Sub(began), f.errors)
	f.unsent = f.output
	return c.out.Write(&f.unsent, c.replies)
}

func (c *conn) gather(f *fetch) {
	defer func() { c.replies.Add(-f.size) }() // the writer counts the whole reply
	f.maxBytes = min(f.maxBytes, c.config.MaxFetchBytes)
	c.withRoom(f, func() {
		for i := range f.parts {
			p := &f.parts[i]
			if p.err == nil && p.lastEpoch >= 0 {
				c.checkHistory(p)
			}
			c.read(f, p)
		}
	})
	if f.maxWait > 0 && len(f.parts) > 0 && !f.satisfied() {
		c.await(f)
	}
}

// withRoom runs a round of reads with as much memory as the connection may have for them.
func (c *conn) withRoom(f *fetch, reads func()) {
	before := f.size
	grant := c.replies.Reserve(max(f.maxBytes-f.size, 0))
	f.room = grant.Bytes
	reads()
	c.replies.Add(f.size - before - grant.Bytes)
}

func (f *fetch) satisfied() bool { return f.urgent || f.size >= f.minBytes }

// checkHistory finds out whether the client has read records that this log does not have (KIP-595).
func (c *conn) checkHistory(p *fetchPart) {
	epoch, end, err := c.broker.EndOfEpoch(c.caller, p.partition, p.epoch, p.lastEpoch)
	switch {
	case err != nil:
		p.err = err
	case epoch == record.NoLeaderEpoch:
		p.err = errcode.OffsetOutOfRange
	case epoch < p.lastEpoch || end < p.next:
		p.diverged, p.lastEpoch, p.next = true, epoch, end
	}
}

// read adds to a partition's batches whatever has been committed since it was last read.
func (c *conn) read(f *fetch, p *fetchPart) {
	if p.err != nil || p.diverged {
		f.urgent = true
		return
	}
	result, err := c.broker.Read(broker.Read{
		Caller: c.caller, Partition: p.partition, LeaderEpoch: p.epoch, Offset: p.next, Isolation: f.isolation,
		MaxBytes: max(min(p.maxBytes-p.size, f.room), 0), AtLeastOne: f.size == 0 && !f.muted,
	}, p.batches)
	before := p.size
	if err == nil {
		added := result.Batches[len(p.batches):]
		p.batches, p.size = result.Batches, p.size+added.Len()
		p.next, p.highWatermark, p.logStart = result.Next, result.HighWatermark, result.LogStart
		p.lastStable = result.LastStable
		p.addAborted(result.Aborted)
		if f.version < fetchZstd && slices.ContainsFunc(added, func(s buffer.Slice) bool { return holdsZstd(s.Data) }) {
			err = errcode.UnsupportedCompressionType
		}
	}
	if err != nil {
		p.batches, p.size, p.err = p.batches.Release(), 0, err
		p.highWatermark, p.lastStable, p.logStart, p.aborted = record.NoOffset, record.NoOffset, record.NoOffset, nil
	}
	// A partition with more than fits is as full as waiting could make it.
	f.urgent = f.urgent || err != nil || p.next < result.End(f.isolation)
	f.size += p.size - before
	f.room -= p.size - before
}

// addAborted names no transaction twice, though one may reach into several reads: a client may count them off, one for
// each marker.
func (p *fetchPart) addAborted(more []broker.AbortedTxn) {
	if len(more) > 0 {
		p.aborted = append(p.aborted, more...)
		slices.SortFunc(p.aborted, func(a, b broker.AbortedTxn) int { return cmp.Compare(a.First, b.First) })
		p.aborted = slices.Compact(p.aborted)
	}
}

// await reads partitions as they change, until the fetch is satisfied or its time is up.
func (c *conn) await(f *fetch) {
	watch := c.broker.NewWatch()
	defer watch.Close()
	c.withRoom(f, func() {
		for i := range f.parts {
			p := &f.parts[i]
			watch.Add(p.partition)
			c.read(f, p) // for what came before the watch
			f.byPartition = append(f.byPartition, p)
		}
	})
	slices.SortFunc(f.byPartition, func(a, b *fetchPart) int { return a.partition.Compare(b.partition) })

	timer := time.NewTimer(f.maxWait)
	defer timer.Stop()
	for !f.satisfied() {
		// Batches must not be held back while memory is short: the client would be taken for a slow one.
		var look <-chan time.Time
		if f.size > 0 {
			if c.replies.Short() {
				return
			}
			look = time.After(limit.SweepInterval)
		}
		select {
		case <-look:
		case <-watch.C():
		case <-timer.C:
			return
		case <-c.ctx.Done():
			return
		}
		f.changed = watch.Changed(f.changed[:0])
		c.withRoom(f, func() { c.readChanged(f) })
	}
}

func (c *conn) readChanged(f *fetch) {
	for _, tp := range f.changed {
		at, found := slices.BinarySearchFunc(f.byPartition, tp, func(p *fetchPart, tp id.TopicPartition) int {
			return p.partition.Compare(tp)
		})
		if found {
			c.read(f, f.byPartition[at])
		}
	}
}
