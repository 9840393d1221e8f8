package produce

import (
	"math"
	"testing"

	"github.com/sluicemq/sluice/record"
)

func batchOf(records int32) *batch {
	b := newBatch(nil, minRoom)
	for b.count = 0; b.count < records; b.count++ {
		b.builder.Append(0, nil, nil, nil)
	}
	b.finish()
	return b
}

func TestSequencesWrap(t *testing.T) {
	n := numbering{run: run{id: 7}, next: math.MaxInt32 - 1}
	across, after := batchOf(3), batchOf(1)
	n.assign(across)
	n.assign(after)
	if across.data.LastSequence() != 0 || after.data.BaseSequence() != 1 {
		t.Errorf("one batch ends at %d and the next begins at %d, want 0 and 1", across.data.LastSequence(), after.data.BaseSequence())
	}
}

func TestRenumberingLeavesTheBytesThatWereSentAlone(t *testing.T) {
	n, b := numbering{run: run{id: 7}, next: 5}, batchOf(1)
	n.assign(b)
	sent := b.data
	b.owner.Retain() // as gRPC does
	n.abandon(b)
	n.assign(b)
	if sent.BaseSequence() != 5 || b.data.BaseSequence() != 0 || b.data.ProducerEpoch() != 1 || b.data.Verify() != nil {
		t.Errorf("sent has sequence %d; the batch has %d in epoch %d", sent.BaseSequence(), b.data.BaseSequence(), b.data.ProducerEpoch())
	}
}

func TestLastEpochIsFollowedByANewID(t *testing.T) {
	p := &Pipeline{config: Config{Idempotent: true}, identity: identity{id: 7, asking: true}}
	part, b := &partition{pipeline: p, numbers: numbering{run: run{7, math.MaxInt16}}}, batchOf(1)
	part.numbers.assign(b)
	part.numbers.abandon(b)
	if part.identified() {
		t.Fatal("the partition took the id again whose epochs it has spent")
	}
	p.identity = identity{id: 8}
	if !part.identified() || part.numbers.run != (run{id: 8}) || part.numbers.next != record.Sequence(0) {
		t.Errorf("got %+v", part.numbers)
	}
}
