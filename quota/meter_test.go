package quota_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/quota"
)

var start = time.Unix(1000, 0)

func follow(l *quota.Ledger, set *quota.Set, user, id string) *quota.Meter {
	m := l.Meter(quota.Produce)
	m.Follow(set, quota.Client{User: user, ID: id})
	return &m
}

// connection moves bytes as fast as its meter lets it, and at most once a millisecond.
type connection struct {
	meter       *quota.Meter
	next        time.Time
	queued      bool
	moved, held int
}

func (c *connection) step(now time.Time, size int, writer bool) {
	waits := c.meter.Waits(now)
	if writer && !c.queued {
		waits, c.queued = c.meter.Charge(now, size), true
	}
	wait := waits.Paid
	if writer {
		wait = waits.Turn
	}
	if c.next = now.Add(max(wait, time.Millisecond)); wait > 0 {
		c.held++
		return
	}
	if !writer {
		c.meter.Charge(now, size)
	}
	c.moved, c.queued = c.moved+size, false
}

func TestAClientIsHeldToItsQuotaWhileAnotherKeepsItsSpeed(t *testing.T) {
	const rate, seconds = 1_000_000, 60
	set := setOf(writes(anyone, none, rate), writes(quota.Name{Text: "bob"}, none, 2*rate))
	for _, writer := range []bool{true, false} {
		for _, load := range []struct{ connections, size int }{{1, 2_000}, {1, 3 * rate}, {40, 100_000}, {8, 1_000}} {
			for _, reconnects := range []bool{false, true} {
				t.Run(fmt.Sprintf("writer=%v %+v reconnects=%v", writer, load, reconnects), func(t *testing.T) {
					var ledger quota.Ledger
					other := &connection{meter: follow(&ledger, set, "bob", "0")}
					greedy := make([]connection, load.connections)
					for i := range greedy {
						greedy[i].meter = follow(&ledger, set, "alice", strconv.Itoa(i))
					}
					for ms := range seconds * 1000 {
						now := start.Add(time.Duration(ms) * time.Millisecond)
						if other.step(now, 1_900, writer); ms%1000 == 0 {
							ledger.Sweep(now)
						}
						for i := range greedy {
							if c := &greedy[i]; !now.Before(c.next) {
								before := c.moved
								if c.step(now, load.size, writer); reconnects && c.moved > before {
									c.meter = follow(&ledger, set, "alice", strconv.Itoa(ms))
								}
							}
						}
					}
					var shares []int
					total := 0
					for _, c := range greedy {
						shares, total = append(shares, c.moved), total+c.moved
					}
					if ratio := float64(total) / (rate * seconds); math.Abs(ratio-1) > 0.1 {
						t.Errorf("it moved %.3f of its quota", ratio)
					}
					if slices.Min(shares)*2 < slices.Max(shares) {
						t.Errorf("its connections moved from %d to %d bytes", slices.Min(shares), slices.Max(shares))
					}
					if other.held > 0 {
						t.Errorf("the other client was held %d times", other.held)
					}
				})
			}
		}
	}
}

func wantWaits(t *testing.T, got quota.Waits, turn, paid, all float64) {
	t.Helper()
	seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
	if want := (quota.Waits{Turn: seconds(turn), Paid: seconds(paid), Clear: seconds(all)}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestDebtsQueueAndFollowChanges(t *testing.T) {
	var ledger quota.Ledger
	set, client := setOf(writes(none, app, 100)), quota.Client{User: "u", ID: "app"}
	first, second := follow(&ledger, set, "alice", "app"), follow(&ledger, set, "u", "app")
	wantWaits(t, first.Charge(start, 1050), 0, 10, 10) // ten seconds' worth passes at once
	wantWaits(t, second.Charge(start, 200), 10, 12, 12)
	wantWaits(t, first.Waits(start.Add(-time.Second)), 0, 10, 12)

	second.Follow(set.With(writes(none, app, 400)), client)
	now := start.Add(2 * time.Second)
	wantWaits(t, second.Waits(now), 2, 2.5, 2.5)
	second.Refund(now)
	wantWaits(t, second.Waits(now), 2, 2, 2)
	wantWaits(t, second.Charge(now.Add(time.Hour), 600), 0, 1, 1) // an hour saves half a second

	if second.Follow(nil, client) {
		t.Error("a removed quota binds")
	}
	wantWaits(t, second.Charge(now, 1<<30), 0, 0, 0)
}

func TestInventedClientIDsTakeBoundedMemory(t *testing.T) {
	var ledger quota.Ledger
	set := setOf(writes(anyone, anyone, 100))
	var last quota.Waits
	for i := range quota.MaxAccounts + 1000 {
		last = follow(&ledger, set, "mallory", strconv.Itoa(i)).Charge(start, 10)
	}
	if ledger.Len() != quota.MaxAccounts+1 {
		t.Errorf("there are %d accounts", ledger.Len())
	}
	wantWaits(t, quota.Waits{Paid: last.Paid}, 0, 99.5, 0)
	wantWaits(t, follow(&ledger, set, "alice", "app").Charge(start, 10), 0, 0, 0)
	if ledger.Sweep(start.Add(quota.SweepInterval)); ledger.Len() != 1 {
		t.Errorf("the sweep left %d accounts, and one is in debt", ledger.Len())
	}
}

func TestNoChargeIsLostToASweep(t *testing.T) {
	var ledger quota.Ledger
	set := setOf(writes(alice, none, 100))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			m := follow(&ledger, set, "alice", "")
			for range 1000 {
				m.Waits(start)
				ledger.Sweep(start)
			}
			m.Charge(start, 100)
		})
	}
	group.Wait()
	wantWaits(t, follow(&ledger, set, "alice", "").Waits(start), 3.5, 3.5, 3.5)
}

func TestChargingAllocatesNothing(t *testing.T) {
	var ledger quota.Ledger
	for _, set := range []*quota.Set{nil, setOf(writes(alice, none, 100))} {
		m := follow(&ledger, set, "alice", "app")
		if n := testing.AllocsPerRun(100, func() {
			m.Follow(set, quota.Client{User: "alice", ID: "app"})
			m.Charge(start, 1)
		}); n > 0 || ledger.Len() != set.Len() {
			t.Errorf("%d quotas took %v allocations and %d accounts", set.Len(), n, ledger.Len())
		}
	}
}
