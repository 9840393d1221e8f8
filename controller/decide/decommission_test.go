package decide

import (
	"errors"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func TestALeavingBrokerGetsNoNewReplicas(t *testing.T) {
	c := metadatatest.New(1, 2, 3)
	old := c.CreateTopic("old", 3, 1)
	d := draftOn(c)
	check(t, d.Decommission(3, false))
	check(t, d.CreateTopic(newTopic("new", 6, 2)))
	check(t, d.GrowTopic(&clusterv1.GrowTopic{TopicId: old.ID.Bytes(), Partitions: 9}))
	if b, load := d.Image().Broker(3), d.Image().Load(3); b.Standing != metadata.Leaving || load.Replicas != 1 {
		t.Errorf("the broker has standing %d and %+v; want it leaving with its one replica", b.Standing, load)
	}

	moves, err := d.Reassign(&clusterv1.Reassign{Targets: []*clusterv1.PartitionTarget{
		{TopicId: old.ID.Bytes(), Replicas: &clusterv1.ReplicaList{Nodes: []int32{3}}},
	}})
	check(t, err)
	for what, refusal := range map[string]struct {
		err  error
		want errcode.Code
	}{
		"a move to it":               {moves[0], errcode.InvalidReplicaAssignment},
		"a placement on it":          {d.CreateTopic(placed([]int32{1, 3})), errcode.InvalidReplicaAssignment},
		"a topic that needs it":      {d.CreateTopic(newTopic("wide", 1, 3)), errcode.InvalidReplicationFactor},
		"a second broker's leaving":  {d.Decommission(2, false), errcode.InvalidReplicationFactor},
		"unregistering it with data": {d.Decommission(3, true), errcode.PolicyViolation},
		"an unknown broker's return": {d.Recommission(9), errcode.BrokerIDNotRegistered},
	} {
		if !errors.Is(refusal.err, refusal.want) {
			t.Errorf("%s: got %v, want %s", what, refusal.err, refusal.want)
		}
	}

	check(t, d.Recommission(3))
	check(t, d.CreateTopic(newTopic("wide", 1, 3)))
}

func TestARemovedBrokerLeavesItsDefaultsAndKeepsItsEpoch(t *testing.T) {
	c := metadatatest.New(1, 2, 3)
	c.CreateTopic("orders", 1, 3)
	register := func(d *Draft, disk, process string) *metadata.Broker {
		d.Register(&clusterv1.Register{
			Node: 4, DiskId: metadatatest.ID[id.Disk](disk).Bytes(), ProcessId: metadatatest.ID[id.Process](process).Bytes(),
			TopicDefaults: map[string]string{metadata.MinISRSetting: "3"},
		})
		return d.Image().Broker(4)
	}
	expect := func(d *Draft, when string, present bool, minISR int) {
		t.Helper()
		listed := slices.ContainsFunc(d.Image().Brokers(), func(b *metadata.Broker) bool { return b.ID == 4 })
		if got := d.Image().Topic("orders").Partitions[0].MinISR; listed != present || got != minISR {
			t.Errorf("%s: listed is %t and the minimum %d; want %t and %d", when, listed, got, present, minISR)
		}
	}
	d := draftOn(c)
	first := register(d, "old", "a")
	expect(d, "after it joined", true, 3)
	check(t, d.Decommission(4, true))
	expect(d, "after it was removed", false, 2)

	image, err := c.Image().Apply(c.Image().Version()+1, d.Entry())
	check(t, err)
	image, err = metadata.Unmarshal(image.Marshal())
	check(t, err)
	d = New(image, func(id.Node) bool { return true })
	second := register(d, "old", "b")
	expect(d, "after a restart", false, 2)
	third := register(d, "blank", "c")
	expect(d, "with a blank disk", true, 3)
	if first.Epoch >= second.Epoch || second.Epoch >= third.Epoch {
		t.Errorf("its epochs were %d, %d and %d", first.Epoch, second.Epoch, third.Epoch)
	}
}
