package storage

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

const (
	// MaxProducers bounds the idempotent producers that one partition remembers. When one more arrives, the
	// tenth that wrote longest ago are forgotten. That depends on the batches alone, so replicas agree on it.
	MaxProducers = 10_000
	// RememberedBatches is how many of a producer's latest batches are recognised if they are sent again.
	RememberedBatches = 5
)

// Duplicate tells where a batch went when it was first written.
type Duplicate struct {
	Base, Next record.Offset
	Timestamp  record.Timestamp // the latest in the batch
}

// ProducerState describes the last batch that a partition has from one producer.
type ProducerState struct {
	ID            record.ProducerID
	Epoch         record.ProducerEpoch
	LastSequence  record.Sequence
	LastOffset    record.Offset
	LastTimestamp record.Timestamp
}

type producers map[record.ProducerID]*producer

type producer struct {
	epoch   record.ProducerEpoch
	count   int                          // at least 1
	batches [RememberedBatches]sequenced // the newest first
}

type sequenced struct {
	first, last record.Sequence
	Duplicate
}

func isSequenced(b record.Batch) bool { return b.ProducerID() >= 0 && b.BaseSequence() >= 0 }

func (ps producers) check(b record.Batch) (Duplicate, bool, error) {
	p := ps[b.ProducerID()]
	if p == nil || !isSequenced(b) {
		return Duplicate{}, false, nil
	}
	var want record.Sequence // a new epoch starts at 0
	switch epoch := b.ProducerEpoch(); {
	case epoch < p.epoch:
		return Duplicate{}, false, errcode.New(errcode.InvalidProducerEpoch,
			"producer %d sent epoch %d, but has already written in epoch %d; nothing was written", b.ProducerID(), epoch, p.epoch)
	case epoch == p.epoch:
		for _, old := range p.batches[:p.count] {
			if old.first == b.BaseSequence() && old.last == b.LastSequence() {
				return old.Duplicate, true, nil
			}
		}
		want = p.batches[0].last.Add(1)
	}
	if b.BaseSequence() != want {
		return Duplicate{}, false, errcode.New(errcode.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d in epoch %d, and the next is %d; nothing was written",
			b.ProducerID(), b.BaseSequence(), b.ProducerEpoch(), want)
	}
	return Duplicate{}, false, nil
}

// apply takes in a batch that is in the log. The leader has judged it, so nothing is checked.
func (ps *producers) apply(b record.Batch) {
	if !isSequenced(b) {
		return
	}
	p := (*ps)[b.ProducerID()]
	if p == nil {
		p = ps.add(b.ProducerID())
	}
	if p.epoch != b.ProducerEpoch() {
		*p = producer{epoch: b.ProducerEpoch()}
	}
	copy(p.batches[1:], p.batches[:])
	p.batches[0] = sequenced{b.BaseSequence(), b.LastSequence(), Duplicate{b.BaseOffset(), b.NextOffset(), b.MaxTimestamp()}}
	p.count = min(p.count+1, RememberedBatches)
}

func (ps *producers) add(producerID record.ProducerID) *producer {
	if *ps == nil {
		*ps = producers{}
	}
	all := *ps
	if len(all) >= MaxProducers {
		byAge := slices.SortedFunc(maps.Keys(all), func(a, b record.ProducerID) int {
			return cmp.Compare(all[a].batches[0].Base, all[b].batches[0].Base)
		})
		for _, old := range byAge[:MaxProducers/10] {
			delete(all, old)
		}
	}
	all[producerID] = &producer{}
	return all[producerID]
}

// before returns a copy without the batches that end above offset, and whether there were none. If there were,
// the copy lacks whatever those batches had pushed out.
func (ps producers) before(offset record.Offset) (_ producers, exact bool) {
	kept, exact := make(producers, len(ps)), true
	for producerID, p := range ps {
		q := &producer{epoch: p.epoch}
		for _, b := range p.batches[:p.count] {
			if b.Next <= offset {
				q.batches[q.count] = b
				q.count++
			}
		}
		if q.count > 0 {
			kept[producerID] = q
		}
		exact = exact && q.count == p.count
	}
	return kept, exact
}

func (ps producers) states() []ProducerState {
	states := make([]ProducerState, 0, len(ps))
	for _, producerID := range slices.Sorted(maps.Keys(ps)) {
		p := ps[producerID]
		last := p.batches[0]
		states = append(states, ProducerState{producerID, p.epoch, last.last, last.Next - 1, last.Timestamp})
	}
	return states
}

func (ps producers) encode(e *encoder) {
	put(e, len(ps))
	for _, producerID := range slices.Sorted(maps.Keys(ps)) {
		p := ps[producerID]
		put(e, producerID)
		put(e, p.epoch)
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
		get(d, &p.count)
		if d.check(p.count >= 1 && p.count <= RememberedBatches, "a producer has too few or too many batches"); d.err != nil {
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
