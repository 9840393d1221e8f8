package storage

import (
	"slices"
	"sort"

	"github.com/sluicemq/sluice/record"
)

const (
	// MaxOpenTransactions is how many transactions a leader lets one partition have open. It leaves room among
	// [MaxProducers] for those that can be forgotten.
	MaxOpenTransactions = MaxProducers / 2
	// maxEnded bounds the transactions that are told apart while their markers wait to be committed.
	maxEnded = 4096
)

// transactions are those that hold the last stable offset back.
type transactions struct {
	open []record.Offset // the first offset of each, in order
	// ended have a marker that is not known to be committed, and so may yet be cut off. Both offsets rise.
	ended []endedTxn
}

type endedTxn struct{ first, marker record.Offset }

// firstOpen returns the first offset of the oldest open transaction, or otherwise if there is none.
func (t *transactions) firstOpen(otherwise record.Offset) record.Offset {
	if len(t.open) == 0 {
		return otherwise
	}
	return t.open[0]
}

func (t *transactions) end(first, marker record.Offset) {
	if i, found := slices.BinarySearch(t.open, first); found {
		t.open = slices.Delete(t.open, i, i+1)
	}
	// One that began later and ended sooner holds back nothing that this one does not.
	n := sort.Search(len(t.ended), func(i int) bool { return t.ended[i].first > first })
	if n == maxEnded {
		t.ended[n-1].marker = marker
		return
	}
	t.ended = append(t.ended[:n], endedTxn{first, marker})
}

// waiting returns the ended transactions whose markers lie at or above committed.
func (t *transactions) waiting(committed record.Offset) []endedTxn {
	n := 0
	for n < len(t.ended) && t.ended[n].marker < committed {
		n++
	}
	return t.ended[n:]
}

func (t *transactions) settle(committed record.Offset) {
	if waiting := t.waiting(committed); len(waiting) < len(t.ended) {
		t.ended = append(t.ended[:0], waiting...)
	}
}

// transactionsOf returns the open transactions of ps, and those of ended whose markers lie below offset.
func transactionsOf(ps producers, ended []endedTxn, offset record.Offset) (t transactions) {
	for _, p := range ps {
		if p.inTxn() {
			t.open = append(t.open, p.txnFirst)
		}
	}
	slices.Sort(t.open)
	t.ended = slices.Clone(ended[:sort.Search(len(ended), func(i int) bool { return ended[i].marker >= offset })])
	return t
}

// encode leaves out the open ones, which the producers give.
func (t *transactions) encode(e *encoder) {
	put(e, len(t.ended))
	for _, txn := range t.ended {
		put(e, txn.first)
		put(e, txn.marker)
	}
}

func decodeTransactions(d *decoder, ps producers) transactions {
	t := transactionsOf(ps, nil, 0)
	for range d.count() {
		var txn endedTxn
		get(d, &txn.first)
		get(d, &txn.marker)
		t.ended = append(t.ended, txn)
	}
	d.check(len(t.ended) <= maxEnded, "it lists too many transactions")
	return t
}

// applyTxn takes in a transactional batch or a marker of p. If that aborts a transaction, it returns which.
func (h *history) applyTxn(p *producer, b record.Batch) (_ abort, aborted bool) {
	if !b.Control() {
		if !p.inTxn() {
			p.txnFirst, p.txnBegan = b.BaseOffset(), b.MaxTimestamp()
			h.txns.open = append(h.txns.open, p.txnFirst)
		}
		return abort{}, false
	}
	marker, ok := b.Marker()
	if !ok {
		return abort{}, false
	}
	p.marker, p.coordinatorEpoch = b.BaseOffset(), marker.CoordinatorEpoch
	if !p.inTxn() {
		return abort{}, false
	}
	first := p.txnFirst
	p.txnFirst, p.txnBegan = record.NoOffset, record.NoTimestamp
	h.txns.end(first, p.marker)
	return abort{AbortedTxn{marker.Producer, first}, p.marker, h.txns.firstOpen(b.NextOffset())}, !marker.Commit
}

// LastStable returns the offset below which every record is committed, and belongs to no transaction or to one
// whose marker is committed too. It is not below Start, unless Committed is.
func (l *Log) LastStable() record.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastStable()
}

// lastStable is for a caller that holds mu.
func (l *Log) lastStable() record.Offset {
	committed := l.marks.committed
	stable := l.history.txns.firstOpen(committed)
	if waiting := l.history.txns.waiting(committed); len(waiting) > 0 {
		stable = min(stable, waiting[0].first)
	}
	return min(max(stable, l.marks.start), committed)
}

// OpenTransactions counts the transactions that have no marker yet.
func (l *Log) OpenTransactions() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.history.txns.open)
}
