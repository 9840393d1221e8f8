package sim

import (
	"bytes"
	"fmt"
	"slices"
	"sort"

	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// ledger is the one true history of a partition: every batch that any leader's high watermark has passed.
type ledger struct {
	entries []entry
	end     record.Offset
	// appended has every batch that a leader has put in its log.
	appended map[place]*batch
	// sequences has the sequence that follows each producer's last committed batch.
	sequences map[txn.Producer]record.Sequence
	// open has each producer's committed batches that no committed marker has ended.
	open map[record.ProducerID][]*batch
	// deletedBelow is the highest start that a client or retention has asked for.
	deletedBelow record.Offset
	// A compacted partition also has its records by offset, and the offset of each key's latest.
	records []record.Record
	latest  map[string]record.Offset
}

// place names one append for all time.
type place struct {
	epoch  record.LeaderEpoch
	offset record.Offset
}

type entry struct {
	place
	batch *batch
	// committedIn is the epoch of the leader that first counted it as committed.
	committedIn record.LeaderEpoch
}

func newLedger() ledger {
	return ledger{
		appended: map[place]*batch{}, sequences: map[txn.Producer]record.Sequence{},
		open: map[record.ProducerID][]*batch{}, latest: map[string]record.Offset{},
	}
}

// holding returns the entry that holds an offset below the end.
func (l *ledger) holding(offset record.Offset) entry {
	return l.entries[sort.Search(len(l.entries), func(i int) bool { return l.entries[i].offset > offset })-1]
}

// check is called after each step of the replica's broker.
func (r *replica) check() {
	if r.leads != record.NoLeaderEpoch {
		bounds, err := r.live.Bounds(r.leads)
		r.w.must(err)
		r.checkWatermark(bounds)
	}
	if r.deleted {
		return
	}
	r.checkHoldsAll()
	if r.log == nil {
		return
	}
	if committed := r.log.Committed(); committed > r.ledger.end || !r.agreesBelow(committed) {
		r.w.failf("%s takes offsets below %d for committed that are not: %s", r, committed, r.extent())
	}
	if start := r.log.Start(); start > r.ledger.deletedBelow {
		r.w.failf("%s has dropped the records below %d, and nobody asked for that", r, start)
	}
	_, damaged := r.log.Damage()
	if r.damaged && !damaged {
		r.w.counts[repairs]++
	}
	r.damaged = damaged
}

// agreesBelow reports whether the replica's log is the ledger up to end. Logs that agree on the epoch of one
// offset agree on all before it; readers and the comparison of the healed replicas check that on the bytes.
func (r *replica) agreesBelow(end record.Offset) bool {
	return end == 0 || r.log != nil && r.log.End() >= end && r.log.EpochAt(end-1) == r.ledger.holding(end-1).epoch
}

func (r *replica) checkWatermark(bounds replication.Bounds) {
	l, watermark := &r.ledger, bounds.HighWatermark
	if watermark < l.end {
		// A deposed leader may be behind, and so may a new one that says so.
		if passed := l.holding(watermark); passed.committedIn == r.leads || passed.committedIn < r.leads && bounds.Settled {
			r.w.failf("the high watermark of %s has gone back to %d in epoch %d, from beyond that in epoch %d",
				r, watermark, r.leads, passed.committedIn)
		}
	}
	if !r.agreesBelow(min(watermark, l.end)) {
		r.w.failf("%s has committed other records below %d than were committed before: %s", r, min(watermark, l.end), r.extent())
	}
	if watermark <= l.end {
		return
	}
	r.w.notef("%s commits up to %d", r, watermark)
	for l.end < watermark {
		r.enter(place{r.log.EpochAt(l.end), l.end})
	}
	if !r.deleted {
		r.checkElectable()
	}
}

// enter adds the next committed batch to the ledger.
func (r *replica) enter(at place) {
	w, l := r.w, &r.ledger
	b := l.appended[at]
	if b == nil {
		w.failf("%s commits offset %d of epoch %d, which no leader has written", r, at.offset, at.epoch)
	}
	producer := txn.Producer{ID: b.data.ProducerID(), Epoch: b.data.ProducerEpoch()}
	first, next := b.data.BaseSequence(), l.sequences[producer]
	switch {
	case b.committed:
		w.failf("%s commits %s a second time, at offset %d", r, b, at.offset)
	case b.refused:
		w.failf("%s commits %s at offset %d, although every try of it was refused", r, b, at.offset)
	case first == record.NoSequence:
	case first < next || first > next && b.acksAll:
		w.failf("%s commits %s at offset %d, where sequence %d is next", r, b, at.offset, next)
	}
	if b.committed = true; r.config.Compact {
		r.enterRecords(b.data)
	}
	if first != record.NoSequence {
		l.sequences[producer] = b.data.LastSequence() + 1
	}
	if r.internal() {
		r.enterDecisions(b.data)
	} else if b.data.Transactional() {
		r.enterTransactional(b)
	}
	l.entries, l.end = append(l.entries, entry{at, b, r.leads}), l.end+record.Offset(b.data.Count())
	w.counts[committedBatches]++
}

func (p *partition) checkElectable() {
	for _, r := range p.replicas {
		r.checkHoldsAll()
	}
}

// checkHoldsAll fails if the controller could elect the replica although it lacks a committed record. One
// whose broker is down is checked when it is back.
func (r *replica) checkHoldsAll() {
	node := r.broker.node
	electable := slices.Contains(r.meta.ISR, node) || slices.Contains(r.meta.Eligible, node)
	if electable && !r.lost && r.broker.up() && !r.agreesBelow(r.ledger.end) {
		last := r.ledger.holding(r.ledger.end - 1)
		r.w.failf("%s may be elected, but lacks committed records: %s, and those end at %d in epoch %d",
			r, r.extent(), r.ledger.end, last.epoch)
	}
}

// checkBatches compares batches that were read from an offset on with the ledger, and returns where they end.
func (r *replica) checkBatches(from record.Offset, data []byte) record.Offset {
	if r.config.Compact {
		return r.checkCompacted(from, data)
	}
	for len(data) > 0 {
		got, rest, err := record.Next(data)
		r.w.must(err)
		if from >= r.ledger.end {
			r.w.failf("%s serves offset %d, which is not committed", r, got.BaseOffset())
		}
		e := r.ledger.holding(from)
		want := slices.Clone(e.batch.data)
		if want.Stamp(e.offset, e.epoch); !bytes.Equal(got, want) {
			r.w.failf("%s serves %s for offset %d, where %s is committed", r, describe(got), from, describe(want))
		}
		r.w.counts[readBatches]++
		from, data = got.NextOffset(), rest
	}
	return from
}

func describe(b record.Batch) string {
	return fmt.Sprintf("the batch of offset %d, epoch %d, producer %d and sequence %d", b.BaseOffset(), b.LeaderEpoch(), b.ProducerID(), b.BaseSequence())
}
