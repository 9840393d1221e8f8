package broker

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
)

func TestAStopIsUnsafeWhereItTakesTheISRBelowItsMinimum(t *testing.T) {
	const draining = 4
	type nodes = []id.Node
	for name, c := range map[string]struct {
		replicas, isr nodes
		minISR        int
		want          string
	}{
		"all in sync":                    {nodes{1, 2, 3}, nodes{1, 2, 3}, 2, ""},
		"another is out":                 {nodes{1, 2, 3}, nodes{1, 2}, 2, "[2] unavoidable=false"},
		"it is the one that is out":      {nodes{1, 2, 3}, nodes{2, 3}, 2, ""},
		"it is out, of too few":          {nodes{1, 2, 3}, nodes{2}, 2, ""},
		"it is the last":                 {nodes{1, 2, 3}, nodes{1}, 1, "[] unavoidable=false"},
		"another is on its way out":      {nodes{1, 2, draining}, nodes{1, 2, draining}, 2, "[2] unavoidable=false"},
		"one replica":                    {nodes{1}, nodes{1}, 1, "[] unavoidable=true"},
		"none to spare":                  {nodes{1, 2}, nodes{1, 2}, 2, "[2] unavoidable=true"},
		"none to spare, and another out": {nodes{1, 2}, nodes{1}, 2, "[] unavoidable=false"},
	} {
		cluster := metadatatest.New(1, 2, 3, draining)
		topic := cluster.CreateTopic("orders", 1, len(c.replicas), fmt.Sprint("min.insync.replicas=", c.minISR))
		cluster.Update(id.TopicPartition{Topic: topic.ID}, func(p *metadata.Partition) { p.Replicas, p.ISR, p.Leader = c.replicas, c.isr, c.isr[0] })
		check, err := checkStop(cluster.SetState(draining, metadata.Draining), 1)
		got := ""
		for _, p := range check.AtRisk {
			got += fmt.Sprintf("%v unavoidable=%t", p.Remaining, p.Unavoidable)
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
	if _, err := checkStop(metadatatest.New(1).Image(), 2); errcode.Of(err) != errcode.BrokerIDNotRegistered {
		t.Errorf("an unknown broker gave %v", err)
	}
}
