package quota

import (
	"testing"
	"time"
)

func TestARefundShortensOnlyTheWaitsBehindIt(t *testing.T) {
	const rate = 1000
	var ledger Ledger
	now := time.Now()
	charge := func(seconds int) *Meter {
		m := &Meter{ledger: &ledger, rate: rate}
		m.Charge(now, seconds*rate)
		return m
	}
	wantTurn := func(m *Meter, seconds int) {
		t.Helper()
		if got, want := m.Waits(now).Turn, time.Duration(seconds)*time.Second-Burst; got != want {
			t.Errorf("the turn comes in %v, want %v", got, want)
		}
	}
	charge(10)
	ahead, left, middle, right, behind := charge(1), charge(20), charge(30), charge(40), charge(1)
	for _, m := range []*Meter{left, right, middle} {
		m.Refund(now)
		wantTurn(ahead, 10)
	}
	wantTurn(behind, 11)
	for range 2 * maxGaps { // as from a client that gives up each time
		charge(5).Refund(now)
	}
	wantTurn(behind, 11)
	wantTurn(charge(1), 12)
	if gaps := len(ahead.account.gaps); gaps != 2 {
		t.Errorf("the account has %d gaps, want 2", gaps)
	}
	for range 2 * maxGaps {
		charge(1)
		charge(1).Refund(now)
	}
	if gaps := len(ahead.account.gaps); gaps != maxGaps {
		t.Errorf("the account has %d gaps, want the limit", gaps)
	}
	if ahead.Waits(now.Add(maxWait)); len(ahead.account.gaps) > 0 {
		t.Error("gaps outlast the debt")
	}
}
