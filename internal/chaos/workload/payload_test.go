package workload

import (
	"testing"

	"github.com/sluicemq/sluice/internal/chaos/history"
)

func TestARecordIsKnownByItsWholeContent(t *testing.T) {
	name := history.RecordID{Writer: 2, Sequence: 17}
	for _, tombstone := range []bool{false, true} {
		if r := recordOf(history.Write{ID: name, Delete: tombstone}); Identify(r.Headers, r.Value) != name {
			t.Errorf("%+v is not known as %s", r, name)
		}
	}
	r := recordOf(history.Write{ID: name})
	for i := range r.Value {
		r.Value[i]++
		if got := Identify(r.Headers, r.Value); got != (history.RecordID{}) {
			t.Errorf("%q is known as %s", r.Value, got)
		}
		r.Value[i]--
	}
}
