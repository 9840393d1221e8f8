package produce

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/alarm"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// overdueAfter is the age at which a request stops counting against the limit of requests in flight.
// Otherwise one partition that waits for a follower would use up the limit for all on its broker.
const overdueAfter = 50 * time.Millisecond

// link sends to one broker. It has one goroutine that sends, and one for each stream that receives.
type link struct {
	pipeline *Pipeline
	address  string
	wake     chan struct{}
	alarm    alarm.Alarm

	listed   []*partition // in turn; an entry counts only while the partition is listedAt this link
	stream   *stream      // nil while there is none
	requests []*request   // in flight on stream, oldest first
	lastID   uint64
	failures int // to open a stream, in a row

	throttledUntil time.Time
}

type request struct {
	link    *link
	id      uint64
	sent    time.Time
	batches []*batch // nil where one has landed
	open    int
}

func (r *request) remove(slot int) {
	r.batches[slot] = nil
	if r.open--; r.open == 0 {
		l := r.link
		at := slices.Index(l.requests, r)
		l.requests = slices.Delete(l.requests, at, at+1)
		l.nudge()
	}
}

func (p *Pipeline) link(address string) *link {
	l := p.links[address]
	if l == nil {
		l = &link{pipeline: p, address: address, wake: make(chan struct{}, 1)}
		l.alarm = alarm.New(p.locked(l.check))
		p.links[address] = l
		p.tasks.Go(l.run)
	}
	return l
}

func (l *link) list(part *partition) {
	l.listed = append(l.listed, part)
	if len(l.listed) == 1 {
		l.nudge()
	}
}

func (l *link) nudge() {
	if len(l.listed) > 0 {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

func (l *link) run() {
	var message wire.ProduceRequest
	for {
		select {
		case <-l.wake:
		case <-l.pipeline.flushed.Done():
			l.pipeline.mu.Lock()
			s := l.stream
			l.pipeline.mu.Unlock()
			if s != nil {
				_ = s.CloseSend() // documented always to return nil
			}
			return
		}
		for l.step(&message) {
		}
	}
}

// step opens a stream or sends a request, and reports whether there may be more to do.
func (l *link) step(message *wire.ProduceRequest) bool {
	p := l.pipeline
	p.mu.Lock()
	s := l.stream
	if s == nil {
		l.listed = slices.DeleteFunc(l.listed, func(part *partition) bool { return part.listedAt != l })
		needed := len(l.listed) > 0 && p.ctx.Err() == nil
		p.mu.Unlock()
		return needed && l.connect()
	}
	r := l.gather(time.Now(), message)
	more := len(l.listed) > 0
	p.mu.Unlock()
	if r == nil {
		return false
	}
	err := s.SendMsg(message)
	message.Release()
	switch {
	case err != nil:
		<-s.ended // the receiver learns the cause
	case p.config.Acks == sluicev1.Acks_ACKS_NONE:
		p.locked(func(now time.Time) {
			r.each(now, func(b *batch) { b.part.written(now, b, record.NoOffset, record.NoTimestamp) })
		})()
	}
	return more
}

// each applies an answer to every batch that is still in the request.
func (r *request) each(now time.Time, answer func(*batch)) {
	for _, b := range r.batches {
		if b != nil {
			answer(b)
			b.part.advance(now)
		}
	}
}

// gather fills message with what may be sent now, and returns its request, or nil if there is nothing.
func (l *link) gather(now time.Time, message *wire.ProduceRequest) *request {
	config := &l.pipeline.config
	if len(l.listed) == 0 {
		return nil
	}
	if len(l.requests) > 0 && now.Before(l.throttledUntil) {
		l.alarm.Set(now, l.throttledUntil)
		return nil
	}
	if n := len(l.requests); n >= config.MaxInFlight {
		if overdue := l.requests[n-config.MaxInFlight].sent.Add(overdueAfter); now.Before(overdue) {
			l.alarm.Set(now, overdue)
			return nil
		}
	}
	r := &request{link: l, id: l.lastID + 1, sent: now}
	room := config.MaxRequestSize
	for len(l.listed) > 0 && room > 0 {
		part := shift(&l.listed)
		if part.listedAt != l {
			continue
		}
		room = part.load(now, r, message, room)
		if part.listedAt = nil; room > 0 {
			continue
		}
		if part.next(now) != nil { // it has more, and goes to the back of the line
			part.listedAt = l
			l.listed = append(l.listed, part)
		}
	}
	if r.open == 0 {
		return nil
	}
	l.lastID++
	l.requests = append(l.requests, r)
	l.alarm.Set(now, l.requests[0].sent.Add(config.RequestTimeout))
	// The broker gives up a little sooner, so that a slow partition gets an answer and the stream is spared.
	message.ID, message.Acks, message.TimeoutMs = r.id, config.Acks, max(1, int32(config.RequestTimeout.Milliseconds()*9/10))
	message.TransactionalID = config.TransactionalID
	return r
}

// load adds the partition's next batches to a request, and returns the room that is left in it.
func (part *partition) load(now time.Time, r *request, message *wire.ProduceRequest, room int) int {
	key := id.TopicPartition{Topic: part.topic.layout.Load().ID, Partition: id.Partition(part.index)}
	for b := part.next(now); b != nil; b = part.next(now) {
		if b.stage == filling {
			part.close(b)
			continue
		}
		if r.open > 0 && (len(b.data) > room || r.open == wire.MaxProduceBatches) {
			return 0
		}
		part.launch(b, r)
		b.owner.Retain()
		message.Batches = append(message.Batches, wire.ProduceBatch{Partition: key, Batch: buffer.Slice{Data: b.data, Owner: b.owner}})
		room -= len(b.data)
	}
	return room
}

// check gives up a stream whose oldest request has had its time.
func (l *link) check(now time.Time) {
	l.nudge()
	if len(l.requests) == 0 {
		return
	}
	timeout := l.pipeline.config.RequestTimeout
	if deadline := later(l.requests[0].sent, l.throttledUntil).Add(timeout); now.Before(deadline) {
		l.alarm.Set(now, deadline)
		return
	}
	l.drop(now, errcode.New(errcode.RequestTimedOut, "the broker at %s has not answered in %v", l.address, timeout))
}
