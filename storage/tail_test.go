package storage_test

import (
	"slices"
	"testing"

	"github.com/sluicemq/sluice/record"
)

func TestARaisedOffsetInTheLastBatchIsCut(t *testing.T) {
	const inOffset = 6
	for name, end := range map[string]record.Offset{"of the log": 10, "of a sealed segment": 12} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			written := b.fill(0, end)
			b.flip(segmentName(0), 4*pairSize+inOffset, 1)
			b.kill()
			b.holds(written[:4*pairSize])
			equal(t, "the batch is kept aside", len(b.files(".cut")) > 0, true)
		})
	}
}

func TestALastBatchThatWasAppendedAfterAGapStays(t *testing.T) {
	b := newBench(t)
	written := slices.Concat(batch(0, 0, 2), batch(256, 0, 2))
	b.put(written)
	b.kill()
	b.holds(written)
}
