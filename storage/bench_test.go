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
