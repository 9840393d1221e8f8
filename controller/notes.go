package controller

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// maxWaitingNotes bounds the notes that wait for the log. It holds a change to every partition of the largest cluster.
const maxWaitingNotes = metadata.MaxPartitions + 50_000

// Tally counts the events that a controller has decided since it started.
type Tally struct {
	// Elections counts changes of leader, with those that left a partition without one.
	Elections           map[decide.Cause]int64
	Shrinks, Expansions int64
}

// scribe counts and logs the reasons for decisions. It writes on a goroutine of its own, so that neither a failover
// of many partitions nor a log that nobody reads holds up the next decision.
type scribe struct {
	logger *slog.Logger
	wake   chan struct{}

	mu      sync.Mutex
	waiting []timedNote
	dropped int
	tally   Tally
}

// timedNote has the time of its decision, which its line shows however much later that is written.
type timedNote struct {
	decide.Note
	at time.Time
}

func newScribe(logger *slog.Logger) *scribe {
	return &scribe{logger: logger, wake: make(chan struct{}, 1), tally: Tally{Elections: map[decide.Cause]int64{}}}
}

// take never waits for the log.
func (s *scribe) take(notes []decide.Note) {
	if len(notes) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, note := range notes {
		if len(s.waiting) < maxWaitingNotes {
			s.waiting = append(s.waiting, timedNote{note, now})
		} else {
			s.dropped++
		}
		if note.LeaderChanged() {
			s.tally.Elections[note.Cause]++
		}
		if note.Shrank() {
			s.tally.Shrinks++
		}
		if note.Expanded() {
			s.tally.Expansions++
		}
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *scribe) counts() Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	tally := s.tally
	tally.Elections = maps.Clone(tally.Elections)
	return tally
}

// run writes until ctx ends. What is taken after that needs a [scribe.flush].
func (s *scribe) run(ctx context.Context) {
	for {
		select {
		case <-s.wake:
			s.flush(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (s *scribe) flush(ctx context.Context) {
	s.mu.Lock()
	notes, dropped := s.waiting, s.dropped
	s.waiting, s.dropped = nil, 0
	s.mu.Unlock()
	for _, note := range notes {
		if line := note.line(); s.logger.Enabled(ctx, line.Level) {
			_ = s.logger.Handler().Handle(ctx, line) // there is nowhere to tell that the log has failed
		}
	}
	if dropped > 0 {
		s.logger.WarnContext(ctx, "the log is read too slowly, so some decisions are missing from it", "lines", dropped)
	}
}

func (note timedNote) line() slog.Record {
	level, p := slog.LevelInfo, note.Is
	if note.Alarming {
		level = slog.LevelWarn
	}
	var message string
	switch {
	case p == nil:
		return slog.NewRecord(note.at, level, note.Reason, 0)
	case note.LeaderChanged() && p.Leader == id.NoNode:
		message = "partition has no leader"
	case note.LeaderChanged():
		message = "leader elected"
	case note.IsEvent():
		message = "ISR changed"
	case !slices.Equal(p.Replicas, note.Was.Replicas):
		message = "replicas changed"
	default:
		message, level = "partition changed", slog.LevelDebug
	}
	line := slog.NewRecord(note.at, level, message, 0)
	line.AddAttrs(
		slog.String("partition", fmt.Sprintf("%s/%d", note.Topic, note.Partition)), slog.String("cause", string(note.Cause)), slog.String("reason", note.Reason),
		slog.Int("leader", int(p.Leader)), slog.Int("old_leader", int(note.Was.Leader)), slog.Int("epoch", int(p.LeaderEpoch)),
		slog.Any("isr", p.ISR), slog.Any("old_isr", note.Was.ISR),
	)
	if len(p.Eligible)+len(p.LastKnown) > 0 {
		line.AddAttrs(slog.Any("eligible", p.Eligible), slog.Any("last_known", p.LastKnown))
	}
	return line
}
