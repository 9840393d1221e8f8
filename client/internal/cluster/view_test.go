package cluster

import (
	"testing"

	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func TestViewNeverGoesBack(t *testing.T) {
	topicID := id.New[id.Topic]()
	answer := func(cluster string, version uint64, leader, epoch int32) *sluicev1.MetadataResponse {
		return &sluicev1.MetadataResponse{ClusterId: cluster, Version: version, Topics: []*sluicev1.Topic{
			{Name: "t", Id: topicID.Bytes(), Partitions: []*sluicev1.Partition{{Leader: leader, LeaderEpoch: epoch}}},
		}}
	}
	hint := func(v *View, leader, epoch int32) *View {
		return v.hinted([]Hint{{v.Topics["t"], 0, &sluicev1.LeaderHint{Broker: leader, LeaderEpoch: epoch, Address: "a:1"}}})
	}
	expect := func(step string, v *View, want id.Node) *View {
		t.Helper()
		if topic := v.Topics["t"]; topic == nil || topic.Leaders[0].Node != want {
			t.Fatalf("after %s the topic is %+v, want leader %d", step, topic, want)
		}
		return v
	}
	first := expect("the first answer", new(View).with(answer("a", 10, 1, 5)), 1)
	v := expect("an older answer", first.with(answer("a", 9, 2, 4)), 1)
	v = expect("an older answer without the topic", v.with(&sluicev1.MetadataResponse{
		ClusterId: "a", Version: 3, Topics: []*sluicev1.Topic{{Name: "t", Error: &sluicev1.Error{}}},
	}), 1)
	v = expect("an old hint", hint(v, 2, 5), 1)
	v = expect("a new hint", hint(v, 3, 7), 3)
	v = expect("an answer that is behind the hint", v.with(answer("a", 11, 2, 6)), 3)
	v = expect("an answer that is past it", v.with(answer("a", 13, 2, 8)), 2)
	expect("an answer from a new cluster", v.with(answer("b", 1, 1, 0)), 1)
	expect("all that, the first view", first, 1)
}

func TestATopicKeepsPartitionsThatRestoredMetadataLacks(t *testing.T) {
	topicID := id.New[id.Topic]()
	answer := func(version uint64, partitions ...*sluicev1.Partition) *sluicev1.MetadataResponse {
		return &sluicev1.MetadataResponse{Version: version, Topics: []*sluicev1.Topic{{Name: "t", Id: topicID.Bytes(), Partitions: partitions}}}
	}
	led := &sluicev1.Partition{Leader: 1}
	if leaders := new(View).with(answer(1, led, led)).with(answer(2, led)).Topics["t"].Leaders; len(leaders) != 2 || leaders[1].Node != id.NoNode {
		t.Errorf("the leaders are %+v", leaders)
	}
}
