package storage_test

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// diskLog returns a log on a real disk, and a function that appends one batch of about size bytes to it.
func diskLog(t testing.TB, size int) (l *storage.Log, appendOne func()) {
	s, err := storage.Open(vfs.OS{}, t.TempDir(), storage.Options{})
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Remove(orders))
		must(t, s.Close(id.NoBrokerEpoch))
	})
	l = s.Log("orders", orders)
	b := sent(record.Build(record.Record{Timestamp: 1, Value: make([]byte, size-record.HeaderSize-10)}), 1, 0, 0)
	return l, func() {
		b.Stamp(l.End(), 1)
		if err := l.Append(noon, b); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAppendAllocatesNothing(t *testing.T) {
	l, appendOne := diskLog(t, 5000)
	repeat := sent(batch(0, 0, 1), 1, 0, 0)
	equal(t, "allocations for each batch", testing.AllocsPerRun(500, func() {
		appendOne()
		_, _, _ = l.CheckSequence(repeat)
	}), 0)
}

var benchmarkSizes = []int{256, 16 << 10, 512 << 10}

// benchmarkBytes bounds the disk that a benchmark uses.
const benchmarkBytes = 128 << 20

func BenchmarkAppend(b *testing.B) {
	for _, size := range benchmarkSizes {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			l, appendOne := diskLog(b, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if appendOne(); l.Size() > benchmarkBytes {
					b.StopTimer()
					must(b, l.Truncate(0))
					b.StartTimer()
				}
			}
		})
	}
}

// BenchmarkRead reads 1 MiB at a time from the page cache.
func BenchmarkRead(b *testing.B) {
	for _, size := range benchmarkSizes {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			l, appendOne := diskLog(b, size)
			for l.Size() < benchmarkBytes {
				appendOne()
			}
			b.ReportAllocs()
			from, read := record.Offset(0), 0
			for b.Loop() {
				data, next, err := l.Read(from, l.End(), 1<<20, true)
				must(b, err)
				from, read = next%l.End(), read+len(data.Data)
				data.Release()
			}
			b.SetBytes(int64(read / b.N))
		})
	}
}

// BenchmarkCompact makes one pass over 32 MiB of 16 KiB batches, whose records take 10,000 keys in turn.
func BenchmarkCompact(b *testing.B) {
	const logBytes, batchBytes, keys = 32 << 20, 16 << 10, 10_000
	for _, size := range []int{100, 1 << 10} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			l, _ := diskLog(b, batchBytes)
			records, value := make([]record.Record, batchBytes/size), make([]byte, size)
			b.SetBytes(logBytes)
			b.ReportAllocs()
			for b.Loop() {
				b.StopTimer()
				for l.Size() < logBytes {
					for i := range records {
						records[i] = record.Record{Timestamp: 1, Key: fmt.Append(nil, (int(l.End())+i)%keys), Value: value}
					}
					batch := record.Build(records...)
					batch.Stamp(l.End(), 1)
					must(b, l.Append(noon, batch))
				}
				l.SetCommitted(l.End())
				must(b, l.RollAfter(noon, 0))
				must(b, l.Checkpoint())
				b.StartTimer()
				for pass, done := l.Compact(noon, eager), false; !done; {
					var err error
					done, err = pass.Step(noon)
					must(b, err)
				}
			}
		})
	}
}
