package main

import (
	"context"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/workload"
)

// lapWrites is how many more writes each workload must make before a lap ends, so that no fault meets an idle cluster.
const lapWrites = 200

// A lap is how the writes of a stretch of time fared. It leaves out those in transactions, whose clients are
// killed on purpose.
type lap struct {
	Acknowledged, Failed int
	LongestWait          time.Duration
	// Dips counts the looks at which a partition was offline or below min.insync.replicas.
	Dips int64
}

// lap sums up the writes since the last one, as soon as all of them have a result.
func (l *load) lap(ctx context.Context) (sum lap, _ error) {
	for _, r := range l.runs {
		var end int
		r.recorder.With(func(h *history.History) { end = len(h.Writes) + lapWrites })
		err := workload.Until(ctx, func() (err error) {
			r.recorder.With(func(h *history.History) {
				if len(h.Writes) < end {
					err = fmt.Errorf("it has stopped after %d writes", len(h.Writes))
					return
				}
				sum, err = sum.with(h.Writes[r.counted:end])
			})
			return err
		})
		if err != nil {
			return lap{}, fmt.Errorf("workload %s: %w", r.name, err)
		}
		r.counted = end
	}
	sum.Dips = l.dips.Swap(0)
	return sum, nil
}

// with adds writes to a lap. If one has no result yet, it returns the lap as it was, and an error.
func (l lap) with(writes []history.Write) (lap, error) {
	sum := l
	for _, w := range writes {
		switch {
		case w.Transaction != 0:
		case w.Done == 0:
			return l, fmt.Errorf("record %s for %s has no result", w.ID, w.Partition)
		case w.Outcome == history.Acknowledged:
			sum.Acknowledged++
			sum.LongestWait = max(sum.LongestWait, w.Done-w.Sent)
		default:
			sum.Failed++
		}
	}
	return sum, nil
}
