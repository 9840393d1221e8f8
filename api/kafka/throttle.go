package kafkaapi

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/sluicemq/sluice/api/kafka/frame"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/quota"
)

// The first versions whose clients pause by themselves for a reply's throttle time (KIP-219). To older ones it is the
// time for which the reply has been held.
const (
	produceClientPauses = 6
	fetchClientPauses   = 8
)

// throttles holds a connection to its client's quotas.
type throttles struct {
	writes, reads broker.Throttle
	// admitted is what the quota says to the Produce request in hand.
	admitted admission
}

type admission struct {
	refusal error
	// The reply tells of a pause that lasts until then, or of one that is over.
	until time.Time
	held  time.Duration
}

func (a admission) throttleMillis() int32 {
	if a.until.IsZero() {
		return broker.ThrottleMillis(a.held)
	}
	return broker.ThrottleMillis(max(time.Until(a.until), 0))
}

// throttleProduce leaves a Produce request unread until it has its turn, so that it holds none of the memory that all
// clients share.
func (c *conn) throttleProduce(k *kind, size int) error {
	t := &c.throttles
	if t.admitted = (admission{}); !c.broker.HasQuotas() {
		return nil
	}
	head, err := c.in.Head(c.ctx)
	if err != nil {
		return err
	}
	version, clientID, patience := skimProduce(k, head)
	c.noteClientID(clientID)
	began := time.Now()

	// A client that gave up waiting would send the request again, and be charged for both, without end.
	if backlog := t.writes.Waits(c.caller).Clear; patience > 0 && backlog > patience {
		t.admitted.refusal = errcode.New(errcode.RequestTimedOut, "nothing was written: the client is over its %s for %v more, "+
			"which is longer than the request's timeout", quota.Produce, backlog.Round(time.Millisecond))
		t.admitted.until = began.Add(backlog)
		return broker.Pause(c.ctx, patience, nil)
	}
	waits, err := t.writes.Admit(c.ctx, c.caller, size, nil)
	switch {
	case err != nil || waits.Paid == 0:
	case version >= produceClientPauses:
		t.admitted.until = time.Now().Add(waits.Paid)
	default:
		ctx, cancel := context.WithDeadline(c.ctx, began.Add(patience/2))
		defer cancel()
		_ = t.writes.AwaitPaid(ctx, c.caller, nil) // the next request waits for what is left
		t.admitted.held = time.Since(began)
	}
	return err
}

// skimProduce reads what throttling needs from the beginning of a request. The patience is 0 if the client awaits no
// answer, or if that lies beyond the head. A client id is cut where the head ends, far past the length that quotas tell apart.
func skimProduce(k *kind, head []byte) (version int16, clientID []byte, patience time.Duration) {
	r, err := k.open(&frame.Frame{Slice: buffer.Slice{Data: head}})
	if err != nil {
		const textAt = frame.MinSize + 2
		if len(head) > textAt {
			length := int(int16(binary.BigEndian.Uint16(head[frame.MinSize:])))
			clientID = head[textAt:min(textAt+max(length, 0), len(head))]
		}
		return r.version, clientID, 0
	}
	d := newDecoder(r.body, r.flexible)
	if r.version >= produceBatchV2 {
		d.nullableString() // transactional id
	}
	if acks, timeout := d.Int16(), d.Int32(); d.Ok() && acks != int16(broker.AcksNone) {
		patience = timeoutOf(timeout)
	}
	return r.version, r.clientID, patience
}

// gatherThrottled gathers what the quota allows. A reader that is in debt waits one step at most, and then gets a reply
// without batches, and is told to pause no longer than that: its heartbeats may be queued on the same connection.
func (c *conn) gatherThrottled(f *fetch) {
	t := &c.throttles.reads
	held := min(t.Waits(c.caller).Paid, broker.ThrottleStep)
	if held > 0 {
		f.muted = broker.Pause(c.ctx, held, nil) != nil || t.Waits(c.caller).Paid > 0
		f.maxWait -= held
	}
	if f.maxBytes = min(f.maxBytes, t.Portion()); f.muted {
		f.maxBytes, f.maxWait = 0, 0
	}
	c.gather(f)
	f.throttle = min(t.Charge(c.caller, f.size).Paid, broker.ThrottleStep)
	if f.version < fetchClientPauses {
		f.throttle = held
	}
}
