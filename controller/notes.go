package controller

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/sluicemq/sluice/controller/decide"
)

// maxPartitionLines is how many partitions an entry may change and still get a log line for each. Beyond
// that, it gets one for each reason.
const maxPartitionLines = 20

// summary counts the partitions that one entry changed for one reason.
type summary struct {
	reason                string
	partitions, elections int
	alarming              int
	example               string
}

func logNotes(ctx context.Context, logger *slog.Logger, notes []decide.Note) {
	var changes []decide.Note
	for _, note := range notes {
		if note.Is == nil {
			logger.Log(ctx, levelOf(note.Alarming), note.Reason)
		} else {
			changes = append(changes, note)
		}
	}
	if len(changes) > maxPartitionLines {
		for _, s := range summarise(changes) {
			logger.Log(ctx, levelOf(s.alarming > 0), "partitions changed", "reason", s.reason,
				"partitions", s.partitions, "elections", s.elections, "leaderless_or_unclean", s.alarming, "such_as", s.example)
		}
		return
	}
	for _, note := range changes {
		message, p := "ISR changed", note.Is
		if p.LeaderEpoch != note.Was.LeaderEpoch {
			message = "leader elected"
		}
		if len(p.ISR) == 0 {
			message = "partition has no leader"
		}
		attrs := []any{"partition", nameOf(note), "reason", note.Reason, "leader", p.Leader, "epoch", p.LeaderEpoch, "isr", p.ISR, "was", note.Was.ISR}
		if len(p.Eligible)+len(p.LastKnown) > 0 {
			attrs = append(attrs, "eligible", p.Eligible, "last_known", p.LastKnown)
		}
		logger.Log(ctx, levelOf(note.Alarming), message, attrs...)
	}
}

func summarise(changes []decide.Note) []*summary {
	var summaries []*summary
	byReason := map[string]*summary{}
	for _, note := range changes {
		s := byReason[note.Reason]
		if s == nil {
			s = &summary{reason: note.Reason, example: nameOf(note)}
			summaries, byReason[note.Reason] = append(summaries, s), s
		}
		s.partitions++
		if note.Is.LeaderEpoch != note.Was.LeaderEpoch && len(note.Is.ISR) > 0 {
			s.elections++
		}
		if note.Alarming {
			s.alarming++
			s.example = nameOf(note)
		}
	}
	return summaries
}

func nameOf(note decide.Note) string { return fmt.Sprintf("%s/%d", note.Topic, note.Partition) }

func levelOf(alarming bool) slog.Level {
	if alarming {
		return slog.LevelWarn
	}
	return slog.LevelInfo
}
