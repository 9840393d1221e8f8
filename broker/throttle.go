package broker

import (
	"context"
	"strings"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/quota"
)

// ThrottleStep is the longest that a throttled client waits before its quota is looked at again.
const ThrottleStep = time.Second

// Throttle holds the writes or the reads of one connection or stream to its caller's quota. One goroutine uses it.
// Replication passes no door, and so no throttle. While no quota binds the caller, it takes no lock and reads no clock.
type Throttle struct {
	broker *Broker
	meter  quota.Meter
	key    quota.Key
	// counted is the end of the waits that the metrics have.
	counted time.Time
}

// Throttle returns a throttle, which needs no closing.
func (b *Broker) Throttle(key quota.Key) Throttle {
	return Throttle{broker: b, meter: b.ledger.Meter(key), key: key}
}

// HasQuotas reports whether any client may be throttled.
func (b *Broker) HasQuotas() bool { return b.image().Quotas() != nil }

func (t *Throttle) binds(caller *auth.Caller) bool {
	return t.meter.Follow(t.broker.image().Quotas(), quota.Client{User: strings.TrimPrefix(string(caller.Principal), "User:"), ID: caller.ClientID})
}

// Charge counts bytes against the caller's quota.
func (t *Throttle) Charge(caller *auth.Caller, bytes int) quota.Waits {
	if !t.binds(caller) {
		return quota.Waits{}
	}
	now := time.Now()
	waits := t.meter.Charge(now, bytes)
	if until := now.Add(waits.Paid); waits.Paid > 0 && until.After(t.counted) {
		t.broker.timings.throttled[t.key].Add(min(until.Sub(t.counted), waits.Paid).Microseconds())
		t.counted = until
	}
	return waits
}

// Waits returns the caller's waits as they stand.
func (t *Throttle) Waits(caller *auth.Caller) quota.Waits { return t.Charge(caller, 0) }

// Portion is the most bytes that the next read should have, by the quota that was last looked at.
func (t *Throttle) Portion() int { return t.meter.Portion() }

// Admit charges for a write, and waits for its turn. It calls waiting, which may be nil, before each step of the wait.
// If ctx ends first, the charge is taken back.
func (t *Throttle) Admit(ctx context.Context, caller *auth.Caller, bytes int, waiting func(time.Duration)) (quota.Waits, error) {
	waits := t.Charge(caller, bytes)
	for ; waits.Turn > 0; waits = t.Waits(caller) {
		if err := Pause(ctx, waits.Turn, waiting); err != nil {
			t.meter.Refund(time.Now())
			return waits, err
		}
	}
	return waits, nil
}

// AwaitPaid waits until the last charge is paid for, and calls waiting as [Throttle.Admit] does.
func (t *Throttle) AwaitPaid(ctx context.Context, caller *auth.Caller, waiting func(time.Duration)) error {
	for wait := t.Waits(caller).Paid; wait > 0; wait = t.Waits(caller).Paid {
		if err := Pause(ctx, wait, waiting); err != nil {
			return err
		}
	}
	return nil
}

// Pause takes one step of a throttled client's wait, of which it first tells waiting, unless that is nil.
func Pause(ctx context.Context, wait time.Duration, waiting func(time.Duration)) error {
	if waiting != nil {
		waiting(wait)
	}
	timer := time.NewTimer(min(wait, ThrottleStep))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ThrottleMillis returns a wait as the protocols give it. Only no wait is 0.
func ThrottleMillis(wait time.Duration) int32 {
	return int32((wait + time.Millisecond - 1) / time.Millisecond)
}
