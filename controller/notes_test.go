package controller

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata/metadatatest"
)

func notesOfAFailover(partitions int) []decide.Note {
	m := metadatatest.New(1, 2, 3)
	m.CreateTopic("orders", partitions, 3)
	draft := decide.New(m.Image(), func(id.Node) bool { return true })
	draft.Fence(1, "it is a test")
	return draft.Notes()
}

func TestEachElectionAndISRChangeIsOneLineAndIsCounted(t *testing.T) {
	var log strings.Builder
	s := newScribe(slog.New(slog.NewTextHandler(&log, nil)))
	s.take(notesOfAFailover(9000))
	s.flush(t.Context())
	for text, want := range map[string]int{
		"\n": 9001, `msg="leader elected"`: 3000, `msg="ISR changed"`: 6000, `cause=broker_fenced reason="broker 1 was fenced: it is a test"`: 9000,
	} {
		if got := strings.Count(log.String(), text); got != want {
			t.Errorf("%q is there %d times, not %d", text, got, want)
		}
	}
	if got := s.counts(); got.Elections[decide.BrokerFenced] != 3000 || len(got.Elections) != 1 || got.Shrinks != 9000 || got.Expansions != 0 {
		t.Errorf("got %+v", got)
	}
}

// stuckLog is a log whose reader has stopped until released is closed.
type stuckLog struct {
	entered  func()
	released chan struct{}
}

func (l stuckLog) Write(line []byte) (int, error) {
	l.entered()
	<-l.released
	return len(line), nil
}

func TestALogThatNobodyReadsHoldsUpNoDecision(t *testing.T) {
	entered := make(chan struct{})
	log := stuckLog{sync.OnceFunc(func() { close(entered) }), make(chan struct{})}
	s := newScribe(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})))
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() { s.run(ctx) })
	notes := notesOfAFailover(3)
	s.take(notes)
	<-entered

	s.take(slices.Repeat(notes[1:2], maxWaitingNotes+7))
	if len(s.waiting) != maxWaitingNotes || s.dropped != 7 || s.counts().Shrinks != maxWaitingNotes+10 {
		t.Errorf("%d notes wait, %d were dropped, and the counts are %+v", len(s.waiting), s.dropped, s.counts())
	}
	stop()
	close(log.released)
	writing.Wait()
}
