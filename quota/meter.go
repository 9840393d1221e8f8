package quota

import (
	"math"
	"time"
)

// portionsPerSecond makes the portions that readers get small enough for their pauses to be short.
const portionsPerSecond = 4

// Meter is one connection's or stream's place in its client's account, for one key. One goroutine uses it.
//
// Debts are paid in the order in which they were made, so the connections of a client take turns. A meter that is new
// to an account stands behind all of its debts, so reconnecting gains nothing.
type Meter struct {
	ledger *Ledger
	key    Key

	set     *Set
	client  Client
	entity  Entity
	rate    Rate
	account *account
	// from and to are the marks around the last charge.
	from, to int64
}

// Meter returns a meter that follows no quota yet.
func (l *Ledger) Meter(key Key) Meter { return Meter{ledger: l, key: key} }

// Follow says which quotas and which client the meter is for from now on, and reports whether any binds it. If none
// does, the other methods do nothing.
func (m *Meter) Follow(set *Set, c Client) bool {
	if set != m.set || c != m.client {
		entity, rate := set.Find(c, m.key)
		if entity != m.entity || c != m.client {
			m.account = nil
		}
		m.set, m.client, m.entity, m.rate = set, c, entity, rate
	}
	return m.rate != 0
}

// Waits says how long a client must wait.
type Waits struct {
	// Turn is until the debts before the meter's last charge are paid, Paid until that is too, and Clear until all are.
	Turn, Paid, Clear time.Duration
}

// Waits returns the waits as they stand.
func (m *Meter) Waits(now time.Time) Waits { return m.Charge(now, 0) }

// Charge adds bytes to the debt. A writer charges first and waits for its turn. A reader, which cannot know the number
// beforehand, waits until its last charge is paid.
func (m *Meter) Charge(now time.Time, bytes int) Waits {
	if m.rate == 0 {
		return Waits{}
	}
	a := m.lock(now)
	defer a.mu.Unlock()
	if bytes > 0 {
		m.from, m.to = a.charged, a.charged+int64(bytes)
		a.charged, a.debt = m.to, a.debt+float64(bytes)
	}
	return Waits{Turn: a.until(m.from), Paid: a.until(m.to), Clear: a.until(a.charged)}
}

// Refund takes back the last charge, whose bytes never had their turn.
func (m *Meter) Refund(now time.Time) {
	if m.rate != 0 {
		a := m.lock(now)
		defer a.mu.Unlock()
		if m.from < m.to {
			a.refund(gap{m.from, m.to})
		}
		m.from = m.to
	}
}

// Portion is the most that a reader should be given at once, unless one batch is larger.
func (m *Meter) Portion() int {
	if m.rate == 0 {
		return math.MaxInt32
	}
	return int(min(max(m.rate/portionsPerSecond, 1), math.MaxInt32))
}

func (m *Meter) lock(now time.Time) *account {
	if m.account == nil || !m.account.lock() {
		m.account = m.ledger.open(m.entity, m.client, m.key)
		m.from, m.to = m.account.charged, m.account.charged
	}
	m.account.advance(now, m.rate)
	return m.account
}
