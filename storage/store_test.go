package storage_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

func TestCleanEpoch(t *testing.T) {
	const marker = dataDir + "/logs/clean-shutdown"
	b := newBench(t)
	equal(t, "a new folder", b.store.CleanEpoch(), id.NoBrokerEpoch)
	b.fill(1, 14)
	b.close()
	for what, spoil := range map[string]func(*bench){
		"the folder is gone": func(f *bench) { must(t, vfs.RemoveAll(f.mem, logFolder)) },
		"the log is shorter": func(f *bench) { f.delete("checkpoint"); f.delete(segmentName(10)) },
		"the marker is bad":  func(f *bench) { must(t, vfs.WriteFile(f.mem, marker, []byte("SLCL\x01\x0e\x00crc."))) },
	} {
		equal(t, what, b.fork(spoil).store.CleanEpoch(), id.NoBrokerEpoch)
	}

	b.open()
	equal(t, "after Close", b.store.CleanEpoch(), 7)
	for seed := range uint64(20) {
		crashed := b.fork(func(f *bench) { f.mem.Crash(rand.New(rand.NewPCG(seed, 0))) })
		equal(t, "after the next process lost power", crashed.store.CleanEpoch(), id.NoBrokerEpoch)
	}
	must(t, b.store.Close(id.NoBrokerEpoch))
	wantCode(t, "append after Close", b.Append(noon, batch(14, 1, 1)), errcode.StorageError)
	b.open()
	equal(t, "after Close with no epoch", b.store.CleanEpoch(), id.NoBrokerEpoch)
}

func TestANewerFormatIsRefused(t *testing.T) {
	b := newBench(t)
	b.fill(1, 4)
	b.close()
	b.edit("checkpoint", func(data []byte) []byte {
		data = data[:len(data)-4]
		data[4] = 2
		return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
	})
	_, err := storage.Open(b.mem, dataDir, storage.Options{})
	equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "newer release"), true)
}

func TestFolderNamesOnARealDisk(t *testing.T) {
	dir, long := t.TempDir(), strings.Repeat("x", 249)
	logs := []struct {
		name   string
		topic  byte
		number id.Partition
		folder string
	}{
		{"orders", 1, 0, "orders-0"},
		{"orders", 2, 0, "orders-0"},
		{"ORDERS", 3, 0, "ORDERS-0"},
		{"a-1.removed", 4, 12, "a-1.removed-12"},
		{long, 5, 99_999, long + "-99999"},
		{long, 5, math.MaxInt32, long[:244] + "-2147483647"},
	}
	s, err := storage.Open(vfs.OS{}, dir, storage.Options{Parallel: 4})
	must(t, err)
	for i, l := range logs {
		must(t, s.Log(l.name, id.TopicPartition{Topic: id.Topic{l.topic}, Partition: l.number}).Append(noon, batch(0, 0, i+1)))
	}
	must(t, s.Close(7))
	for _, foreign := range []string{"logs/lost+found", "logs/01000000000000000000000000000000/copy of it"} {
		must(t, vfs.MkdirAll(vfs.OS{}, filepath.Join(dir, foreign)))
	}
	notes := filepath.Join(dir, "logs/01000000000000000000000000000000/orders-0/notes.log")
	must(t, vfs.WriteFile(vfs.OS{}, notes, []byte("mine")))

	s, err = storage.Open(vfs.OS{}, dir, storage.Options{Parallel: 4})
	must(t, err)
	must(t, s.Sweep())
	equal(t, "clean epoch", s.CleanEpoch(), 7)
	equal(t, "logs", len(s.Logs()), len(logs))
	for i, l := range s.Logs() {
		equal(t, "end", l.End(), record.Offset(i+1))
		_, err := vfs.OS{}.Stat(filepath.Join(dir, "logs", fmt.Sprintf("%x", l.Partition().Topic.Bytes()), logs[i].folder, segmentName(0)))
		must(t, err)
		must(t, l.Truncate(0))
	}
	_, err = vfs.OS{}.Stat(notes)
	must(t, err)
	must(t, s.Close(7))
}

func TestARemovedLogComesBackWholeOrNotAtAll(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		b := newBench(t)
		written := b.fill(1, 26)
		must(t, b.Checkpoint())
		b.hook = func(vfs.Op) error {
			if f := b.fork(func(f *bench) { f.mem.Crash(rng) }); f.End() > 0 {
				f.holds(written)
			} else {
				must(t, f.store.Sweep())
				_, err := f.mem.Stat(filepath.Dir(logFolder))
				equal(t, "the topic's folder is left", err == nil, false)
			}
			return nil
		}
		equal(t, "removed", b.store.Remove(orders), nil)
		must(t, b.store.Sweep())
		b.hook = nil
		equal(t, "end after Sweep", b.fork(func(f *bench) { f.mem.Crash(rng) }).End(), 0)
		wantCode(t, "append", b.Append(noon, batch(26, 1, 1)), errcode.NotLeaderOrFollower)
	})
}

func TestAPartitionCanReturnBeforeItIsSwept(t *testing.T) {
	b := newBench(t)
	var written []byte
	for epoch := range record.LeaderEpoch(3) {
		must(t, b.store.Remove(orders))
		b.Log = b.store.Log("orders", orders)
		written = b.fill(epoch, 4)
	}
	must(t, b.store.Sweep())
	b.restart()
	b.holds(written)
}

func TestOpenFilesAreBounded(t *testing.T) {
	b := newBench(t)
	b.options.MaxOpenFiles = 3
	b.restart()
	open, most := 0, 0
	b.hook = func(op vfs.Op) error {
		switch {
		case !strings.HasSuffix(op.Path, ".log"):
		case op.Kind == vfs.OpOpen || op.Kind == vfs.OpCreate:
			open++
		case op.Kind == vfs.OpClose:
			open--
		}
		most = max(most, open)
		return nil
	}
	written := b.fill(1, 400)
	must(t, b.Checkpoint())
	b.holds(written)
	equal(t, "most open at once, with the one that pushes another out", most, 4)
	b.CloseFiles()
	equal(t, "open when idle", open, 0)
	b.holds(written)
	must(t, b.Truncate(395))
	b.close()
	equal(t, "open after Close", open, 0)
}

func TestIndexesOfSealedSegmentsAreLoadedLazilyAndBounded(t *testing.T) {
	for limit, wantLoads := range map[int]int{1: 6, 1 << 20: 3} {
		b := newBench(t)
		written := b.fill(1, 36)
		b.options.MaxIndexBytes = limit
		loads := 0
		for _, op := range b.record(func() { b.restart(); b.holds(written); b.holds(written) }) {
			if op.Kind == vfs.OpRead && strings.HasSuffix(op.Path, ".index") {
				loads++
			}
		}
		equal(t, "loads", loads, wantLoads)
	}
}

func TestIdleLogsCostLittle(t *testing.T) {
	const logs, maxBytesEach = 30_000, 600
	b := newBench(t)
	b.fill(1, 4)
	must(t, b.Checkpoint())
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	ops := b.record(func() {
		for partition := range id.Partition(logs) {
			l := b.store.Log("idle", id.TopicPartition{Topic: id.Topic{9}, Partition: partition})
			l.SetCommitted(0)
			must(t, l.Checkpoint())
			l.CloseFiles()
		}
		must(t, b.store.Close(id.NoBrokerEpoch))
	})
	equal(t, "operations", kinds(ops), "close")
	if each := (heap() - before) / logs; each > maxBytesEach {
		t.Errorf("an empty log takes %d bytes, want at most %d", each, maxBytesEach)
	}
	runtime.KeepAlive(b)
}
