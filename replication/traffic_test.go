package replication

import (
	"testing"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

func (c *cluster) traffic(node id.Node) Traffic {
	c.t.Helper()
	all := c.brokers[node].Traffic()
	if len(all) != 1 {
		c.t.Fatalf("broker %d has the totals %+v", node, all)
	}
	return all[0]
}

func TestTrafficHasNeitherRepeatsNorMarkersAsRecords(t *testing.T) {
	c := newCluster(t)
	c.append(1, true, idempotent(0, "a", "b"))
	c.append(1, true, idempotent(0, "a", "b"))
	marker := c.mark(1, record.Marker{Epoch: 1}, true)
	c.fetch(1, 2, 3)
	c.expect(marker, nil)
	read, err := c.replica(1).Read(c.now, record.NoLeaderEpoch, 0, Limit{Bytes: 1 << 20}, nil)
	c.must(err)
	defer read.Batches.Release()
	c.replica(1).CountServed(read.Batches)

	got, size := c.traffic(1), int64(read.Batches.Len())
	want := Traffic{Topic: got.Topic, ID: c.tp.Topic, BytesIn: size, RecordsIn: 2, BytesOut: size, RecordsOut: 2, ReplicationBytesOut: 2 * size}
	if got != want || read.Next != 3 {
		t.Errorf("up to offset %d the totals are %+v, want %+v", read.Next, got, want)
	}
}

func TestNoTotalFallsWhenAReplicaMovesAwayAndBack(t *testing.T) {
	c := replicated(t)
	before := c.traffic(3)
	for _, move := range []func(){c.removeThird, c.addThird} {
		move()
		c.tell(3)
		c.runTasks(3)
		if got := c.traffic(3); got != before || got.ReplicationBytesIn == 0 {
			t.Errorf("the totals were %+v, and are %+v", before, got)
		}
	}
}

func TestADeletedTopicLeavesNoTally(t *testing.T) {
	c := replicated(t)
	c.DeleteTopic(c.traffic(1).Topic)
	c.tell(1)
	if left := c.brokers[1].tallies.topics; len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
