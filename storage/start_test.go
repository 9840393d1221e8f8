package storage_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

func TestPowerLossWhileDeletingKeepsTheHistoryBeforeTheFirstSegment(t *testing.T) {
	const crashesPerOperation = 10
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		b := newBench(t)
		b.fill(1, 56)
		b.SetCommitted(34)
		must(t, b.Sync())
		b.hook = func(vfs.Op) error {
			for range crashesPerOperation {
				f := b.fork(func(f *bench) { f.mem.Crash(rng) })
				must(t, f.Truncate(36))
				_, known, err := f.CheckSequence(sent(batch(36, 1, 2), 1, 0, 26))
				must(t, err)
				equal(t, "the fifth last batch is remembered", known, true)
			}
			return nil
		}
		must(t, b.AdvanceStart(34))
	})
}

func TestDeletingUnsavedSegmentsFreesThemThoughTheDiskHasJustFilled(t *testing.T) {
	for _, start := range []record.Offset{30, 34} {
		b := newBench(t)
		written := b.fill(1, 56)
		b.SetCommitted(56)
		full := false
		b.hook = func(op vfs.Op) error {
			switch {
			case op.Kind == vfs.OpRename && strings.HasSuffix(op.To, "checkpoint"):
				full = true
			case op.Kind == vfs.OpRemove:
				full = false
			case full && (op.Kind == vfs.OpCreate || op.Kind == vfs.OpWrite):
				return vfs.ErrFull
			}
			return nil
		}
		err := b.AdvanceStart(start)
		if left := b.files(".log"); !slices.Equal(left, []string{segmentName(30), segmentName(40), segmentName(50)}) {
			t.Fatalf("a start at %d left %v, with the error %v", start, left, err)
		}
		must(t, err)
		b.kill()
		equal(t, "start", b.Start(), start)
		b.holds(written[int(start)/2*pairSize:])
	}
}

func TestPowerLossDuringACheckpointKeepsTheHistoryBeforeEachSegment(t *testing.T) {
	const crashesPerOperation = 5
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		b := newBench(t)
		b.fill(1, 56)
		must(t, b.Sync())
		b.hook = func(vfs.Op) error {
			for range crashesPerOperation {
				f := b.fork(func(f *bench) { f.mem.Crash(rng) })
				f.SetCommitted(34)
				must(t, f.AdvanceStart(34))
				must(t, f.Truncate(36))
				_, known, err := f.CheckSequence(sent(batch(36, 1, 2), 1, 0, 26))
				must(t, err)
				equal(t, "the fifth last batch is remembered", known, true)
			}
			return nil
		}
		must(t, b.Checkpoint())
	})
}
