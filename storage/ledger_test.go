package storage_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// keyed returns a batch of records given as key=value, or as a bare key for a tombstone.
func keyed(base record.Offset, pairs ...string) record.Batch {
	var records []record.Record
	for i, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		records = append(records, record.Record{Timestamp: record.Timestamp(1000 + int(base) + i), Key: []byte(key)})
		if hasValue {
			records[i].Value = []byte(value)
		}
	}
	b := record.Build(records...)
	b.Stamp(base, 1)
	return b
}

func inTxn(b record.Batch, producer record.ProducerID, sequence record.Sequence) record.Batch {
	b.SetProducer(producer, 0, sequence, true)
	return b
}

func marker(at record.Offset, producer record.ProducerID, commit bool) record.Batch {
	b := record.Marker{Producer: producer, Commit: commit}.Batch(record.Timestamp(1000 + at))
	b.Stamp(at, 1)
	return b
}

// entry is a record as a reader sees it.
type entry struct {
	offset     record.Offset
	key, value string
	tombstone  bool
}

func (e entry) String() string {
	if e.tombstone {
		return fmt.Sprintf("%d:%s", e.offset, e.key)
	}
	return fmt.Sprintf("%d:%s=%s", e.offset, e.key, e.value)
}

func entries(t testing.TB, b record.Batch, from record.Offset) (all []entry) {
	for r, err := range b.Records() {
		must(t, err)
		if r.Offset >= from {
			all = append(all, entry{r.Offset, string(r.Key), string(r.Value), r.Value == nil})
		}
	}
	return all
}

// stableRecords reads a log as a Kafka client does with read_committed, a few batches at a time.
func stableRecords(t testing.TB, l *storage.Log) (all []entry) {
	t.Helper()
	for from := l.Start(); from < l.LastStable(); {
		data, next, aborted, err := l.ReadStable(from, l.LastStable(), 250, true)
		must(t, err)
		if next == from {
			t.Fatalf("a read from %d made no progress", from)
		}
		for b, rest, err := record.Next(data.Data); err == nil; b, rest, err = record.Next(rest) {
			covers := func(a storage.AbortedTxn) bool { return a.Producer == b.ProducerID() && a.First <= b.LastOffset() }
			switch m, isMarker := b.Marker(); {
			case isMarker && !m.Commit:
				aborted = slices.DeleteFunc(aborted, covers)
			case !isMarker && (!b.Transactional() || !slices.ContainsFunc(aborted, covers)):
				all = append(all, entries(t, b, from)...)
			}
		}
		data.Release()
		from = next
	}
	return all
}

// table is what a reader makes of records: the last value of each key.
func table(records []entry) map[string]string {
	values := map[string]string{}
	for _, e := range records {
		if values[e.key] = e.value; e.tombstone {
			delete(values, e.key)
		}
	}
	return values
}

// ledger is every batch that a log was given and has not cut off, with nothing ever cleaned.
type ledger []record.Batch

func (g ledger) end() record.Offset {
	if len(g) == 0 {
		return 0
	}
	return g[len(g)-1].NextOffset()
}

func (g ledger) upTo(end record.Offset) ledger {
	return slices.DeleteFunc(slices.Clone(g), func(b record.Batch) bool { return b.NextOffset() > end })
}

func (g ledger) producers() map[record.ProducerID]storage.ProducerState {
	states := map[record.ProducerID]storage.ProducerState{}
	for _, b := range g {
		p, known := states[b.ProducerID()]
		if !known {
			p = storage.ProducerState{ID: b.ProducerID(), Epoch: -1, CoordinatorEpoch: -1, TxnFirst: -1, TxnBegan: -1}
		}
		if p.LastOffset = b.LastOffset(); p.Epoch != b.ProducerEpoch() || !b.Control() {
			p.Epoch, p.LastSequence = b.ProducerEpoch(), b.LastSequence()
		}
		if m, isMarker := b.Marker(); isMarker {
			p.CoordinatorEpoch, p.TxnFirst, p.TxnBegan = m.CoordinatorEpoch, -1, -1
		} else if b.Transactional() && p.TxnFirst < 0 {
			p.TxnFirst, p.TxnBegan = b.BaseOffset(), b.MaxTimestamp()
		}
		states[p.ID] = p
	}
	delete(states, record.NoProducerID)
	return states
}

// lastStable is for a log of which all below committed is committed.
func (g ledger) lastStable(committed record.Offset) record.Offset {
	for _, p := range g.upTo(committed).producers() {
		if p.TxnFirst >= 0 {
			committed = min(committed, p.TxnFirst)
		}
	}
	return committed
}

// visible returns the records between two offsets that are in no transaction, or in a committed one.
func (g ledger) visible(t testing.TB, from, below record.Offset) (all []entry) {
	for i, b := range g.upTo(below) {
		ends := slices.IndexFunc(g[i:], func(m record.Batch) bool { return m.Control() && m.ProducerID() == b.ProducerID() })
		if b.Transactional() {
			if m, _ := g[i+ends].Marker(); b.Control() || !m.Commit {
				continue
			}
		}
		all = append(all, entries(t, b, from)...)
	}
	return all
}

// Producers below txnProducers write in transactions. One more is only idempotent.
const txnProducers = 3

// random returns a batch or marker that may follow the last.
func (g ledger) random(t testing.TB, rng *rand.Rand) record.Batch {
	epoch := record.LeaderEpoch(rng.IntN(12) / 11)
	if len(g) > 0 {
		epoch += g[len(g)-1].LeaderEpoch()
	}
	producer := record.ProducerID(rng.IntN(txnProducers+3) - 2)
	p, known := g.producers()[producer]
	if !known {
		p.LastSequence = record.NoSequence
	}
	var b record.Batch
	if transactional := producer < txnProducers; producer >= 0 && transactional && rng.IntN(2) == 0 {
		bump := record.ProducerEpoch(rng.IntN(2))
		b = record.Marker{Producer: producer, Epoch: p.Epoch + bump, Commit: rng.IntN(2) == 0, CoordinatorEpoch: epoch}.Batch(1000)
	} else {
		pairs := make([]string, 1+rng.IntN(4))
		for i := range pairs {
			if pairs[i] = fmt.Sprint("key", rng.IntN(12)); rng.IntN(4) > 0 {
				pairs[i] += fmt.Sprintf("=%020d", rng.IntN(1000))
			}
		}
		var err error
		b, err = keyed(g.end(), pairs...).Recompress(nil, record.Compression(rng.IntN(2))*record.Snappy, 0)
		must(t, err)
		if producer >= 0 {
			b.SetProducer(producer, p.Epoch, p.LastSequence.Add(1), transactional)
		}
	}
	b.Stamp(g.end(), epoch)
	return b
}

// differences describes the first way in which a log, however far it is cleaned, does not say what the ledger says.
func (g ledger) differences(t testing.TB, l *storage.Log) error {
	if d, damaged := l.Damage(); damaged || l.End() != g.end() {
		return fmt.Errorf("the log ends at %d, want %d; damage: %v", l.End(), g.end(), d)
	}
	got := map[record.ProducerID]storage.ProducerState{}
	for _, p := range l.Producers() {
		p.LastTimestamp = 0 // that of the records which are left
		got[p.ID] = p
	}
	if want := g.producers(); !maps.Equal(got, want) {
		return fmt.Errorf("producers %v, want %v", got, want)
	}
	for _, b := range g {
		if got := l.EpochAt(b.BaseOffset()); got != b.LeaderEpoch() {
			return fmt.Errorf("offset %d is in epoch %d, want %d", b.BaseOffset(), got, b.LeaderEpoch())
		}
	}
	// What is known to be stable may be more than the high watermark shows, after a crash or a reset.
	stable, least, most := l.LastStable(), g.lastStable(l.Committed()), max(g.lastStable(g.end()), l.Start())
	if stable < least || stable > most {
		return fmt.Errorf("last stable offset %d with %d committed, want %d to %d", stable, l.Committed(), least, most)
	}
	if stable < l.Compacted() {
		return nil
	}
	left, written := stableRecords(t, l), g.visible(t, l.Start(), max(min(stable, g.lastStable(g.end())), 0))
	for _, e := range left {
		if !slices.Contains(written, e) {
			return fmt.Errorf("a reader sees %v, which is not among %v", e, written)
		}
	}
	if l.Committed() == l.End() && !maps.Equal(table(left), table(written)) {
		return fmt.Errorf("a reader sees %v, which does not come to the same as %v", left, written)
	}
	return nil
}
