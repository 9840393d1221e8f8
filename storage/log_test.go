package storage_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// record notes the operations that run makes.
func (b *bench) record(run func()) (ops []vfs.Op) {
	b.hook = func(op vfs.Op) error {
		ops = append(ops, op)
		return nil
	}
	run()
	b.hook = nil
	return ops
}

func kinds(ops []vfs.Op) string {
	var names []string
	for _, op := range ops {
		names = append(names, string(op.Kind))
	}
	return strings.Join(names, " ")
}

func segmentBytesRead(ops []vfs.Op) (n int) {
	for _, op := range ops {
		if op.Kind == vfs.OpRead && strings.HasSuffix(op.Path, ".log") {
			n += op.Size
		}
	}
	return n
}

func TestAppendMakesOneWriteAndNoSync(t *testing.T) {
	b := newBench(t)
	equal(t, "the first", kinds(b.record(func() { b.fill(1, 2) })), "mkdir mkdir create write")
	equal(t, "four batches", kinds(b.record(func() { b.put(batch(2, 1, 2), batch(4, 2, 2), batch(6, 2, 2), batch(8, 2, 2)) })), "write")
	equal(t, "a roll", kinds(b.record(func() { b.fill(2, 12) })), "create write")
	equal(t, "a read", kinds(b.record(func() { _, _, _ = b.Read(2, 12, 2*pairSize, true) })), "read")
}

func TestAppendRefusesBatchesOutOfOrder(t *testing.T) {
	b := newBench(t)
	written := b.fill(2, 4)
	wantCode(t, "offset goes back", b.Append(noon, slices.Concat(batch(4, 2, 2), batch(5, 2, 1))), errcode.InvalidRecord)
	wantCode(t, "epoch goes back", b.Append(noon, batch(4, 1, 1)), errcode.InvalidRecord)
	wantCode(t, "cut short", b.Append(noon, batch(4, 2, 2)[:70]), errcode.CorruptMessage)
	b.kill()
	b.holds(written)
}

func TestSegmentsRollByAge(t *testing.T) {
	b := newBench(t)
	b.config.SegmentAge = time.Hour
	b.restart()
	b.fill(1, 2)
	b.restart()
	must(t, b.Append(noon.Add(time.Hour-time.Second), batch(2, 1, 1)))
	must(t, b.Append(noon.Add(time.Hour), batch(3, 1, 1)))
	equal(t, "segments", fmt.Sprint(b.files(".log")), fmt.Sprint([]string{segmentName(0), segmentName(3)}))
}

func TestReadOutsideTheLog(t *testing.T) {
	b := newBench(t)
	b.fill(1, 26)
	b.SetCommitted(26)
	must(t, b.AdvanceStart(13))
	for from, want := range map[record.Offset]errcode.Code{
		-1: errcode.OffsetOutOfRange, 9: errcode.OffsetOutOfRange, 11: errcode.OffsetOutOfRange, 27: errcode.OffsetOutOfRange,
		12: errcode.None, 13: errcode.None, 26: errcode.None,
	} {
		data, _, err := b.Read(from, 26, noLimit, true)
		data.Release()
		wantCode(t, fmt.Sprint("from ", from), err, want)
	}
}

func TestTruncateBelowTheStart(t *testing.T) {
	for to, want := range map[record.Offset]string{11: "10 10 1", 10: "10 10 1", 9: "0 0 -1"} {
		b := newBench(t)
		b.fill(1, 16)
		b.SetCommitted(16)
		must(t, b.AdvanceStart(11))
		must(t, b.Truncate(to))
		b.kill()
		equal(t, fmt.Sprint("start, end and epoch after a cut at ", to), fmt.Sprint(b.Start(), b.End(), b.LastEpoch()), want)
	}
}

func TestRecoveryReadsOnlyTheTail(t *testing.T) {
	b := newBench(t)
	b.fill(1, 204)
	b.SetCommitted(200)
	must(t, b.Checkpoint())
	tail := b.fill(1, 216)
	b.SetCommitted(216)
	equal(t, "bytes read after a crash", segmentBytesRead(b.record(b.kill)), len(tail))
	equal(t, "end", b.End(), 216)
	equal(t, "synced", b.Synced(), 204)
	equal(t, "committed", b.Committed(), 200)
	b.close()
	equal(t, "bytes read after a clean shutdown", segmentBytesRead(b.record(b.open)), 0)
}

func TestRecoveryReadsLargeBatchesOnce(t *testing.T) {
	const batches, size = 20, 600 << 10
	b := newBench(t)
	b.SetConfig(storage.Config{})
	large := record.Build(record.Record{Value: make([]byte, size)})
	for range batches {
		large.Stamp(b.End(), 1)
		b.put(large)
	}
	if read := segmentBytesRead(b.record(b.kill)); read > (batches+4)*size || b.End() != batches {
		t.Fatalf("read %d bytes to recover %d batches of %d", read, b.End(), size)
	}
}

func TestDeletingWritesOutOnlyTheSegmentThatTheStartCuts(t *testing.T) {
	for start, kept := range map[record.Offset][]string{30: nil, 34: {segmentName(30)}} {
		eachSeed(t, func(t *testing.T, rng *rand.Rand) {
			b := newBench(t)
			written := b.fill(1, 4)
			must(t, b.Checkpoint())
			written = append(written, b.fill(1, 56)...)
			b.SetCommitted(56)
			var synced []string
			for _, op := range b.record(func() { must(t, b.AdvanceStart(start)) }) {
				if op.Kind == vfs.OpSync && strings.HasSuffix(op.Path, ".log") {
					synced = append(synced, filepath.Base(op.Path))
				}
			}
			equal(t, "segments synced", fmt.Sprint(synced), fmt.Sprint(kept))
			equal(t, "bytes to recover", b.UnsavedBytes(), int64((13-5*len(kept))*pairSize))
			b.fork(func(f *bench) { f.mem.Kill() }).holds(written[int(start)/2*pairSize:])

			f := b.fork(func(f *bench) { f.mem.Crash(rng) })
			equal(t, "start", f.Start(), start)
			equal(t, "epoch", f.LastEpoch(), 1)
			f.holds(written[int(start)/2*pairSize : int(f.End())/2*pairSize])
			_, _, err := f.CheckSequence(sent(batch(f.End(), 1, 2), 1, 0, record.Sequence(f.End()+2)))
			wantCode(t, "a gap in the producer's sequence", err, errcode.OutOfOrderSequenceNumber)
		})
	}
}

func TestResetRefusesABadOrigin(t *testing.T) {
	b := newBench(t)
	written := b.fill(1, 4)
	origin, err := b.Origin()
	must(t, err)
	for n := range origin {
		wantCode(t, "reset", b.Reset(origin[:n]), errcode.InvalidRequest)
	}
	b.holds(written)
}

func TestOriginOutlivesADamagedCheckpoint(t *testing.T) {
	leader := newBench(t)
	leader.put(sent(batch(0, 3, 2), 7, 0, 0))
	leader.SetCommitted(2)
	must(t, leader.AdvanceStart(2))
	origin, err := leader.Origin()
	must(t, err)

	b := newBench(t)
	must(t, b.Reset(origin))
	b.put(batch(2, 4, 1))
	b.flip("checkpoint", 10, 1)
	b.kill()
	equal(t, "end", b.End(), 3)
	equal(t, "epoch before the start", b.EpochAt(1), 3)
	equal(t, "producers", len(b.Producers()), 1)
}

func TestNothingWaitsForASlowDisk(t *testing.T) {
	for kind, slow := range map[vfs.OpKind]func(*bench) error{
		vfs.OpSync: func(b *bench) error { return b.Checkpoint() },
		vfs.OpRead: func(b *bench) error { _, _, err := b.Read(0, 2, noLimit, true); return err },
	} {
		b := newBench(t)
		written := b.fill(1, 4)
		stalled, resume, done := make(chan struct{}), make(chan struct{}), make(chan error)
		stall := sync.OnceFunc(func() { close(stalled); <-resume })
		b.hook = func(op vfs.Op) error {
			if op.Kind == kind {
				stall()
			}
			return nil
		}
		go func() { done <- slow(b) }()
		<-stalled
		written = append(written, b.fill(1, 24)...)
		b.SetCommitted(24)
		b.CloseFiles()
		close(resume)
		must(t, <-done)
		if kind == vfs.OpSync {
			equal(t, "synced covers only what came before the sync", b.Synced(), 4)
		}
		b.restart()
		b.holds(written)
	}
}

// TestAReadThatOverlapsAChange makes the change just before the read reaches the file.
func TestAReadThatOverlapsAChange(t *testing.T) {
	origin, err := newBench(t).Origin()
	must(t, err)
	for what, c := range map[string]struct {
		change func(*bench) error
		want   errcode.Code
	}{
		"truncate":  {func(b *bench) error { return b.Truncate(4) }, errcode.OffsetOutOfRange},
		"overwrite": {func(b *bench) error { defer b.fill(2, 20); return b.Truncate(12) }, errcode.None},
		"reset":     {func(b *bench) error { return b.Reset(origin) }, errcode.OffsetOutOfRange},
		"delete":    {func(b *bench) error { return b.AdvanceStart(22) }, errcode.OffsetOutOfRange},
		"remove":    {func(b *bench) error { return b.store.Remove(orders) }, errcode.NotLeaderOrFollower},
	} {
		b := newBench(t)
		b.fill(1, 26)
		b.SetCommitted(26)
		b.CloseFiles()
		b.hook = func(vfs.Op) error {
			b.hook = nil
			return c.change(b)
		}
		data, _, err := b.Read(12, 14, noLimit, true)
		wantCode(t, what, err, c.want)
		equal(t, what+" gives the new batch", err != nil || bytes.Equal(data.Data, sent(batch(12, 2, 2), 1, 0, 12)), true)
		_, damaged := b.Damage()
		equal(t, what+" gives damage", damaged, false)
	}
}

func TestReadersBesideAWriter(t *testing.T) {
	b := newBench(t)
	b.options = storage.Options{MaxOpenFiles: 2, MaxIndexBytes: 1}
	b.restart()
	var stop atomic.Bool
	var others sync.WaitGroup
	for _, call := range []func() error{
		func() error { return readAndCheck(b.Log, b.Start()) },
		func() error { return readAndCheck(b.Log, max(b.End()-6, 0)) },
		func() error { _, err := b.Scrub(0, noLimit); return err },
		func() error { _, _, err := b.MaxTimestamp(b.End()); return err },
		func() error { _, err := b.Origin(); return err },
		func() error { b.CloseFiles(); return b.Checkpoint() },
		b.Sync,
	} {
		others.Go(func() {
			for !stop.Load() {
				if code := errcode.Of(call()); code == errcode.DamagedLog || !code.Retriable() && code != errcode.OffsetOutOfRange && code != errcode.None {
					t.Errorf("a reader got %v", code)
					return
				}
				runtime.Gosched()
			}
		})
	}
	defer others.Wait()
	defer stop.Store(true)
	for epoch := range record.LeaderEpoch(400) {
		b.fill(epoch, b.End()+24)
		runtime.Gosched()
		must(t, b.Truncate(b.End()-record.Offset(epoch%14)))
		b.SetCommitted(b.End() - 10)
		must(t, b.AdvanceStart(b.End()-40))
		if epoch%20 == 19 {
			origin, err := b.Origin()
			must(t, err)
			must(t, b.Reset(origin))
		}
		if d, damaged := b.Damage(); damaged {
			t.Fatal(d.Cause)
		}
	}
	must(t, b.store.Remove(orders))
	must(t, b.store.Sweep())
}

func readAndCheck(l *storage.Log, from record.Offset) error {
	data, _, err := l.Read(from, l.End(), noLimit, true)
	defer data.Release()
	for b, rest, cut := record.Next(data.Data); cut == nil; b, rest, cut = record.Next(rest) {
		if base := b.BaseOffset(); !bytes.Equal(b, sent(batch(base, b.LeaderEpoch(), 2), 1, 0, record.Sequence(base))) {
			return fmt.Errorf("the batch at %d is not what was written", base)
		}
	}
	return err
}
