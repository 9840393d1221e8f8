package fake

import (
	"bytes"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

const rememberedBatches = 5

type partition struct {
	leader     int32
	epoch      record.LeaderEpoch
	start, end record.Offset
	batches    []record.Batch
	producers  map[record.ProducerID][]record.Batch // the last few of each one's newest epoch
}

func (p *partition) append(b record.Batch) record.Batch {
	b = bytes.Clone(b)
	b.Stamp(p.end, p.epoch)
	p.batches, p.end = append(p.batches, b), b.NextOffset()
	return b
}

// write appends a producer's batch unless it is a repeat, and returns its offset.
func (p *partition) write(b record.Batch) (record.Offset, error) {
	if b.ProducerID() == record.NoProducerID {
		return p.append(b).BaseOffset(), nil
	}
	recent := p.producers[b.ProducerID()]
	if len(recent) > 0 {
		last, expected := recent[len(recent)-1], record.Sequence(0)
		switch {
		case b.ProducerEpoch() < last.ProducerEpoch():
			return 0, errcode.InvalidProducerEpoch
		case b.ProducerEpoch() > last.ProducerEpoch():
			recent = nil
		default:
			expected = last.LastSequence().Add(1)
		}
		for _, old := range recent {
			if old.BaseSequence() == b.BaseSequence() && old.LastSequence() == b.LastSequence() {
				return old.BaseOffset(), nil
			}
		}
		if b.BaseSequence() != expected {
			return 0, errcode.OutOfOrderSequenceNumber
		}
	}
	b = p.append(b)
	p.producers[b.ProducerID()] = append(recent[max(0, len(recent)+1-rememberedBatches):], b)
	return b.BaseOffset(), nil
}

func (p *partition) truncate(end record.Offset) {
	p.batches = slices.DeleteFunc(p.batches, func(b record.Batch) bool { return b.BaseOffset() >= end })
	p.end = end
	for producer, recent := range p.producers {
		p.producers[producer] = slices.DeleteFunc(recent, func(b record.Batch) bool { return b.BaseOffset() >= end })
	}
}

// endOfEpoch returns the offset at which the first batch of a later epoch begins.
func (p *partition) endOfEpoch(epoch record.LeaderEpoch) record.Offset {
	for _, b := range p.batches {
		if b.LeaderEpoch() > epoch {
			return b.BaseOffset()
		}
	}
	return p.end
}

// offsetAt returns the first record that is no older than ts.
func (p *partition) offsetAt(ts record.Timestamp) record.Record {
	for _, b := range p.batches {
		for r, err := range b.Records() {
			if err == nil && r.Timestamp >= ts {
				return r
			}
		}
	}
	return record.Record{Offset: record.NoOffset, Timestamp: record.NoTimestamp}
}
