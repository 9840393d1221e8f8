package limit

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// SweepInterval is how often holders are looked at. Their time is counted in sweeps, so that a pause of the broker
	// itself is not held against them.
	SweepInterval = 250 * time.Millisecond
	// MinPace is the least that a holder must move in its time of grace. One that holds much must move a part of that.
	MinPace  = 128 << 10
	pacePart = 32
	// LeanReply is the size of a reply of records for which there is always room on a connection that has no other.
	LeanReply = 64 << 10
	// StarvedPause is how long a reader waits before it asks again, if its grant did not hold its next batch.
	StarvedPause = 50 * time.Millisecond
)

// Why a connection is closed.
var (
	ErrSlowSender   = errors.New("a request arrived too slowly while others waited for memory (queued.max.request.bytes)")
	ErrGreedySender = errors.New("it had much in unfinished requests when their memory ran out (queued.max.request.bytes)")
	ErrSlowReader   = errors.New("it took its replies too slowly while memory for them was short (queued.max.response.bytes)")
	ErrGreedyReader = errors.New("it had much in unread replies when their memory ran out (queued.max.response.bytes)")
)

// Ledger knows how much memory waits for each connection's peer. While memory is short it evicts those that do not keep
// pace, the largest first. At its ceiling it evicts at once, whoever has held most for longest.
type Ledger struct {
	limit, ceiling int64
	grace          time.Duration
	short          func() bool
	slow, greedy   error
	// lent has room for one signal, which says that somebody may hold memory.
	lent chan<- struct{}

	used atomic.Int64

	mu       sync.Mutex
	accounts map[*Account]struct{}
}

// Account is one connection's entry in a ledger. Any goroutine may call its methods.
type Account struct {
	ledger *Ledger
	evict  func(cause error)

	held    atomic.Int64 // or closed
	moved   atomic.Int64
	emptied atomic.Bool
	behind  time.Duration // guarded by ledger.mu
}

const closed = -1 << 62

// Open returns an account, which must be closed. To be rid of it, the ledger closes it and calls evict, which must
// end the connection without waiting.
func (l *Ledger) Open(evict func(cause error)) *Account {
	a := &Account{ledger: l, evict: evict}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts == nil {
		l.accounts = map[*Account]struct{}{}
	}
	l.accounts[a] = struct{}{}
	return a
}

// Close writes off what the account holds. Its other methods then change nothing.
func (a *Account) Close() {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	a.ledger.remove(a)
}

func (l *Ledger) remove(a *Account) {
	if held := a.held.Swap(closed); held > closed/2 {
		l.used.Add(-held)
		delete(l.accounts, a)
	}
}

// Add notes that n more bytes are held, or fewer if it is negative. A caller that adds must hold no lock which an
// eviction takes.
func (a *Account) Add(n int) {
	if n == 0 {
		return
	}
	held := a.held.Add(int64(n))
	if held < closed/2 {
		return
	}
	if held <= 0 {
		a.emptied.Store(true)
	} else {
		select {
		case a.ledger.lent <- struct{}{}:
		default: // it stays full while the sweeps go on, and a full channel is not locked
		}
	}
	if l := a.ledger; l.used.Add(int64(n)) > l.ceiling && n > 0 {
		for worst := l.removeWorst(); worst != nil; worst = l.removeWorst() {
			worst.evict(l.greedy)
		}
	}
}

// Moved notes that the peer has sent or taken n bytes.
func (a *Account) Moved(n int) { a.moved.Add(int64(n)) }

// Short reports whether those that hold memory and do not move it are being evicted.
func (a *Account) Short() bool { return a.ledger.short() }

// Grant is how much may be read for a reply.
type Grant struct {
	Bytes int
	// AtLeastOne allows a first batch that is larger.
	AtLeastOne bool
}

// Reserve adds up to want bytes to the account, for a reply that is about to be read. The caller then adds the
// difference from what it did read. Grants shrink as memory fills, and no connection gets more than a quarter of it.
// One that has taken all its replies is never refused, so it does not wait for those that stall.
func (a *Account) Reserve(want int) Grant {
	l := a.ledger
	var g Grant
	switch free, held := l.limit-l.used.Load(), a.held.Load(); {
	case free > 0 && held < l.limit/4:
		g = Grant{Bytes: min(want, max(int(free/4), LeanReply)), AtLeastOne: true}
	case held <= 0:
		g = Grant{Bytes: min(want, LeanReply), AtLeastOne: true}
	}
	a.Add(g.Bytes)
	return g
}

// removeWorst closes and returns an account, unless the ledger is within its ceiling.
func (l *Ledger) removeWorst() (worst *Account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.used.Load() <= l.ceiling {
		return nil
	}
	var most int64
	for a := range l.accounts {
		burden := a.held.Load()
		if !a.emptied.Load() {
			burden *= int64(2 + a.behind/SweepInterval)
		}
		if burden > most {
			worst, most = a, burden
		}
	}
	if worst != nil {
		l.remove(worst)
	}
	return worst
}

// sweep reports whether anybody held memory.
func (l *Ledger) sweep() (inUse bool) {
	stalled, inUse := l.stalled()
	for _, s := range stalled {
		if !l.short() {
			break
		}
		s.account.Close()
		s.account.evict(l.slow)
	}
	return inUse
}

type holding struct {
	account *Account
	bytes   int64
}

// stalled counts a sweep against each holder that is behind, and returns those whose grace is over, the largest first.
func (l *Ledger) stalled() (stalled []holding, inUse bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for a := range l.accounts {
		held := a.held.Load()
		inUse = inUse || held > 0
		if held <= 0 || a.emptied.Swap(false) || a.moved.Load() >= max(MinPace, held/pacePart) {
			a.behind = 0
			a.moved.Store(0)
		} else if a.behind = min(a.behind+SweepInterval, l.grace); a.behind == l.grace {
			stalled = append(stalled, holding{a, held})
		}
	}
	slices.SortFunc(stalled, func(a, b holding) int { return cmp.Compare(b.bytes, a.bytes) })
	return stalled, inUse
}
