package storage_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// model is what a log should be, kept in the plainest way: every batch that it ever had and has not cut off.
type model struct {
	batches    []record.Batch
	start, end record.Offset
	floor      record.Offset // where it was last reset to
	synced     record.Offset // all below this must survive a crash
}

func (m model) lastEpoch() record.LeaderEpoch {
	if len(m.batches) == 0 {
		return record.NoLeaderEpoch
	}
	return m.batches[len(m.batches)-1].LeaderEpoch()
}

// find returns the first batch that ends above offset.
func (m model) find(offset record.Offset) int {
	if i := slices.IndexFunc(m.batches, func(b record.Batch) bool { return b.NextOffset() > offset }); i >= 0 {
		return i
	}
	return len(m.batches)
}

func (m model) with(batches ...record.Batch) model {
	m.batches, m.end = slices.Concat(m.batches, batches), batches[len(batches)-1].NextOffset()
	return m
}

// upTo returns the model without its batches from end on.
func (m model) upTo(end record.Offset) model {
	m.batches, m.end, m.synced = m.batches[:m.find(end)], end, min(m.synced, end)
	return m
}

// random returns a batch that may follow the model's last.
func (m model) random(rng *rand.Rand) record.Batch {
	base, epoch, records := m.end, max(m.lastEpoch(), 0), make([]record.Record, 1+rng.IntN(4))
	if m.start > m.end {
		records = make([]record.Record, int(m.start-m.end)+len(records))
	} else if rng.IntN(8) == 0 {
		base += record.Offset(1 + rng.IntN(5))
	}
	if rng.IntN(6) == 0 {
		epoch += record.LeaderEpoch(1 + rng.IntN(3))
	}
	for i := range records {
		records[i] = record.Record{
			Timestamp: record.Timestamp(int(base) + rng.IntN(40)),
			Value:     fmt.Appendf(nil, "%0*d", rng.IntN(30), rng.Uint32()),
		}
	}
	b := record.Build(records...)
	b.Stamp(base, epoch)
	if rng.IntN(3) > 0 {
		sent(b, record.ProducerID(rng.IntN(3)), record.ProducerEpoch(epoch/8), record.Sequence(base))
	}
	return b
}

// differences compares a log with the model, and describes the first difference.
func (m model) differences(l *storage.Log, rng *rand.Rand) error {
	if d, damaged := l.Damage(); damaged {
		return fmt.Errorf("damage from %d: %w", d.From, d.Cause)
	}
	if l.Start() != m.start || l.End() != m.end || l.LastEpoch() != m.lastEpoch() || l.Committed() > l.End() || l.Synced() > l.End() {
		return fmt.Errorf("start %d, end %d, epoch %d, committed %d, synced %d; want start %d, end %d, epoch %d",
			l.Start(), l.End(), l.LastEpoch(), l.Committed(), l.Synced(), m.start, m.end, m.lastEpoch())
	}
	got, err := readFrom(l, m.start)
	if want := slices.Concat(m.batches[m.find(m.start):]...); err != nil || !bytes.Equal(got, want) {
		return fmt.Errorf("read %v, want %v: %w", bases(got), bases(want), err)
	}
	for _, check := range []func(*storage.Log, *rand.Rand) error{m.checkProducers, m.checkEpoch, m.checkRead, m.checkTimes} {
		if err := check(l, rng); err != nil {
			return err
		}
	}
	return nil
}

func (m model) checkProducers(l *storage.Log, _ *rand.Rand) error {
	recent := map[record.ProducerID][]record.Batch{}
	for _, b := range m.batches {
		old := recent[b.ProducerID()]
		if len(old) > 0 && old[0].ProducerEpoch() != b.ProducerEpoch() {
			old = nil
		}
		recent[b.ProducerID()] = append(old, b)
	}
	delete(recent, record.NoProducerID)

	var want []storage.ProducerState
	for _, producer := range slices.Sorted(maps.Keys(recent)) {
		batches := recent[producer]
		last := batches[len(batches)-1]
		want = append(want, storage.ProducerState{
			ID: producer, Epoch: last.ProducerEpoch(), LastSequence: last.LastSequence(),
			LastOffset: last.LastOffset(), LastTimestamp: last.MaxTimestamp(),
			CoordinatorEpoch: record.NoLeaderEpoch, TxnFirst: record.NoOffset, TxnBegan: record.NoTimestamp,
		})
		for i, b := range batches {
			dup, isDup, _ := l.CheckSequence(b)
			if remembered := len(batches)-i <= 5; isDup != remembered || isDup && dup.Base != b.BaseOffset() {
				return fmt.Errorf("the batch at %d is a duplicate: %v, of %d", b.BaseOffset(), isDup, dup.Base)
			}
		}
	}
	if got := l.Producers(); !slices.Equal(got, want) {
		return fmt.Errorf("producers %v, want %v", got, want)
	}
	return nil
}

func (m model) checkEpoch(l *storage.Log, rng *rand.Rand) error {
	asked := record.LeaderEpoch(rng.IntN(int(m.lastEpoch())+3) - 1)
	want, wantEnd := record.NoLeaderEpoch, m.end
	for _, b := range m.batches {
		if b.LeaderEpoch() > asked {
			wantEnd = b.BaseOffset()
			break
		}
		want = b.LeaderEpoch()
	}
	if got, end := l.EndOfEpoch(asked); got != want || end != wantEnd {
		return fmt.Errorf("epoch %d: found %d up to %d, want %d up to %d", asked, got, end, want, wantEnd)
	}
	return nil
}

func (m model) someOffset(rng *rand.Rand) record.Offset {
	return min(m.start, m.end) + record.Offset(rng.IntN(int(max(m.end-m.start, 0))+1))
}

func (m model) checkRead(l *storage.Log, rng *rand.Rand) error {
	from, below, maxBytes, atLeastOne := m.someOffset(rng), m.someOffset(rng), rng.IntN(400), rng.IntN(2) == 0
	var want []byte
	for _, b := range m.batches[m.find(from):] {
		if b.NextOffset() > below || len(want)+len(b) > maxBytes && (want != nil || !atLeastOne) {
			break
		}
		want = append(want, b...)
	}
	// A read may stop early, at the end of a segment.
	got, next, err := l.Read(from, below, maxBytes, atLeastOne)
	defer got.Release()
	wantNext := from
	if n := len(bases(got.Data)); n > 0 {
		wantNext = m.batches[m.find(from)+n-1].NextOffset()
	}
	if err != nil || !bytes.HasPrefix(want, got.Data) || (len(want) == 0) != (len(got.Data) == 0) || next != wantNext {
		return fmt.Errorf("Read(%d, %d, %d, %v) = %v, %d, want %v: %w", from, below, maxBytes, atLeastOne, bases(got.Data), next, bases(want), err)
	}
	return nil
}

func (m model) checkTimes(l *storage.Log, rng *rand.Rand) error {
	below, since := m.someOffset(rng), record.Timestamp(int(m.someOffset(rng))+rng.IntN(45))
	var first, newest storage.Found
	var hasFirst, hasNewest bool
	for _, b := range m.batches[m.find(m.start):] {
		for r, err := range b.Records() {
			if err != nil {
				return err
			}
			if r.Offset < m.start || r.Offset >= below {
				continue
			}
			found := storage.Found{Offset: r.Offset, Timestamp: r.Timestamp, LeaderEpoch: b.LeaderEpoch()}
			if !hasFirst && r.Timestamp >= since {
				first, hasFirst = found, true
			}
			if !hasNewest || r.Timestamp > newest.Timestamp {
				newest, hasNewest = found, true
			}
		}
	}
	if got, ok, err := l.OffsetForTime(since, below); err != nil || ok != hasFirst || ok && got != first {
		return fmt.Errorf("OffsetForTime(%d, %d) = %v, %v, want %v, %v: %w", since, below, got, ok, first, hasFirst, err)
	}
	if got, ok, err := l.MaxTimestamp(below); err != nil || ok != hasNewest || ok && got != newest {
		return fmt.Errorf("MaxTimestamp(%d) = %v, %v, want %v, %v: %w", below, got, ok, newest, hasNewest, err)
	}
	return nil
}
