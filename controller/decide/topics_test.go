package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func draftOn(c *metadatatest.Cluster) *Draft {
	return New(c.Image(), func(id.Node) bool { return true })
}

func newTopic(name string, partitions, replicas int32, settings ...string) *clusterv1.CreateTopic {
	request := &clusterv1.CreateTopic{
		TopicId: metadatatest.ID[id.Topic](name).Bytes(), Name: name, Partitions: partitions, Replicas: replicas, Settings: map[string]string{},
	}
	for pair := range slices.Chunk(settings, 2) {
		request.Settings[pair[0]] = pair[1]
	}
	return request
}

func placed(lists ...[]int32) *clusterv1.CreateTopic {
	request := newTopic("t", -1, -1)
	for _, list := range lists {
		request.Placement = append(request.Placement, &clusterv1.ReplicaList{Nodes: list})
	}
	return request
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRefusedTopicsChangeNothing(t *testing.T) {
	c := metadatatest.New(1, 2, 3)
	c.CreateTopic("taken", 1, 1)
	c.SetState(3, metadata.Fenced)
	for _, test := range []struct {
		request *clusterv1.CreateTopic
		code    errcode.Code
		text    string
	}{
		{newTopic("taken", 1, 1), errcode.TopicAlreadyExists, `"taken" already exists`},
		{newTopic("a/b", 1, 1), errcode.InvalidTopic, `contains '/'`},
		{newTopic("t", 0, 1), errcode.InvalidPartitions, "at least 1 partition, not 0"},
		{newTopic("t", 1<<31-1, 1), errcode.InvalidPartitions, "at most 50000"},
		{newTopic("t", 1, 0), errcode.InvalidReplicationFactor, "from 1 to 16 replicas, not 0"},
		{newTopic("t", 1, 4), errcode.InvalidReplicationFactor, "the cluster has 3"},
		{newTopic("t", 1, 2, "min.insync.replicas", "3"), errcode.InvalidConfig, "replica count, which is 2"},
		{newTopic("t", 1, 1, "retention.ms", "soon"), errcode.InvalidConfig, "from -1 up"},
		{newTopic("t", 1, 1, "min.compaction.lag.ms", "9", "max.compaction.lag.ms", "8"), errcode.InvalidConfig, "cannot be above"},
		{placed([]int32{}), errcode.InvalidReplicaAssignment, "not 0"},
		{placed([]int32{1, 1}), errcode.InvalidReplicaAssignment, "twice"},
		{placed([]int32{1, 9}), errcode.InvalidReplicaAssignment, "broker 9, which has never registered"},
		{placed([]int32{1, 2}, []int32{1}), errcode.InvalidReplicaAssignment, "other partitions 2"},
		{placed([]int32{3}), errcode.InvalidReplicaAssignment, "no active broker"},
	} {
		d := draftOn(c)
		if err := d.CreateTopic(test.request); errcode.Of(err) != test.code || !strings.Contains(err.Error(), test.text) || d.Entry() != nil {
			t.Errorf("%v: got %v and the entry %v, want %s with %q", test.request, err, d.Entry(), test.code, test.text)
		}
	}
}

func TestGrowth(t *testing.T) {
	d, topic := draftOn(metadatatest.New(1, 2, 3)), newTopic("t", 2, 2)
	check(t, d.CreateTopic(topic))
	grow := func(total int32, placement *clusterv1.CreateTopic) errcode.Code {
		return errcode.Of(d.GrowTopic(&clusterv1.GrowTopic{TopicId: topic.GetTopicId(), Partitions: total, Placement: placement.GetPlacement()}))
	}
	got := []errcode.Code{grow(2, nil), grow(1, nil), grow(4, placed([]int32{1, 2})), grow(3, placed([]int32{1})), grow(3, placed([]int32{3, 2})), grow(6, nil)}
	want := []errcode.Code{errcode.InvalidPartitions, errcode.InvalidPartitions, errcode.InvalidReplicaAssignment, errcode.InvalidReplicaAssignment, 0, 0}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, b := range d.Image().Brokers() {
		if load := d.Image().Load(b.ID); load != (metadata.Load{Replicas: 4, Preferred: 2, Leading: 2}) {
			t.Errorf("broker %d has %+v", b.ID, load)
		}
	}
}

func TestSettingsAreEditedAllOrNone(t *testing.T) {
	c := metadatatest.New(1)
	topic := c.CreateTopic("t", 1, 1, "flush.ms=5")
	for _, test := range []struct{ edits, want string }{
		{"SET retention.ms 7", "map[flush.ms:5 retention.ms:7]"},
		{"REPLACE, SET retention.ms 7", "map[retention.ms:7]"},
		{"RESET flush.ms, RESET segment.ms", "map[]"},
		{"APPEND cleanup.policy compact,delete", "map[cleanup.policy:delete,compact flush.ms:5]"},
		{"SUBTRACT cleanup.policy delete", "map[cleanup.policy: flush.ms:5]"},
		{"APPEND cleanup.policy shred", "INVALID_CONFIG"},
		{"APPEND flush.ms 1", "INVALID_CONFIG"},
		{"RESET no.such.setting", "INVALID_CONFIG"},
		{"SET retention.ms 7, SET min.insync.replicas 2", "INVALID_CONFIG"},
		{"SET flush.ms 1, SET flush.ms 2", "INVALID_REQUEST"},
		{"UNSPECIFIED flush.ms 1", "INVALID_REQUEST"},
	} {
		edits, replace := strings.CutPrefix(test.edits, "REPLACE, ")
		request := &clusterv1.ConfigureTopic{TopicId: topic.ID.Bytes(), Replace: replace}
		for edit := range strings.SplitSeq(edits, ", ") {
			words := append(strings.Fields(edit), "")
			request.Edits = append(request.Edits, &clusterv1.SettingEdit{
				Op: clusterv1.SettingEdit_Op(clusterv1.SettingEdit_Op_value["OP_"+words[0]]), Key: words[1], Value: words[2],
			})
		}
		d := draftOn(c)
		err := d.ConfigureTopic(request)
		got := fmt.Sprint(d.Image().Topic("t").Settings)
		if err != nil && d.Entry() == nil {
			got = errcode.Of(err).String()
		}
		if got != test.want {
			t.Errorf("%s: got %s (%v), want %s", test.edits, got, err, test.want)
		}
	}
}

func brokersInRacks(racks string) *metadatatest.Cluster {
	c := metadatatest.New()
	for i, rack := range racks {
		c.Register(id.Node(i+1), func(b *metadata.Broker) { b.Rack = strings.Trim(string(rack), "-") })
	}
	return c
}

// gaps returns by how much the busiest broker exceeds the idlest.
func gaps(image *metadata.Image) (replicas, leaders int) {
	var held, led []int
	for _, b := range image.Brokers() {
		held, led = append(held, image.Load(b.ID).Replicas), append(led, image.Load(b.ID).Leading)
	}
	return slices.Max(held) - slices.Min(held), slices.Max(led) - slices.Min(led)
}

func TestPlacementIsEvenWithinAndAcrossTopics(t *testing.T) {
	for _, racks := range []string{"---", "----", "-----", "-------", "aabbcc", "abcabcabc", "abab"} {
		for replicas := int32(1); replicas <= 3; replicas++ {
			for _, partitions := range []int32{1, 2, 7, 30} {
				d := draftOn(brokersInRacks(racks))
				for i := range 12 {
					check(t, d.CreateTopic(newTopic(fmt.Sprint("t", i), partitions, replicas)))
					if replicaGap, leaderGap := gaps(d.Image()); replicaGap > 2 || leaderGap > 1 {
						t.Fatalf("racks %s, %d topics of %d x %d: replicas differ by %d and leaders by %d", racks, i+1, partitions, replicas, replicaGap, leaderGap)
					}
				}
			}
		}
	}
}

func TestReplicasSpanAsManyRacksAsTheyCan(t *testing.T) {
	for racks, want := range map[string]int{"aabbcc": 3, "aaaabc": 3, "aaab": 2} {
		d := draftOn(brokersInRacks(racks))
		check(t, d.CreateTopic(newTopic("t", 24, 3)))
		for _, p := range d.Image().Partitions() {
			used := map[string]bool{}
			for _, node := range p.Replicas {
				used[d.Image().Broker(node).Rack] = true
			}
			if len(used) != want || !nodes(p.Replicas).distinct() {
				t.Fatalf("racks %s: the replicas %v are in %v", racks, p.Replicas, slices.Sorted(maps.Keys(used)))
			}
		}
	}
}

func TestAFailedBrokersLeadersFallOnAllOthers(t *testing.T) {
	d := draftOn(brokersInRacks("------"))
	check(t, d.CreateTopic(newTopic("t", 60, 3)))
	d.Fence(1, "")
	for node := id.Node(2); node <= 6; node++ {
		if leading := d.Image().Load(node).Leading; leading < 11 || leading > 13 {
			t.Errorf("broker %d leads %d of 60 partitions", node, leading)
		}
	}
}

func TestTheLargestClusterFitsInAnEntry(t *testing.T) {
	d := draftOn(metadatatest.New(1))
	for i := range metadata.MaxPartitions / metadata.MaxTopicPartitions {
		check(t, d.CreateTopic(newTopic(fmt.Sprint("t", i), metadata.MaxTopicPartitions, 1)))
	}
	if err := d.CreateTopic(newTopic("more", 1, 1)); errcode.Of(err) != errcode.PolicyViolation {
		t.Errorf("one partition over the limit gave %v", err)
	}
	const most = 1<<31 - 1
	all := slices.Repeat([]int32{most}, metadata.MaxReplicas)
	largest := &clusterv1.Record{Kind: &clusterv1.Record_Partitions{Partitions: &clusterv1.PartitionsRecord{
		TopicId: make([]byte, 16),
		Partitions: []*clusterv1.PartitionRecord{{
			Partition: most, Replicas: all, Isr: all[2:], Eligible: all[:1], LastKnown: all[:1], Leader: most, LeaderEpoch: most, Version: most, MinIsr: 16,
		}},
	}}}
	if size := proto.Size(&clusterv1.Entry{Records: []*clusterv1.Record{largest}}) * metadata.MaxPartitions; size > metadata.MaxEntrySize {
		t.Errorf("an entry can have %d bytes", size)
	}
}

// BenchmarkFence decides and applies the death of one of three brokers that hold 30,000 partitions.
func BenchmarkFence(b *testing.B) {
	c := metadatatest.New(1, 2, 3)
	for i := range 3000 {
		c.CreateTopic(fmt.Sprint("t", i), 10, 3)
	}
	for b.Loop() {
		d := draftOn(c)
		d.Fence(1, "")
		if _, err := c.Image().Apply(c.Image().Version()+1, d.Entry()); err != nil {
			b.Fatal(err)
		}
	}
}
