package broker

import (
	"testing"

	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func TestTheHistoryKeepsTheNewestEvents(t *testing.T) {
	var h history
	entry := func(version uint64, events int) *clusterv1.Committed {
		return &clusterv1.Committed{Version: version, Explanations: []*clusterv1.Explanation{{Transitions: make([]*clusterv1.Transition, events)}}}
	}
	h.add(entry(1, maxEvents))
	earlier := h.all()
	h.add(entry(2, 3))
	all := h.all()
	if first, last := all[0], all[len(all)-1]; len(all) != maxEvents || first.Version != 1 || first.Index != 3 || last.Version != 2 || last.Index != 2 {
		t.Errorf("it has %d events, from %+v to %+v", len(all), first, last)
	}
	if earlier[0].Index != 0 || earlier[maxEvents-1].Version != 1 {
		t.Error("what a reader held has changed")
	}
}
