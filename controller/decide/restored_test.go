package decide

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// restoredDraft has brokers 1 to 3, and a partition that the backup places on broker 1 alone.
func restoredDraft(t *testing.T, r metadata.Restoration) (*Draft, id.TopicPartition) {
	t.Helper()
	c := metadatatest.New(1, 2, 3)
	tp := id.TopicPartition{Topic: c.CreateTopic("t", 1, 1).ID}
	r.Recovery = id.NewRecovery(2)
	image, err := c.Image().Restore(r)
	check(t, err)
	return New(image, func(id.Node) bool { return true }), tp
}

func returning(node id.Node) *clusterv1.Register {
	return &clusterv1.Register{
		Node: int32(node), DiskId: metadatatest.ID[id.Disk]("d").Bytes(), ProcessId: metadatatest.ID[id.Process]("p").Bytes(), SessionTimeoutMs: 1000,
	}
}

// comeBack registers a broker that has a log of tp unless end is 0, and returns its report on that.
func comeBack(d *Draft, node id.Node, tp id.TopicPartition, end record.Offset, knows ...int32) Report {
	report := Report{Node: node, BrokerEpoch: d.Register(returning(node)), LeaderEpoch: d.Image().EpochFloor(), LastEpoch: record.NoLeaderEpoch}
	holdings := &clusterv1.Holdings{Brokers: knows}
	if end > 0 {
		holdings.Topics = []*clusterv1.HeldTopic{{TopicId: tp.Topic.Bytes(), Partitions: []int32{int32(tp.Partition)}}}
		report.LastEpoch, report.End = 7, end
	}
	d.Adopt(node, holdings)
	return report
}

func wantLeader(t *testing.T, d *Draft, tp id.TopicPartition, reports []Report, want id.Node) {
	t.Helper()
	d.Recover(tp, reports, true)
	if _, p := d.Image().Partition(tp); p.Leader != want {
		t.Fatalf("the partition is %+v; want the leader %d", p, want)
	}
}

func TestARestoredPartitionWaitsForTheBrokerThatItWasMovedTo(t *testing.T) {
	d, tp := restoredDraft(t, metadata.Restoration{})
	reports := []Report{comeBack(d, 1, tp, 0), comeBack(d, 2, tp, 0, 1, 2, 3, 4)}
	wantLeader(t, d, tp, reports, id.NoNode)
	reports = append(reports, comeBack(d, 3, tp, 0))
	wantLeader(t, d, tp, reports, id.NoNode) // only broker 2 knew of broker 4
	wantLeader(t, d, tp, append(reports, comeBack(d, 4, tp, 10)), 4)
}

func TestARestoredPartitionDoesNotWaitForLostBrokers(t *testing.T) {
	d, tp := restoredDraft(t, metadata.Restoration{Lost: []id.Node{1, 3, 4}})
	wantLeader(t, d, tp, []Report{comeBack(d, 2, tp, 10, 4)}, 2)
}

func TestARestoredTopicGrowsToWhatBrokersHold(t *testing.T) {
	d, tp := restoredDraft(t, metadata.Restoration{})
	tp.Partition = 2
	comeBack(d, 3, tp, 10)
	topic, p := d.Image().Partition(tp)
	if len(topic.Partitions) != 3 || !slices.Contains(p.Replicas, 3) || !d.Image().Restored(p) || !d.Image().Restored(topic.Partitions[1]) {
		t.Errorf("it has %d partitions, and the last is %+v", len(topic.Partitions), p)
	}
}

func TestABrokerJoinsOnlyTheLineThatItHasFollowed(t *testing.T) {
	d, _ := restoredDraft(t, metadata.Restoration{})
	register := func(recovery id.Recovery, holdings *clusterv1.Holdings) error {
		r := returning(1)
		r.Recovery, r.Holdings = uint64(recovery), holdings
		return CheckRegistration(d.Image(), r)
	}
	ours := d.Image().Recovery()
	check(t, errors.Join(register(ours, nil), register(id.NewRecovery(1), &clusterv1.Holdings{})))
	if err := register(0, nil); !errors.Is(err, ErrHoldingsWanted) {
		t.Errorf("with no holdings: %v", err)
	}
	for _, other := range []id.Recovery{ours ^ 1, id.NewRecovery(3)} {
		if err := register(other, &clusterv1.Holdings{}); !errcode.Of(err).Retriable() || !strings.Contains(err.Error(), "--number") {
			t.Errorf("after recovery %x: %v", other, err)
		}
	}
}

func TestARunningBrokerOutlivesControllersOfAnotherCluster(t *testing.T) {
	r := returning(1)
	r.ClusterId, r.ImageVersion = metadatatest.ID[id.Cluster]("lost").Bytes(), 1
	err := CheckRegistration(metadatatest.New(2).Image(), r)
	if !errcode.Of(err).Retriable() || !strings.Contains(err.Error(), "Recover a lost quorum") {
		t.Errorf("got %v", err)
	}
}

func TestAnUncommittedTailOfAHigherEpochDoesNotWinARestoredPartition(t *testing.T) {
	start := EpochEnd{Epoch: record.NoLeaderEpoch}
	deposed := Report{Node: 1, LastEpoch: 2, End: 6, Committed: 5, Earlier: []EpochEnd{{1, 5}, start}}
	other := Report{Node: 2, LastEpoch: 1, End: 8, Committed: 8, Earlier: []EpochEnd{start}}
	if best := bestRestored([]Report{deposed, other}); best.Node != 2 {
		t.Errorf("broker %d won over the one with committed records", best.Node)
	}
	other.Committed = 5
	if best := bestRestored([]Report{deposed, other}); best.Node != 1 {
		t.Errorf("broker %d won by its length alone", best.Node)
	}
}

func TestABrokerThatCameBackAfterItsRemovalIsAwaited(t *testing.T) {
	c := metadatatest.New(1, 2, 3)
	tp := id.TopicPartition{Topic: c.CreateTopic("t", 1, 1).ID}
	backup := New(c.Image(), func(id.Node) bool { return true })
	check(t, backup.Decommission(3, true))
	for _, flag := range []bool{true, false} {
		r, knows := metadata.Restoration{Recovery: id.NewRecovery(1)}, []int32{3}
		if flag {
			r.Added, knows = []id.Node{3}, nil
		}
		image, err := backup.Image().Restore(r)
		check(t, err)
		if slices.Contains(image.Awaited(), 3) != flag {
			t.Fatalf("with %+v, it awaits %v", r, image.Awaited())
		}
		d := New(image, func(id.Node) bool { return true })
		reports := []Report{comeBack(d, 1, tp, 0, knows...), comeBack(d, 2, tp, 0)}
		wantLeader(t, d, tp, reports, id.NoNode)
		wantLeader(t, d, tp, append(reports, comeBack(d, 3, tp, 10)), 3)
	}
}

func TestAMoveKeepsTheReplicaThatARestoredPartitionAdopts(t *testing.T) {
	d, tp := restoredDraft(t, metadata.Restoration{})
	reports := []Report{comeBack(d, 1, tp, 0), comeBack(d, 2, tp, 0)}
	check(t, d.move(tp, "t/0", nodes{2}))
	wantLeader(t, d, tp, append(reports, comeBack(d, 3, tp, 10)), 3)
	if _, p := d.Image().Partition(tp); !slices.Contains(p.ISR, 3) || len(p.Departed) > 0 {
		t.Errorf("the only copy is told to go: %+v", p)
	}
	_, err := d.base.Apply(d.base.Version()+1, d.Entry())
	check(t, err)
}

func TestNothingThatAnAwaitedBrokerMayHoldIsMadeAnew(t *testing.T) {
	d, tp := restoredDraft(t, metadata.Restoration{})
	comeBack(d, 1, tp, 0)
	comeBack(d, 2, tp, 0)
	grow := &clusterv1.GrowTopic{TopicId: tp.Topic.Bytes(), Partitions: 2}
	create := &clusterv1.CreateTopic{TopicId: metadatatest.ID[id.Topic]("new").Bytes(), Name: metadata.OffsetsTopic, Partitions: 1, Replicas: 1}
	for _, err := range []error{d.GrowTopic(grow), d.CreateTopic(create)} {
		if !errors.Is(err, errcode.LeaderNotAvailable) {
			t.Errorf("while broker 3 is awaited: %v", err)
		}
	}
	comeBack(d, 3, tp, 0)
	check(t, errors.Join(d.GrowTopic(grow), d.CreateTopic(create)))
}

func TestOnlyNamingTheHoldReleasesIt(t *testing.T) {
	d, tp := restoredDraft(t, metadata.Restoration{})
	check(t, d.ConfigureCluster(&clusterv1.ConfigureCluster{Replace: true}))
	if !d.Image().TopicByID(tp.Topic).Config.Held {
		t.Fatal("the topic is not held")
	}
	check(t, d.ConfigureCluster(&clusterv1.ConfigureCluster{Edits: []*clusterv1.SettingEdit{{Op: clusterv1.SettingEdit_OP_RESET, Key: metadata.HoldSetting}}}))
	if d.Image().TopicByID(tp.Topic).Config.Held {
		t.Error("the topic is still held")
	}
}

func TestARemovedBrokerThatHoldsALogIsInTheClusterAgain(t *testing.T) {
	d, tp := restoredDraft(t, metadata.Restoration{})
	check(t, d.Decommission(3, true))
	d.edit.PutBroker(metadata.Broker{ID: 3, State: metadata.Fenced, Standing: metadata.Removed, Disk: metadatatest.ID[id.Disk]("d")})
	comeBack(d, 3, tp, 10)
	if b := d.Image().Broker(3); b.Standing != metadata.Leaving {
		t.Errorf("it is %+v", b)
	}
}

func TestTheHoldStopsAutomaticUncleanElections(t *testing.T) {
	d, tp := restoredDraft(t, metadata.Restoration{})
	d.edit.PutTopic(tp.Topic, "t", map[string]string{"unclean.leader.election.enable": "true"})
	comeBack(d, 3, tp, 10)
	comeBack(d, 2, tp, 0)
	reports := []Report{comeBack(d, 1, tp, 5)}
	d.Fence(3, "it crashed")
	wantLeader(t, d, tp, reports, id.NoNode)
	d.edit.SetSettings(nil)
	wantLeader(t, d, tp, reports, 1)
}
