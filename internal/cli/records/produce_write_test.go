package records

import (
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

func TestTallyKeepsUnknownApartFromRefused(t *testing.T) {
	var results tally
	refused := &client.ProduceError{Err: errcode.NotEnoughReplicas}
	results.enter(origin{index: 0}, nil)
	results.enter(origin{index: 2}, &client.ProduceError{Err: errcode.RequestTimedOut, MaybeWritten: true})
	results.enter(origin{index: 1}, refused)
	results.enter(origin{index: 3}, refused)
	if results.written.Load() != 1 || results.notWritten.Load() != 2 || results.unknown.Load() != 1 || results.first.origin.index != 1 {
		t.Errorf("got %d written, %d not, %d unknown, first %+v", results.written.Load(), results.notWritten.Load(), results.unknown.Load(), results.first)
	}
}
