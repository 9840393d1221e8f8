package storage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

const (
	// MaxProducers bounds the idempotent producers that one partition remembers. When one more arrives, the
	// tenth that wrote longest ago are forgotten, but none with an open transaction.
	MaxProducers = 10_000
	// RememberedBatches is how many of a producer's latest batches are recognised if they are sent again.
	RememberedBatches = 5
)

// Duplicate tells where a batch went when it was first written.
type Duplicate struct {
	Base, Next record.Offset
	Timestamp  record.Timestamp // the latest in the batch
}

// ProducerState is what a partition remembers of one producer.
type ProducerState struct {
	ID    record.ProducerID
	Epoch record.ProducerEpoch
	// LastSequence is [record.NoSequence] if the producer has sent no sequence in this epoch.
	LastSequence record.Sequence
	// LastOffset and LastTimestamp are those of its last batch or marker.
	LastOffset    record.Offset
	LastTimestamp record.Timestamp
	// CoordinatorEpoch is that of its last marker, or [record.NoLeaderEpoch].
	CoordinatorEpoch record.LeaderEpoch
	// TxnFirst is the first offset of its open transaction, or [record.NoOffset]. TxnBegan is that batch's timestamp.
	TxnFirst record.Offset
	TxnBegan record.Timestamp
}

type producers map[record.ProducerID]*producer

type producer struct {
	epoch   record.ProducerEpoch
	count   int
	batches [RememberedBatches]sequenced // the newest first

	last     record.Offset // of its last batch or marker
	lastTime record.Timestamp
	// idleSince is by the broker's clock, since a record's own time may be anything. See [Log.ExpireProducers].
	idleSince record.Timestamp

	marker           record.Offset // its last
	coordinatorEpoch record.LeaderEpoch
	txnFirst         record.Offset
	txnBegan         record.Timestamp
}

type sequenced struct {
	first, last record.Sequence
	Duplicate
}

func (p *producer) inTxn() bool { return p.txnFirst != record.NoOffset }

func (ps producers) check(b record.Batch) (Duplicate, bool, error) {
	p := ps[b.ProducerID()]
	switch {
	case p == nil:
		return Duplicate{}, false, nil
	case b.ProducerEpoch() < p.epoch:
		return Duplicate{}, false, errcode.New(errcode.InvalidProducerEpoch,
			"producer %d sent epoch %d, but is already in epoch %d; nothing was written", b.ProducerID(), b.ProducerEpoch(), p.epoch)
	case b.BaseSequence() == record.NoSequence:
		return Duplicate{}, false, nil
	}
	var want record.Sequence // a new epoch starts at 0, also one that a marker began
	if b.ProducerEpoch() == p.epoch && p.count > 0 {
		for _, old := range p.batches[:p.count] {
			if old.first == b.BaseSequence() && old.last == b.LastSequence() {
				return old.Duplicate, true, nil
			}
		}
		want = p.batches[0].last.Add(1)
	}
	switch {
	case b.BaseSequence() != want:
		return Duplicate{}, false, errcode.New(errcode.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d in epoch %d, and the next is %d; nothing was written",
			b.ProducerID(), b.BaseSequence(), b.ProducerEpoch(), want)
	case p.inTxn() && !b.Transactional():
		return Duplicate{}, false, errcode.New(errcode.InvalidTxnState,
			"producer %d sent a batch outside the transaction that it has open; nothing was written", b.ProducerID())
	}
	return Duplicate{}, false, nil
}

// apply takes in a batch that is in the log and names a producer. The leader has judged it, so nothing is checked.
func (ps *producers) apply(b record.Batch) *producer {
	p := (*ps)[b.ProducerID()]
	if p == nil {
		p = ps.add(b.ProducerID())
	}
	if p.epoch != b.ProducerEpoch() {
		p.epoch, p.count = b.ProducerEpoch(), 0
	}
	p.last, p.lastTime, p.idleSince = b.LastOffset(), b.MaxTimestamp(), record.NoTimestamp
	if b.BaseSequence() >= 0 {
		copy(p.batches[1:], p.batches[:])
		p.batches[0] = sequenced{b.BaseSequence(), b.LastSequence(), Duplicate{b.BaseOffset(), b.NextOffset(), b.MaxTimestamp()}}
		p.count = min(p.count+1, RememberedBatches)
	}
	return p
}

func (ps *producers) add(producerID record.ProducerID) *producer {
	if *ps == nil {
		*ps = producers{}
	}
	all := *ps
	if len(all) >= MaxProducers {
		byAge := slices.SortedFunc(maps.Keys(all), func(a, b record.ProducerID) int { return cmp.Compare(all[a].last, all[b].last) })
		byAge = slices.DeleteFunc(byAge, func(old record.ProducerID) bool { return all[old].inTxn() })
		for _, old := range byAge[:min(len(byAge), MaxProducers/10)] {
			delete(all, old)
		}
	}
	all[producerID] = &producer{
		marker: record.NoOffset, coordinatorEpoch: record.NoLeaderEpoch, txnFirst: record.NoOffset, txnBegan: record.NoTimestamp,
	}
	return all[producerID]
}

// before returns a copy without the batches that end above offset, and whether there were none. If there were,
// the copy lacks whatever those batches had pushed out or ended.
func (ps producers) before(offset record.Offset) (_ producers, exact bool) {
	kept, exact := make(producers, len(ps)), true
	for producerID, p := range ps {
		q := *p
		if p.last >= offset {
			exact = false
			if !q.cutBack(offset) {
				continue
			}
		}
		kept[producerID] = &q
	}
	return kept, exact
}

// cutBack forgets what the producer did from offset on, and reports whether anything is left.
func (p *producer) cutBack(offset record.Offset) bool {
	p.count = len(slices.DeleteFunc(p.batches[:p.count], func(b sequenced) bool { return b.Next > offset }))
	if p.marker >= offset {
		p.marker, p.coordinatorEpoch = record.NoOffset, record.NoLeaderEpoch
	}
	if p.txnFirst >= offset {
		p.txnFirst, p.txnBegan = record.NoOffset, record.NoTimestamp
	}
	if p.last = max(p.marker, p.txnFirst); p.count > 0 && p.batches[0].Next > p.last {
		p.last, p.lastTime = p.batches[0].Next-1, p.batches[0].Timestamp
	}
	return p.last != record.NoOffset
}

func (p *producer) state(producerID record.ProducerID) ProducerState {
	s := ProducerState{producerID, p.epoch, record.NoSequence, p.last, p.lastTime, p.coordinatorEpoch, p.txnFirst, p.txnBegan}
	if p.count > 0 {
		s.LastSequence = p.batches[0].last
	}
	return s
}

// CheckSequence says whether a leader may append a batch. One that repeats any of its producer's last
// [RememberedBatches] is a duplicate. A producer that the log does not know may begin at any sequence. Of a batch
// with no sequence, only the producer's epoch is checked.
func (l *Log) CheckSequence(b record.Batch) (dup Duplicate, isDup bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.producers.check(b)
}

// Producer returns what the log remembers of one producer, if anything.
func (l *Log) Producer(producerID record.ProducerID) (ProducerState, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.history.producers[producerID]; p != nil {
		return p.state(producerID), true
	}
	return ProducerState{}, false
}

// Producers returns the producers that the log remembers, by id.
func (l *Log) Producers() []ProducerState {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := l.history.producers
	states := make([]ProducerState, 0, len(all))
	for _, producerID := range slices.Sorted(maps.Keys(all)) {
		states = append(states, all[producerID].state(producerID))
	}
	return states
}

// ExpireProducers forgets the producers that have been idle for a time. That time counts from the first call that
// finds all of a producer's batches committed and no transaction open. Replicas need not agree on the moment: only
// a leader checks sequences, and each remembers a batch for at least that long after it has appended it.
func (l *Log) ExpireProducers(now time.Time, after time.Duration) {
	at := record.TimestampOf(now)
	l.mu.Lock()
	defer l.mu.Unlock()
	for producerID, p := range l.history.producers {
		switch {
		case p.inTxn() || p.last >= l.marks.committed:
		case p.idleSince == record.NoTimestamp:
			p.idleSince, l.due = at, true
		case int64(at-p.idleSince) >= after.Milliseconds():
			delete(l.history.producers, producerID)
			l.history.expired, l.due = max(l.history.expired, p.last+1), true
		}
	}
}

func (ps producers) encode(e *encoder) {
	put(e, len(ps))
	for _, producerID := range slices.Sorted(maps.Keys(ps)) {
		p := ps[producerID]
		put(e, producerID)
		put(e, p.epoch)
		put(e, p.last)
		put(e, p.lastTime)
		put(e, p.idleSince)
		put(e, p.marker)
		put(e, p.coordinatorEpoch)
		put(e, p.txnFirst)
		put(e, p.txnBegan)
		put(e, p.count)
		for _, b := range p.batches[:p.count] {
			put(e, b.first)
			put(e, b.last)
			put(e, b.Base)
			put(e, b.Next)
			put(e, b.Timestamp)
		}
	}
}

func decodeProducers(d *decoder) producers {
	ps := producers{}
	for range d.count() {
		var producerID record.ProducerID
		p := &producer{}
		get(d, &producerID)
		get(d, &p.epoch)
		get(d, &p.last)
		get(d, &p.lastTime)
		get(d, &p.idleSince)
		get(d, &p.marker)
		get(d, &p.coordinatorEpoch)
		get(d, &p.txnFirst)
		get(d, &p.txnBegan)
		get(d, &p.count)
		if d.check(p.count >= 0 && p.count <= RememberedBatches, "a producer has too many batches"); d.err != nil {
			return nil
		}
		for i := range p.count {
			b := &p.batches[i]
			get(d, &b.first)
			get(d, &b.last)
			get(d, &b.Base)
			get(d, &b.Next)
			get(d, &b.Timestamp)
		}
		ps[producerID] = p
	}
	return ps
}
