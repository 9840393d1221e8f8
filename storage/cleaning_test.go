package storage_test

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// eager compacts whatever it can, and keeps no tombstone.
var eager = storage.CompactionPolicy{MaxLag: math.MaxInt64, Passed: math.MaxInt64, KeyBytes: 1 << 20, StepBytes: 1 << 20}

// compactFully runs passes until none is due, and counts them.
func (b *bench) compactFully(now time.Time, policy storage.CompactionPolicy) (passes int) {
	b.t.Helper()
	for pass := b.Compact(now, policy); pass != nil; pass = b.Compact(now, policy) {
		for done := false; !done; {
			var err error
			done, err = pass.Step(now)
			must(b.t, err)
		}
		if passes++; passes > 1000 {
			b.t.Fatal("compaction never comes to an end")
		}
	}
	return passes
}

// seal appends batches, commits them and begins a new segment.
func (b *bench) seal(batches ...record.Batch) {
	b.t.Helper()
	b.put(batches...)
	b.SetCommitted(b.End())
	must(b.t, b.RollAfter(noon, 0))
}

func (b *bench) shows(want string) {
	b.t.Helper()
	equal(b.t, "stable records", fmt.Sprint(stableRecords(b.t, b.Log)), want)
}

func TestLastStableWaitsForTheMarkerToBeCommitted(t *testing.T) {
	for _, between := range []func(*bench){func(*bench) {}, (*bench).restart} {
		b := newBench(t)
		b.put(keyed(0, "a=1"), inTxn(keyed(1, "b=1"), 1, 0), inTxn(keyed(2, "c=1"), 2, 0), marker(3, 2, true), marker(4, 1, false))
		for committed, stable := range []record.Offset{0, 1, 1, 1, 1, 5} {
			b.SetCommitted(record.Offset(committed))
			between(b)
			equal(t, fmt.Sprint("last stable offset at ", committed), b.LastStable(), stable)
		}
		b.shows("[0:a=1 2:c=1]")
	}
}

func TestLookingUpAbortsReadsOnlyAsFarAsTheTransactionsReach(t *testing.T) {
	b := newBench(t)
	for i := range 50 {
		b.seal(inTxn(keyed(b.End(), "a=1"), 1, record.Sequence(i)), marker(b.End()+1, 1, false))
	}
	b.restart()
	opened := 0
	b.hook = func(op vfs.Op) error {
		if op.Kind == vfs.OpOpen {
			opened++
		}
		return nil
	}
	data, _, aborted, err := b.ReadStable(20, 100, noLimit, true)
	must(t, err)
	data.Release()
	equal(t, "aborted", fmt.Sprint(aborted), "[{1 20}]")
	equal(t, "files opened: a segment, its index and its aborts", opened, 3)
}

func TestOpenTransactionIsNeverForgotten(t *testing.T) {
	b := newBench(t)
	b.SetConfig(storage.Config{})
	b.put(inTxn(keyed(0, "a=1"), 0, 0))
	for producer := range record.ProducerID(storage.MaxProducers) {
		b.put(sent(batch(b.End(), 1, 1), producer+1, 0, 0))
	}
	b.SetCommitted(b.End() - 1)
	b.ExpireProducers(noon, time.Hour)
	b.restart()
	b.ExpireProducers(noon.Add(time.Hour-time.Millisecond), time.Hour)
	equal(t, "producers, whose records are from 1970", len(b.Producers()), storage.MaxProducers*9/10+1)
	b.ExpireProducers(noon.Add(time.Hour), time.Hour)
	left := b.Producers()
	equal(t, "producers", len(left), 2)
	equal(t, "the one in a transaction, and the uncommitted one", fmt.Sprint(left[0].ID, left[0].TxnFirst, left[1].ID), "0 0 10000")
}

func TestRetention(t *testing.T) {
	at := func(ts record.Timestamp) time.Time { return ts.Time() }
	b := newBench(t)
	expire := func(now time.Time, keep storage.Retention, want record.Offset) {
		t.Helper()
		_, err := b.Expire(now, keep)
		must(t, err)
		equal(t, "start", b.Start(), want)
	}
	b.fill(1, 44) // the segments' latest timestamps are 1009, 1019, ...
	b.put(inTxn(batch(44, 1, 2), 2, 0))
	expire(noon, storage.Retention{}, 0)
	b.SetCommitted(46)
	expire(noon, storage.Retention{Age: -1, Bytes: -1}, 0)
	expire(at(2019), storage.Retention{Age: time.Second, Bytes: -1}, 10)
	expire(noon, storage.Retention{Age: -1, Bytes: int64(13*pairSize) + 1}, 10)
	expire(noon, storage.Retention{Age: -1, Bytes: int64(13 * pairSize)}, 20)

	expire(noon, storage.Retention{}, 40)
	b.put(marker(46, 2, true))
	expire(noon, storage.Retention{}, 40)
	b.SetCommitted(47)
	expire(noon, storage.Retention{Age: time.Hour, Bytes: -1}, 47)
	equal(t, "segments", fmt.Sprint(b.files(".log"), b.Size()), fmt.Sprintf("[%s] 0", segmentName(47)))

	timeless := record.Build(record.Record{Timestamp: record.NoTimestamp})
	timeless.Stamp(47, 1)
	b.seal(timeless)
	expire(noon, storage.Retention{Age: time.Hour, Bytes: -1}, 47)
	expire(noon.Add(2*time.Hour), storage.Retention{Age: time.Hour, Bytes: -1}, 48)
}

func TestRetentionMakesRoomOnADiskThatRefusesEvenAnEmptyFile(t *testing.T) {
	b := newBench(t)
	b.fill(1, 24)
	must(t, b.Checkpoint())
	b.fill(1, 28)
	b.SetCommitted(28)
	full := true
	b.hook = func(op vfs.Op) error {
		if full = full && (op.Kind != vfs.OpRemove || !strings.HasSuffix(op.Path, ".log")); full && op.Kind.NeedsRoom() {
			return vfs.ErrFull
		}
		return nil
	}
	_, err := b.Expire(noon, storage.Retention{})
	must(t, err)
	b.kill()
	equal(t, "start, end, size", fmt.Sprint(b.Start(), b.End(), b.Size()), "28 28 0")
}

func TestTombstoneWaitsForItsTimeAndForEveryReplica(t *testing.T) {
	b := newBench(t)
	b.seal(keyed(0, "a=1", "b=1", "c="))
	b.seal(keyed(3, "a", "b=2"))
	b.put(keyed(5, "b=3"))
	b.SetCommitted(6)
	policy := eager
	policy.TombstoneAge = time.Hour
	b.compactFully(noon, policy)
	b.restart()
	b.shows("[2:c= 3:a 4:b=2 5:b=3]")
	equal(t, "segments", fmt.Sprint(b.files(".log")), "[00000000000000000000.1.log 00000000000000000005.log]")

	equal(t, "passes too soon", b.compactFully(noon.Add(time.Hour-time.Millisecond), policy), 0)
	policy.Passed = 3
	equal(t, "passes while a replica is behind", b.compactFully(noon.Add(time.Hour), policy), 0)
	policy.Passed = 5
	equal(t, "passes", b.compactFully(noon.Add(time.Hour), policy), 1)
	b.shows("[2:c= 4:b=2 5:b=3]")
	equal(t, "purged", b.Purged(), 5)
}

func TestWhenCompactionIsDue(t *testing.T) {
	b := newBench(t)
	b.seal(keyed(0, "a=1"), keyed(1, "b=1"), keyed(2, "c=1"))
	b.compactFully(noon, eager)
	b.seal(keyed(3, "a=2"))
	b.seal(inTxn(keyed(4, "b=2"), 1, 0))
	now := record.Timestamp(61_003).Time()
	for want, policies := range map[bool][]storage.CompactionPolicy{
		false: {{MinDirtyRatio: 0.26, MaxLag: time.Hour}, {MinLag: time.Minute + time.Millisecond}},
		true:  {{MinDirtyRatio: 0.25, MaxLag: time.Hour}, {MinDirtyRatio: 1, MaxLag: time.Minute}, {MinLag: time.Minute}},
	} {
		for _, policy := range policies {
			equal(t, fmt.Sprintf("due under %+v", policy), b.Compact(now, policy) != nil, want)
		}
	}
	b.compactFully(noon, eager)
	equal(t, "compacted, with a transaction open", b.Compacted(), 4)
	b.shows("[1:b=1 2:c=1 3:a=2]")
}

func TestKeysThatDoNotFitTakeSeveralPasses(t *testing.T) {
	b := newBench(t)
	huge := string(make([]byte, 500))
	b.seal(keyed(0, "a=1", "b=1", huge+"=1", "c=1", "a=2", "b=2", huge, "c=2"))
	policy := eager
	policy.KeyBytes = 200
	equal(t, "passes", b.compactFully(noon, policy), 6)
	b.shows("[4:a=2 5:b=2 7:c=2]")
}

func TestMergingSparesSegmentsThatRetentionMustTellApart(t *testing.T) {
	b := newBench(t)
	for _, key := range []string{"a", "b", "c", "d"} {
		b.seal(keyed(b.End(), key+"=1"))
	}
	policy := eager
	policy.MergeSpan = 2 * time.Millisecond
	b.compactFully(noon, policy)
	equal(t, "segments", fmt.Sprint(b.files(".1.log")), "[00000000000000000000.1.log 00000000000000000002.1.log]")
}

// follower returns a new log that has copied all of b.
func (b *bench) follower() *bench {
	b.t.Helper()
	origin, err := b.Origin()
	must(b.t, err)
	data, err := readFrom(b.Log, b.Start())
	must(b.t, err)
	f := newBench(b.t)
	must(b.t, f.Reset(origin))
	must(b.t, f.Append(noon, data))
	return f
}

func TestCopyKnowsTheProducersThatItsOriginalKnows(t *testing.T) {
	b := newBench(t)
	b.put(sent(keyed(0, "a=1"), 1, 0, 0), sent(keyed(1, "b=1"), 1, 0, 1))
	b.SetCommitted(2)
	b.ExpireProducers(noon, 0)
	b.ExpireProducers(noon, 0)
	repeated := sent(keyed(2, "b=2"), 2, 0, 0)
	b.seal(repeated, sent(keyed(3, "b=3"), 2, 0, 1), keyed(4, "b=4"))
	b.compactFully(noon, eager)
	b.shows("[0:a=1 4:b=4]")

	follower := b.follower()
	equal(t, "producers", fmt.Sprint(follower.Producers()), "[{2 0 1 3 1003 -1 -1 -1}]")
	dup, _, err := follower.CheckSequence(repeated)
	must(t, err)
	equal(t, "offset of the first copy", dup.Base, 2)
}

func TestMarkerStaysWhileASnapshotHasItsTransactionOpen(t *testing.T) {
	b := newBench(t)
	b.seal(inTxn(keyed(0, "a=1"), 1, 0))
	b.seal(marker(1, 1, true), marker(2, 2, true), keyed(3, "b=1"))
	b.ExpireProducers(noon, 0)
	b.ExpireProducers(noon, 0)
	b.seal(keyed(4, "c=1"))
	b.seal(keyed(5, "c=2"))
	must(t, b.AdvanceStart(1))
	b.compactFully(noon, eager)
	b.close()
	b.delete("checkpoint")
	b.open()
	b.SetCommitted(b.End())
	b.shows("[3:b=1 5:c=2]")
}

func TestReplacedSegmentsStayUntilACheckpointDisownsThem(t *testing.T) {
	b := newBench(t)
	b.seal(keyed(0, "a=1", "b=1"))
	b.seal(keyed(2, "a=2"))
	must(t, b.Checkpoint())
	b.hook = failing(vfs.OpRename, "checkpoint.tmp", vfs.ErrIO)
	var err error
	for pass, done := b.Compact(noon, eager), false; !done; {
		done, err = pass.Step(noon)
	}
	wantCode(t, "compaction", err, errcode.StorageError)
	must(t, b.AdvanceStart(1))
	b.fork(func(*bench) {}).shows("[1:b=1 2:a=2]")

	b.hook = nil
	must(t, b.Checkpoint())
	equal(t, "segments", fmt.Sprint(b.files(".log")), "[00000000000000000000.1.log 00000000000000000003.log]")
}

func TestCompactionOnAFullDiskLeavesNothingBehind(t *testing.T) {
	b := newBench(t)
	b.seal(keyed(0, "a=1", "a=2"))
	must(t, b.Checkpoint())
	b.hook = fullDisk
	var err error
	for pass, done := b.Compact(noon, eager), false; !done; {
		done, err = pass.Step(noon)
	}
	wantCode(t, "compaction", err, errcode.DiskFull)
	equal(t, "unfinished files", len(b.files(vfs.TempSuffix)), 0)
	b.shows("[0:a=1 1:a=2]")
}

func TestRemovingALogEndsItsCompaction(t *testing.T) {
	for steps := range 6 {
		b := newBench(t)
		b.seal(keyed(0, "a=1"))
		b.seal(keyed(1, "a=2"))
		pass := b.Compact(noon, eager)
		for step, done := 0, false; !done; step++ {
			if step == steps {
				must(t, b.store.Remove(orders))
			}
			var err error
			done, err = pass.Step(noon)
			must(t, err)
		}
	}
}

func TestCleaningBesideAppendsAndReads(t *testing.T) {
	b := newBench(t)
	written := make(chan struct{})
	var others sync.WaitGroup
	repeat := func(work func()) {
		others.Go(func() {
			for {
				select {
				case <-written:
					return
				case <-time.After(50 * time.Microsecond):
					work()
				}
			}
		})
	}
	repeat(func() { b.compactFully(noon, eager) })
	repeat(func() {
		_, err := b.Expire(noon, storage.Retention{Age: -1, Bytes: 3000})
		must(t, err)
	})
	repeat(func() {
		data, _, aborted, err := b.ReadStable(b.Start(), b.LastStable(), noLimit, true)
		defer data.Release()
		if errcode.Of(err) != errcode.OffsetOutOfRange {
			must(t, err)
		}
		for batch, rest, err := record.Next(data.Data); err == nil; batch, rest, err = record.Next(rest) {
			if batch.Transactional() && !batch.Control() && len(aborted) == 0 {
				t.Errorf("the batch at %d is read without its abort", batch.BaseOffset())
			}
		}
	})
	for i := range 1000 {
		end := b.End()
		b.put(keyed(end, fmt.Sprint("key", i%5, "=", i)), inTxn(keyed(end+1, "key0=aborted"), 1, record.Sequence(i)), marker(end+2, 1, false))
		b.SetCommitted(end + 3)
	}
	close(written)
	others.Wait()
	b.restart()
	equal(t, "scrub failures", b.scrub(), 0)
	equal(t, "table", fmt.Sprint(table(stableRecords(t, b.Log))), "map[key0:995 key1:996 key2:997 key3:998 key4:999]")
}

func TestAbortsAreRebuiltAfterTheirProducerHasExpired(t *testing.T) {
	b := newBench(t)
	b.seal(inTxn(keyed(0, "a=aborted"), 1, 0))
	b.seal(marker(1, 1, false), keyed(2, "b=1"))
	b.ExpireProducers(noon, 0)
	b.ExpireProducers(noon, 0)
	b.restart()
	b.delete("00000000000000000001.aborts")
	b.shows("[2:b=1]")
}

func TestRetentionMakesRoomForACutThatFoundTheDiskFull(t *testing.T) {
	cuts := map[string]func(*bench) error{
		"truncation": func(b *bench) error {
			b.hook = fullDisk
			return b.Truncate(24)
		},
		"repair": func(b *bench) error {
			b.flip(segmentName(20), 2*pairSize+inValue, 1)
			b.scrub()
			b.hook = failing(vfs.OpWrite, ".log"+vfs.TempSuffix, vfs.ErrFull)
			return b.Repair()
		},
	}
	for name, cut := range cuts {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			written := b.fill(0, 28)
			b.SetCommitted(24)
			must(t, b.Checkpoint())
			wantCode(t, name, cut(b), errcode.DiskFull)

			_, err := b.Expire(noon, storage.Retention{Age: -1, Bytes: 1})
			wantCode(t, "retention", err, errcode.DiskFull)
			equal(t, "segments", len(b.files(".log")), 1)

			restarted := b.fork(func(*bench) {})
			equal(t, "start after a restart", restarted.Start(), 20)
			restarted.holds(written[10*pairSize : int(restarted.End())/2*pairSize])

			b.hook = nil
			must(t, b.Checkpoint())
			b.holds(written[10*pairSize : 12*pairSize])
		})
	}
}
