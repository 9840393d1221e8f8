package storage

import (
	"slices"

	"github.com/sluicemq/sluice/record"
)

// keyOverhead is at most what a map spends on a key, beyond the key's own bytes.
const keyOverhead = 80

// sieve decides what compaction leaves of each batch.
type sieve struct {
	// newest has the last offset of each key that is new since the last pass, up to mapped. It holds whole keys and
	// no digests, so that no two keys can be taken for one. An offset is changed through its pointer, because to
	// assign to the map would copy the key once more for each record.
	newest map[string]*record.Offset
	room   int
	mapped record.Offset

	purged    record.Offset // tombstones and markers below it go
	lingering record.Offset // the first of them above it

	// closing is the history where the pass ends. A copy of the compacted log must arrive at the same.
	closing history
	// opening is the producers where the new segment begins. Whoever replays from there needs the marker of each
	// transaction that is open in it.
	opening producers
	// aborted has the first offsets of the aborted transactions that reach into the batches at hand.
	aborted map[record.ProducerID][]record.Offset

	scratch []byte
}

// expect takes the aborted transactions that reach into the next batches.
func (s *sieve) expect(aborted []AbortedTxn) {
	s.aborted = map[record.ProducerID][]record.Offset{}
	for _, a := range aborted {
		s.aborted[a.Producer] = append(s.aborted[a.Producer], a.First)
	}
}

// isAborted must see every batch, in order.
func (s *sieve) isAborted(b record.Batch) bool {
	firsts := s.aborted[b.ProducerID()]
	within := b.Transactional() && len(firsts) > 0 && firsts[0] <= b.BaseOffset()
	if within && b.Control() {
		s.aborted[b.ProducerID()] = firsts[1:]
	}
	return within
}

// note takes in the keys of a batch from an offset on, and reports whether they all fitted. The first always does.
func (s *sieve) note(b record.Batch, from record.Offset) (fitted bool, err error) {
	if s.isAborted(b) || b.Control() {
		return true, nil
	}
	for r, err := range b.Records() {
		if err != nil {
			return false, err
		}
		if r.Key == nil || r.Offset < from {
			continue
		}
		newest := s.newest[string(r.Key)]
		if newest == nil {
			if s.room -= keyOverhead + len(r.Key); s.room < 0 && len(s.newest) > 0 {
				s.mapped, s.lingering = r.Offset, r.Offset
				return false, nil
			}
			newest = new(record.Offset)
			s.newest[string(r.Key)] = newest
		}
		*newest = r.Offset
	}
	return true, nil
}

// sift returns what is left of a batch, which is valid until the next call, and whether the log needs it.
//
// Every transaction here has ended for good. So the records of an aborted one go, those of a committed one become
// plain records, and no record depends on a marker afterwards.
func (s *sieve) sift(b record.Batch) (left record.Batch, needed bool, err error) {
	aborted := s.isAborted(b)
	switch {
	case b.Control() && s.needsMarker(b):
		return b, true, nil
	case b.Control() || aborted:
		left = b.Emptied(s.scratch)
	default:
		if left, err = b.Filter(s.scratch, s.keeps); err != nil {
			return nil, false, err
		}
	}
	s.scratch = left
	p := s.closing.producers[left.ProducerID()]
	switch {
	case p == nil && left.ProducerID() != record.NoProducerID:
		// Or a copy would take the last batch that is left for the producer's last.
		left.SetProducer(record.NoProducerID, record.NoProducerEpoch, record.NoSequence, false)
	case left.Transactional():
		left.SetProducer(left.ProducerID(), left.ProducerEpoch(), left.BaseSequence(), false)
	}
	beginsEpoch := s.closing.epochs.at(left.BaseOffset()-1) != left.LeaderEpoch()
	return left, left.Count() > 0 || beginsEpoch || p != nil && p.restsOn(left), nil
}

// keeps spares a record with no key, which the topic took before it was compacted.
func (s *sieve) keeps(offset record.Offset, key []byte, tombstone bool) bool {
	if newest := s.newest[string(key)]; key != nil && newest != nil && *newest > offset {
		return false
	}
	return !tombstone || s.lingers(offset)
}

func (s *sieve) lingers(offset record.Offset) bool {
	if offset < s.purged {
		return false
	}
	s.lingering = min(s.lingering, offset)
	return true
}

func (s *sieve) needsMarker(b record.Batch) bool {
	before, after := s.opening[b.ProducerID()], s.closing.producers[b.ProducerID()]
	delete(s.opening, b.ProducerID())
	return s.lingers(b.BaseOffset()) || before != nil && before.inTxn() || after != nil && after.marker == b.BaseOffset()
}

// restsOn reports whether the producer's state comes from a batch.
func (p *producer) restsOn(b record.Batch) bool {
	return p.last == b.LastOffset() ||
		slices.ContainsFunc(p.batches[:p.count], func(old sequenced) bool { return old.Base == b.BaseOffset() })
}
