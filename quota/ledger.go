package quota

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Burst is how much unused time a client may save up.
	Burst = 500 * time.Millisecond
	// MaxAccounts is the number of accounts from which client ids that fall under a default get none of their own.
	// They then share one for each user, so that inventing ids takes no more memory, and no other user's allowance.
	MaxAccounts = 50_000
	// SweepInterval is how often [Ledger.Sweep] is to be called.
	SweepInterval = 10 * time.Second

	// maxWait keeps a wait within the 32 bits of milliseconds that the protocols have for it.
	maxWait = 24 * time.Hour
	// maxGaps bounds an account's gaps. A charge that would make one more is not refunded.
	maxGaps = 1024
)

// Ledger has one broker's accounts. The zero value is ready, and it is safe for concurrent use. Clients that share no
// account share no lock, once they have found theirs.
type Ledger struct {
	accounts sync.Map // of holder to *account
	count    atomic.Int64
}

// holder says who shares an account: the clients that agree in the parts that their quota's entity has.
type holder struct {
	key            Key
	client         Client
	byUser, byID   bool
	beyondAccounts bool
}

func holderOf(e Entity, c Client, key Key) holder {
	h := holder{key: key, byUser: e.User.Given(), byID: e.ClientID.Given()}
	if h.byUser {
		h.client.User = c.User
	}
	if h.byID {
		h.client.ID = strings.Clone(c.ID[:min(len(c.ID), MaxNameSize+1)])
	}
	return h
}

// open returns a client's account, locked.
func (l *Ledger) open(e Entity, c Client, key Key) *account {
	for h := holderOf(e, c, key); ; {
		found, ok := l.accounts.Load(h)
		if !ok && e.ClientID.Default && !h.beyondAccounts && l.Len() >= MaxAccounts {
			h.client.ID, h.beyondAccounts = "", true
			continue
		}
		if !ok {
			if found, ok = l.accounts.LoadOrStore(h, new(account)); !ok {
				l.count.Add(1)
			}
		}
		if a, _ := found.(*account); a.lock() {
			return a
		}
	}
}

// Len is the number of accounts.
func (l *Ledger) Len() int { return int(l.count.Load()) }

// Sweep closes the accounts that have saved all they can, and so are the same as new ones.
func (l *Ledger) Sweep(now time.Time) {
	for h, found := range l.accounts.Range {
		if a, _ := found.(*account); a.lock() {
			if a.advance(now, a.rate); a.debt <= a.floor() {
				a.closed = true
				l.accounts.Delete(h)
				l.count.Add(-1)
			}
			a.mu.Unlock()
		}
	}
}

// account is a token bucket that may be overdrawn.
type account struct {
	mu     sync.Mutex
	closed bool
	rate   Rate // 0 until it is first used
	at     time.Time
	// debt is the bytes that time has not paid for yet. Savings are negative.
	debt float64
	// charged is all bytes ever. A value that it has had marks a place in the queue of debts.
	charged int64
	// gaps are the stretches of that queue that were refunded, in order. They shorten only the waits behind them.
	gaps []gap
}

// gap is the bytes between two marks.
type gap struct{ from, to int64 }

// lock reports whether the account is open, and leaves it locked if so.
func (a *account) lock() bool {
	a.mu.Lock()
	if a.closed {
		a.mu.Unlock()
		return false
	}
	return true
}

func (a *account) floor() float64 { return -float64(a.rate) * Burst.Seconds() }

// advance pays for the time that has passed at the old rate, and goes on at the given one.
func (a *account) advance(now time.Time, rate Rate) {
	if a.rate == 0 {
		a.rate, a.at = rate, now
		a.debt = a.floor()
	}
	if now.After(a.at) { // callers read the clock before they get the lock
		a.debt -= float64(a.rate) * now.Sub(a.at).Seconds()
		a.at = now
	}
	a.rate = rate
	a.debt = max(a.debt, a.floor())
	for len(a.gaps) > 0 && a.until(a.gaps[0].from) == 0 {
		a.gaps = a.gaps[1:]
	}
}

// refund takes a charge out of the queue.
func (a *account) refund(g gap) {
	at, _ := slices.BinarySearchFunc(a.gaps, g.from, func(g gap, from int64) int { return cmp.Compare(g.from, from) })
	first, end, joined := at, at, g
	if at > 0 && a.gaps[at-1].to == g.from {
		first, joined.from = at-1, a.gaps[at-1].from
	}
	if at < len(a.gaps) && a.gaps[at].from == g.to {
		end, joined.to = at+1, a.gaps[at].to
	}
	if first < end || len(a.gaps) < maxGaps {
		a.gaps = slices.Replace(a.gaps, first, end, joined)
		a.debt -= float64(g.to - g.from)
	}
}

// until returns how long it takes to pay for all bytes up to a mark.
func (a *account) until(mark int64) time.Duration {
	later := a.charged - mark
	for _, g := range a.gaps {
		later -= max(g.to-max(g.from, mark), 0)
	}
	seconds := (a.debt - float64(later)) / float64(a.rate)
	return time.Duration(min(max(seconds, 0), maxWait.Seconds()) * float64(time.Second))
}
