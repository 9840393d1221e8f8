package produce

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/client/internal/alarm"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	// handOverWait is how long a deposed leader is given to answer what it was sent. One that is alive
	// answers at once, and its answers spare the batches an unknown outcome.
	handOverWait = 20 * time.Millisecond
	// maxLastCall bounds the end of the delivery time-out in which no try is begun, because being cut off in
	// flight would turn a certain refusal into an unknown outcome.
	maxLastCall = 250 * time.Millisecond
	// trustFor is how long after an acknowledgement the broker is taken to remember the producer still.
	trustFor = 30 * time.Second
)

// ErrAborted is the cause for the records that are left when Close stops waiting.
var ErrAborted = errors.New("the producer was closed before the record had its result")

// LastCall returns the end of a delivery time-out in which no try is begun.
func LastCall(deliveryTimeout time.Duration) time.Duration {
	return min(deliveryTimeout/20, maxLastCall)
}

// partition is the queue of one partition's batches, and decides what happens to them next.
type partition struct {
	pipeline *Pipeline
	topic    *Topic
	index    int32
	alarm    alarm.Alarm

	queue    []*batch // not yet handed over for reporting, oldest first; only the last can be filling
	flying   int
	held     int // bytes of the pipeline's memory
	lastSize int
	lingers  bool // it is on the pipeline's list

	leader   string    // its address, or empty
	listedAt *link     // the link that has been told that there is something to send
	giveUpAt time.Time // of answers from a former leader; zero if none is awaited

	numbers     numbering
	steadyUntil time.Time // until when it may have several batches in flight
	trouble     error     // why the last try failed
	setbacks    int       // failures in a row
	detours     int       // those of them that were about leadership
	retryAt     time.Time

	reports   []*batch // settled, in order
	reporting bool     // a goroutine is working through reports

	// throttledUntil is the end of the last pause for a quota. The delivery timeout counts from no earlier.
	throttledUntil time.Time
}

func newPartition(p *Pipeline, t *Topic, index int32) *partition {
	part := &partition{pipeline: p, topic: t, index: index, numbers: newNumbering()}
	part.alarm = alarm.New(p.locked(part.advance))
	return part
}

func (part *partition) open() *batch {
	if n := len(part.queue); n > 0 && part.queue[n-1].stage == filling {
		return part.queue[n-1]
	}
	return nil
}

// route takes in news of the topic. Any news may have removed what made the last try fail, so it ends a back-off.
func (part *partition) route(now time.Time, leader string) {
	if leader != part.leader {
		part.leader, part.listedAt = leader, nil
		part.steadyUntil, part.setbacks, part.detours = time.Time{}, 0, 0
		if part.flying > 0 {
			part.giveUpAt = now.Add(handOverWait)
		}
	}
	part.retryAt = time.Time{}
	part.advance(now)
}

// advance does whatever is due, and sets the alarm for what is not yet. It follows every change of state.
func (part *partition) advance(now time.Time) {
	if !part.giveUpAt.IsZero() {
		part.leaveFormerLeader(now)
	}
	for len(part.queue) > 0 {
		head := part.queue[0]
		if head.stage != settled && head.stage != packing && !now.Before(part.deadline(head)) {
			part.expire(now, head)
		}
		if head.stage != settled {
			break
		}
		part.report(now, shift(&part.queue))
	}
	if len(part.queue) == 0 {
		part.trouble = nil
		return
	}
	if head := part.queue[0]; head.stage != packing {
		part.alarm.Set(now, part.deadline(head))
	}
	if part.listedAt == nil && part.next(now) != nil {
		part.listedAt = part.pipeline.link(part.leader)
		part.listedAt.list(part)
	}
}

func (part *partition) leaveFormerLeader(now time.Time) {
	if part.flying > 0 && now.Before(part.giveUpAt) {
		part.alarm.Set(now, part.giveUpAt)
		return
	}
	part.giveUpAt = time.Time{}
	for _, b := range part.queue {
		if b.stage == flying {
			part.refused(now, b, errcode.New(errcode.LeaderEpochEnded,
				"the broker at %s lost the leadership of %s before it answered", b.request.link.address, part))
		}
	}
}

func (part *partition) deadline(b *batch) time.Time {
	timeout := part.pipeline.config.DeliveryTimeout
	if b.stage != flying {
		timeout -= LastCall(timeout)
	}
	return later(b.created, part.throttledUntil).Add(timeout)
}

func (part *partition) expire(now time.Time, b *batch) {
	cause := part.obstacle()
	switch {
	case b.stage == flying:
		cause = errcode.New(errcode.RequestTimedOut, "the broker at %s has not answered for %s", b.request.link.address, part)
		part.trouble = cause
	case cause == nil && b.held():
		cause = errcode.New(errcode.ConcurrentTransactions, "the records for %s are waiting for the transaction before theirs to end", part)
	case cause == nil:
		cause = errcode.New(errcode.BrokerNotAvailable, "the broker at %s has not taken the records for %s", part.leader, part)
	}
	b.outcome.TimedOut = true
	part.fail(now, b, cause)
}

// obstacle returns what keeps the partition from being written to, as far as that is known.
func (part *partition) obstacle() error {
	switch {
	case part.leader == "":
		return part.topic.layout.Load().NoLeader(part.index)
	case part.trouble == nil && part.pipeline.config.Idempotent && !part.numbers.ready():
		return part.pipeline.identity.trouble
	default:
		return part.trouble
	}
}

// next returns the batch that may be sent now, if any. Where only time is lacking, it sets the alarm.
func (part *partition) next(now time.Time) *batch {
	if part.leader == "" || !part.giveUpAt.IsZero() || !part.identified() {
		return nil
	}
	window := 1
	if now.Before(part.steadyUntil) {
		window = part.pipeline.window()
	}
	for i, b := range part.queue[:min(len(part.queue), window)] {
		switch {
		case b.stage == flying || b.stage == settled:
			continue
		case b.held():
		case b.stage == packing || i == 0 && part.flying > 0: // the answers to later batches are still to come
		case now.Before(part.retryAt):
			part.alarm.Set(now, part.retryAt)
		case b.stage == filling && now.Before(b.due):
			part.alarm.Set(now, b.due)
		default:
			return b
		}
		break
	}
	return nil
}

// window returns how many batches of a partition may be in flight without risk to their order.
func (p *Pipeline) window() int {
	if p.config.Idempotent || p.config.Retries == 0 || p.config.Acks == sluicev1.Acks_ACKS_NONE {
		return p.config.MaxInFlight
	}
	return 1
}

// launch puts the batch that next returned into a request.
func (part *partition) launch(b *batch, r *request) {
	if part.pipeline.config.Idempotent {
		part.numbers.assign(b)
	}
	b.stage, b.first = flying, b == part.queue[0]
	if b.tries++; b.tries == 1 {
		b.firstSent = r.sent
	}
	b.request, b.slot = r, len(r.batches)
	r.batches = append(r.batches, b)
	r.open++
	part.flying++
}

// land takes a batch out of its request. An answer that comes for it later is ignored.
func (part *partition) land(b *batch) {
	b.request.remove(b.slot)
	b.stage, b.request = waiting, nil
	part.flying--
}
