package client

import (
	"log/slog"
	"testing"
)

func TestEventsBeyondTheLimitAreCounted(t *testing.T) {
	entered, stuck := make(chan struct{}), make(chan struct{})
	heard, missed := 0, 0
	o := newObserver([]Option{WithHooks(Hooks{
		OnCommit:   func(CommitEvent) { close(entered); <-stuck },
		OnBatch:    func(BatchEvent) { heard++ },
		OnOverflow: func(e OverflowEvent) { missed += e.Events },
	})}, slog.New(slog.DiscardHandler))
	o.OnCommit(CommitEvent{})
	<-entered
	for range maxWaitingEvents + 5 {
		o.OnBatch(BatchEvent{})
	}
	close(stuck)
	if o.close(); heard != maxWaitingEvents || missed != 5 {
		t.Errorf("%d events were heard and %d missed", heard, missed)
	}
}
