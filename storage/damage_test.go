package storage_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// inValue is a place in a batch that the checksum covers.
const inValue = 70

func TestNoFlippedByteOfASegmentIsServedOrCut(t *testing.T) {
	b := newBench(t)
	written := slices.Concat(b.fill(1, 14), b.fill(4, 16))
	afterGap := batch(21, 4, 2)
	b.put(afterGap)
	written = slices.Concat(written, afterGap, b.fill(4, 31))
	b.close()
	starts := []record.Offset{0, 2, 4, 6, 8, 10, 12, 14, 16, 23, 25, 27, 29}

	rng, passed := rand.New(rand.NewPCG(1, 0)), 0
	for _, name := range b.files(".log") {
		size := len(b.file(name))
		for at := range size {
			bad := (passed + at) / pairSize
			f := b.fork(func(f *bench) { f.flip(name, at, 1<<rng.IntN(8)) })
			equal(t, "end", f.End(), 31)
			got, err := readFrom(f.Log, 0)
			wantCode(t, "read", err, errcode.DamagedLog)
			equal(t, fmt.Sprint("the good batches are served, before byte ", at, " of ", name), bytes.Equal(got, written[:bad*pairSize]), true)
			f.damagedFrom(starts[bad])

			must(t, f.Repair())
			f.holds(written[:bad*pairSize])
			must(t, f.Append(noon, written[bad*pairSize:]))
			f.holds(written)
		}
		passed += size
	}
}

func TestEveryOtherFileIsRebuiltWhenWrong(t *testing.T) {
	b := newBench(t)
	written := slices.Concat(b.fill(1, 14), b.fill(2, 26), b.fill(5, 44))
	b.SetCommitted(44)
	must(t, b.AdvanceStart(12))
	producers := b.Producers()
	b.close()

	for _, name := range b.files("") {
		if strings.HasSuffix(name, ".log") {
			continue
		}
		original := b.file(name)
		spoilers := []func(*bench){
			func(f *bench) { f.delete(name) },
			func(f *bench) { f.edit(name, func([]byte) []byte { return nil }) },
			func(f *bench) {
				f.edit(name, func([]byte) []byte { return f.file("00000000000000000040.snapshot")[1:] })
			},
		}
		for at := range original {
			spoilers = append(spoilers, func(f *bench) { f.flip(name, at, 0x10) })
		}
		for i, spoil := range spoilers {
			t.Logf("%s, spoiler %d", name, i)
			f := b.fork(spoil)
			f.holds(written[6*pairSize:])
			equal(t, "clean epoch", f.store.CleanEpoch(), 7)
			equal(t, "producers", slices.Equal(f.Producers(), producers), true)
			equal(t, "epoch at 20", f.EpochAt(20), 2)
			equal(t, "scrub failures", f.scrub(), 0)
			f.close()
			report, err := storage.Verify(f.mem, dataDir)
			must(t, err)
			equal(t, "problems", fmt.Sprint(report.Problems), "[]")

			f.open()
			must(t, f.Truncate(32))
			equal(t, "last sequence", f.Producers()[0].LastSequence, 31)
		}
	}
}

func TestAnotherSegmentsIndexIsNotUsed(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 30)
	b.close()
	b.edit("00000000000000000000.index", func([]byte) []byte { return b.file("00000000000000000010.index") })
	b.open()
	b.holds(written)
}

func TestDamageLeavesTheRestUsableAndLasts(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 26)
	must(t, b.Checkpoint())
	b.flip(segmentName(10), inValue, 1)
	spoiled := b.file(segmentName(10))
	equal(t, "scrub failures", b.scrub(), 1)

	written = append(written, b.fill(1, 30)...)
	b.kill()
	b.damagedFrom(10)
	got, err := readFrom(b.Log, 12)
	must(t, err)
	equal(t, "the batches after it", bytes.Equal(got, written[6*pairSize:]), true)

	must(t, b.Repair())
	b.restart()
	b.holds(written[:5*pairSize])
	equal(t, "last sequence", b.Producers()[0].LastSequence, 9)
	equal(t, "kept", fmt.Sprint(b.files(".damaged")), fmt.Sprint([]string{segmentName(10) + ".1.damaged", segmentName(20) + ".1.damaged"}))
	equal(t, "kept whole", bytes.Equal(b.file(segmentName(10)+".1.damaged"), spoiled), true)
	must(t, b.DropDamaged())
	equal(t, "kept after DropDamaged", len(b.files(".damaged")), 0)
}

func TestRepairGoesBackToEarlierDamageThatItFinds(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 20)
	must(t, b.Checkpoint())
	b.flip(segmentName(10), inValue, 1)
	b.flip(segmentName(10), 4*pairSize+inValue, 1)
	_, _, err := b.Read(18, 20, noLimit, true)
	wantCode(t, "read", err, errcode.DamagedLog)
	b.damagedFrom(18)
	must(t, b.Repair())
	b.holds(written[:5*pairSize])
}

func TestPowerLossDuringRepairKeepsTheDamagedFiles(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		b := newBench(t)
		written := b.fill(1, 26)
		must(t, b.Checkpoint())
		b.flip(segmentName(10), 2*pairSize+inValue, 1)
		b.scrub()
		spoiled := b.file(segmentName(10))
		b.hook = func(op vfs.Op) error {
			if op.Kind.Changes() {
				f := b.fork(func(f *bench) { f.mem.Crash(rng) })
				must(t, f.Repair())
				f.holds(written[:7*pairSize])
				equal(t, "kept whole", bytes.Equal(f.file(segmentName(10)+".1.damaged"), spoiled), true)
				equal(t, "the later one", len(f.file(segmentName(20)+".1.damaged")), 3*pairSize)
			}
			return nil
		}
		must(t, b.Repair())
	})
}

func TestAShortOrMissingSegmentIsDamage(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 26)
	b.close()
	shorten := func(data []byte) []byte { return data[:2*pairSize] }
	for name, c := range map[string]struct {
		spoil func(*bench)
		from  record.Offset
	}{
		"first missing":  {func(f *bench) { f.delete(segmentName(0)) }, 0},
		"middle missing": {func(f *bench) { f.delete(segmentName(10)) }, 10},
		"last missing":   {func(f *bench) { f.delete(segmentName(20)) }, 20},
		"middle short":   {func(f *bench) { f.edit(segmentName(10), shorten) }, 14},
		"last short":     {func(f *bench) { f.edit(segmentName(20), shorten) }, 24},
	} {
		t.Log(name)
		f := b.fork(c.spoil)
		f.damagedFrom(c.from)
		equal(t, "end", f.End(), 26)
		equal(t, "clean epoch", f.store.CleanEpoch(), id.NoBrokerEpoch)

		more := f.fill(1, 28)
		f.restart()
		got, err := readFrom(f.Log, 26)
		must(t, err)
		equal(t, "appended after the damage", bytes.Equal(got, more), true)
		must(t, f.Repair())
		f.restart()
		f.holds(written[:int(c.from)/2*pairSize])
	}
}

func TestATornTailIsCutAndLogged(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 8)
	var logged bytes.Buffer
	b.options.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	b.edit(segmentName(0), func(data []byte) []byte { return data[:len(data)-1] })
	b.kill()
	b.holds(written[:3*pairSize])
	equal(t, "file size", len(b.file(segmentName(0))), 3*pairSize)
	equal(t, "kept aside", len(b.files(".cut")), 0)
	equal(t, "logged", strings.Contains(logged.String(), "torn tail"), true)
}

func TestIntactBatchesInACutTailAreKept(t *testing.T) {
	for what, at := range map[string]int{"value": inValue, "offset": 6, "epoch": 14, "length": 9} {
		t.Log(what)
		b := newBench(t)
		written := b.fill(1, 14)
		b.flip(segmentName(0), 2*pairSize+at, 1)
		spoiled := b.file(segmentName(0))
		b.kill()
		b.holds(written[:2*pairSize])
		equal(t, "the rest of the file", bytes.Equal(b.file(segmentName(0)+".1.cut"), spoiled[2*pairSize:]), true)
		equal(t, "the later segment", bytes.Equal(b.file(segmentName(10)+".1.cut"), written[5*pairSize:]), true)
	}
}

func TestASegmentThatLostWholeBatchesIsAHole(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 10)
	b.put(batch(50, 1, 2))
	b.fork(func(*bench) {}).holds(slices.Concat(written, batch(50, 1, 2)))
	b.fork(func(f *bench) {
		f.edit(segmentName(0), func(data []byte) []byte { return data[:4*pairSize] })
	}).holds(written[:4*pairSize])
	equal(t, "end without the first segment", b.fork(func(f *bench) { f.delete(segmentName(0)) }).End(), 0)
}

func TestAFailedSyncIsFinal(t *testing.T) {
	for _, restart := range []bool{false, true} {
		b := newBench(t)
		written := b.fill(1, 4)
		must(t, b.Sync())
		b.fill(1, 14)
		old, err := b.mem.Open(logFolder+"/"+segmentName(0), vfs.ReadOnly)
		must(t, err)

		b.hook = failing(vfs.OpSync, ".log", vfs.ErrIO)
		wantCode(t, "sync", b.Sync(), errcode.DamagedLog)
		b.hook = nil
		if restart {
			wantCode(t, "close", b.store.Close(7), errcode.DamagedLog)
			b.hook = failing(vfs.OpSync, "", vfs.ErrIO)
			b.open()
			b.hook = nil
			equal(t, "clean epoch", b.store.CleanEpoch(), id.NoBrokerEpoch)
		}
		wantCode(t, "a second sync", b.Sync(), errcode.DamagedLog)
		wantCode(t, "checkpoint", b.Checkpoint(), errcode.DamagedLog)
		wantCode(t, "append", b.Append(noon, batch(14, 1, 1)), errcode.DamagedLog)
		equal(t, "synced", b.Synced(), 4)
		b.damagedFrom(4)

		b.hook = func(op vfs.Op) error {
			equal(t, "the old file is synced again", op.Kind == vfs.OpSync && strings.HasSuffix(op.Path, ".log"), false)
			return nil
		}
		must(t, b.Repair())
		b.hook = nil
		written = append(written, b.fill(2, 6)...)
		b.restart()
		b.holds(written)
		header := make(record.Batch, record.HeaderSize)
		_, err = old.ReadAt(header, int64(2*pairSize))
		must(t, err)
		equal(t, "the epoch of that batch in the old file", header.LeaderEpoch(), 1)
	}
}

func TestARestartAfterAFailedSyncGoesOnInNewFiles(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 14)
	b.hook = failing(vfs.OpSync, ".log", vfs.ErrIO)
	wantCode(t, "sync", b.Sync(), errcode.DamagedLog)
	b.hook = nil
	old, err := b.mem.Open(logFolder+"/"+segmentName(0), vfs.ReadWrite)
	must(t, err)

	b.open()
	// The writes that the disk lost drop out of the system's cache.
	must(t, old.Truncate(0))
	written = append(written, b.fill(1, 16)...)
	b.holds(written)
	b.restart()
	b.holds(written)
}

func TestAFailedAppendLeavesNothing(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		b := newBench(t)
		written := b.fill(1, 4)
		must(t, b.Sync())
		cause, code := vfs.ErrFull, errcode.DiskFull
		if rng.IntN(2) == 0 {
			cause, code = vfs.ErrIO, errcode.StorageError
		}
		b.hook = failing(vfs.OpWrite, ".log", vfs.ShortWrite{Bytes: rng.IntN(2*pairSize + 1), Err: cause})
		wantCode(t, "append", b.Append(noon, slices.Concat(sent(batch(4, 2, 2), 9, 0, 0), batch(6, 2, 2))), code)
		b.holds(written)
		equal(t, "epoch", b.LastEpoch(), 1)
		equal(t, "producers", len(b.Producers()), 1)
		b.fork(func(*bench) {}).holds(written)
		b.fork(func(f *bench) { f.mem.Crash(rng) }).holds(written)

		b.hook = nil
		b.holds(append(written, b.fill(1, 8)...))
	})
}

func TestAFailedReadIsNotDamage(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 14)
	b.hook = failing(vfs.OpRead, "", vfs.ErrIO)
	_, err := readFrom(b.Log, 0)
	wantCode(t, "read", err, errcode.StorageError)
	b.mem.Kill()
	_, err = storage.Open(b.fs(), dataDir, storage.Options{})
	wantCode(t, "open", err, errcode.StorageError)
	b.hook = nil
	b.open()
	b.holds(written)
}

func TestAFullDiskStillOpensReadsAndDeletes(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		b := newBench(t)
		written := b.fill(1, 24)
		must(t, b.Checkpoint())
		written = append(written, b.fill(1, 36)...)
		b.hook = fullDisk
		b.kill()
		b.holds(written)
		wantCode(t, "probe", b.store.Probe(), errcode.DiskFull)
		wantCode(t, "checkpoint", b.Checkpoint(), errcode.DiskFull)

		b.SetCommitted(36)
		must(t, b.AdvanceStart(22))
		equal(t, "segments", len(b.files(".log")), 2)
		b.fork(func(f *bench) { f.mem.Crash(rng) }).holds(written[11*pairSize:])

		// Past the checkpoint, the batches are the only record of their producers.
		wantCode(t, "deleting past the checkpoint", b.AdvanceStart(32), errcode.DiskFull)
		b.fork(func(f *bench) { f.mem.Crash(rng) }).holds(written[12*pairSize:])
		b.hook = nil
		must(t, b.AdvanceStart(32))
		must(t, b.store.Probe())
	})
}
