package broker

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/metrics"
)

// BenchmarkTimingAWrite is what timing and counting add to a produce request with acks=all. All goroutines share the
// counters, as all connections do. The counts by topic add two atomic additions for each batch, and one for each copy.
func BenchmarkTimingAWrite(b *testing.B) {
	var shared timings
	var counter metrics.RequestCounter
	now := time.Now() // which a write reads in any case
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for p := new(Produce); pb.Next(); {
			p.watch.start(&shared, now, AcksAll)
			p.watch.wrote = true
			p.watch.noteAppended()
			p.watch.stop(true)
			counter.Answered(p.Took(), metrics.Errors{})
		}
	})
}
