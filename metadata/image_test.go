package metadata_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func partition(t *metadata.Topic, n id.Partition) id.TopicPartition {
	return id.TopicPartition{Topic: t.ID, Partition: n}
}

// TestRandomHistories checks that old images never change, that snapshots restore them, and that Diff finds
// exactly what a full comparison does.
func TestRandomHistories(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random, c := rand.New(rand.NewPCG(seed, 0)), metadatatest.New(1, 2, 3)
	var images []*metadata.Image
	var snapshots [][]byte
	for range 600 {
		name := fmt.Sprint("t", random.IntN(200))
		switch topic, choice := c.Image().Topic(name), random.IntN(10); {
		case topic == nil:
			c.CreateTopic(name, 1+random.IntN(3), 3)
		case choice < 2:
			c.DeleteTopic(name)
		case choice < 4:
			c.Configure(name, fmt.Sprint("flush.ms=", random.IntN(2)))
		case choice < 5:
			c.Register(1, func(b *metadata.Broker) { b.TopicDefaults = map[string]string{"flush.ms": fmt.Sprint(random.IntN(2))} })
		default:
			c.Elect(partition(topic, id.Partition(random.IntN(len(topic.Partitions)))), id.Node(1+random.IntN(3)))
		}
		images, snapshots = append(images, c.Image()), append(snapshots, c.Image().Marshal())
	}
	for range 100 {
		i := random.IntN(len(images))
		earlier, later, restored := images[random.IntN(i+1)], images[i], must(metadata.Unmarshal(snapshots[i]))
		if !bytes.Equal(later.Marshal(), snapshots[i]) || describe(restored) != describe(later) {
			t.Fatalf("image %d has changed, or is not what its snapshot restores", later.Version())
		}
		want := fmt.Sprint(slowDiff(earlier, later))
		if got, viaSnapshot := fmt.Sprint(metadata.Diff(earlier, later)), fmt.Sprint(metadata.Diff(earlier, restored)); got != want || viaSnapshot != want {
			t.Fatalf("from %d to %d:\n got %s\n and %s\nwant %s", earlier.Version(), later.Version(), got, viaSnapshot, want)
		}
	}
}

func slowDiff(earlier, later *metadata.Image) (delta metadata.Delta) {
	for tp, p := range later.Partitions() {
		if t, was := earlier.Partition(tp); was == nil || fmt.Sprint(was) != fmt.Sprint(p) || !reflect.DeepEqual(t.Config, later.TopicByID(tp.Topic).Config) {
			delta.Changed = append(delta.Changed, tp)
		}
	}
	for t := range earlier.Topics() {
		if later.TopicByID(t.ID) == nil {
			delta.Removed = append(delta.Removed, t.ID)
		}
	}
	return delta
}

// describe writes out an image in the fields that format 1 has.
func describe(im *metadata.Image) string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	add("cluster %s version=%d partitions=%d next-producer=%d", im.Cluster(), im.Version(), im.PartitionCount(), im.NextProducerID())
	for _, b := range im.Brokers() {
		load := im.Load(b.ID)
		add("broker %d epoch=%d first=%d %s stopping=%v rack=%q timeout=%s disk=%s process=%s at=%s,%s,%s,%s defaults=%v load=%d,%d,%d",
			b.ID, b.Epoch, b.FirstEpoch, b.State, b.Stopping, b.Rack, b.SessionTimeout, b.Disk, b.Process,
			b.PeerAddress, b.GRPCAddress, b.KafkaAddress, b.HTTPAddress, b.TopicDefaults, load.Replicas, load.Preferred, load.Leading)
	}
	for t := range im.Topics() {
		add("topic %s id=%s settings=%v flush=%s segment=%d", t.Name, im.Topic(t.Name).ID, t.Settings, t.Config.FlushInterval, t.Config.SegmentBytes)
		for i, p := range t.Partitions {
			add("topic %s/%d replicas=%v isr=%v eligible=%v last-known=%v leader=%d epoch=%d version=%d min=%d",
				t.Name, i, p.Replicas, p.ISR, p.Eligible, p.LastKnown, p.Leader, p.LeaderEpoch, p.Version, p.MinISR)
		}
	}
	for stone := range im.Tombstones() {
		add("tombstone %s after=%d holders=%v", stone.Topic, stone.After, stone.Holders)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n") + "\n"
}

func TestOnlyATombstoneMeansDeleted(t *testing.T) {
	c := metadatatest.New(1)
	first := c.CreateTopic("orders", 1, 1)
	c.DeleteTopic("orders")
	second := c.CreateTopic("orders", 1, 1)
	im := c.Image()
	if !im.Deleted(first.ID) || im.Deleted(second.ID) || im.Deleted(id.New[id.Topic]()) || metadata.Empty().Deleted(first.ID) {
		t.Error("only the first topic is deleted, and only in an image that has its tombstone")
	}
	if im.Topic("orders").ID != second.ID || im.TopicByID(first.ID) != nil || im.Load(1).Replicas != 1 {
		t.Errorf("got\n%s", describe(im))
	}
}

func TestBadEntriesAreRefusedWhole(t *testing.T) {
	c := metadatatest.New(1, 2)
	orders := c.CreateTopic("orders", 1, 1)
	c.SetState(2, metadata.Fenced)
	im := c.Change(func(e *metadata.Edit) { e.SetNextProducerID(5) })
	before := describe(im)
	entryOf := func(change func(*metadata.Edit)) *clusterv1.Entry {
		e := im.Edit()
		e.PutTopic(metadatatest.ID[id.Topic]("fine"), "fine", nil)
		change(e)
		return e.Entry()
	}
	with := func(r *clusterv1.Record) *clusterv1.Entry {
		return &clusterv1.Entry{Format: 1, BaseVersion: uint64(im.Version()), Records: []*clusterv1.Record{r}}
	}
	for want, entry := range map[string]*clusterv1.Entry{
		"run a newer release":    {Format: 2, BaseVersion: uint64(im.Version())},
		"names no format":        {},
		"does not know its kind": with(&clusterv1.Record{}),
		"already has the id":     entryOf(func(e *metadata.Edit) { e.SetCluster(id.New[id.Cluster]()) }),
		"goes back from 5 to 4":  entryOf(func(e *metadata.Edit) { e.SetNextProducerID(4) }),
		"goes back from fenced":  entryOf(func(e *metadata.Edit) { e.PutBroker(metadata.Broker{ID: 2, Epoch: 2, State: metadata.Active}) }),
		"the other is taken":     entryOf(func(e *metadata.Edit) { e.PutTopic(id.New[id.Topic](), "orders", nil) }),
		"has no replicas":        entryOf(func(e *metadata.Edit) { e.PutPartition(partition(orders, 1), metadata.Partition{}) }),
		"to version -1 in leader": entryOf(func(e *metadata.Edit) {
			e.PutPartition(partition(orders, 0), metadata.Partition{Replicas: []id.Node{1}, Version: -1})
		}),
		"neither exists": with(&clusterv1.Record{Kind: &clusterv1.Record_Partitions{Partitions: &clusterv1.PartitionsRecord{
			TopicId: orders.ID.Bytes(), Partitions: []*clusterv1.PartitionRecord{{Partition: -1}},
		}}}),
	} {
		if _, err := im.Apply(99, entry); err == nil || !strings.Contains(err.Error(), want) || describe(im) != before {
			t.Errorf("got %v, want %q and no change", err, want)
		}
	}
	if _, err := im.Apply(99, c.Log()[1].GetEntry()); !errors.Is(err, metadata.ErrStale) {
		t.Errorf("an entry decided from an older image gave %v", err)
	}
}

func largeCluster(topics int) (*metadata.Image, *clusterv1.Entry, id.TopicPartition) {
	c := metadatatest.New(1, 2, 3)
	for i := range topics {
		c.CreateTopic(fmt.Sprint("t", i), 10, 3)
	}
	image, tp := c.Image(), partition(c.Image().Topic("t0"), 0)
	c.Elect(tp, 2)
	return image, c.Log()[len(c.Log())-1].GetEntry(), tp
}

func TestCostFollowsTheChangeNotTheCluster(t *testing.T) {
	allocations := func(topics int) float64 {
		image, entry, tp := largeCluster(topics)
		if n := testing.AllocsPerRun(10, func() { image.Partition(tp); image.Topic("t0") }); n != 0 {
			t.Errorf("a look-up allocates %v times", n)
		}
		return testing.AllocsPerRun(10, func() { metadata.Diff(image, must(image.Apply(image.Version()+1, entry))) })
	}
	if small, large := allocations(1), allocations(3000); large > small+2 {
		t.Errorf("an election allocates %v times among 10 partitions and %v times among 30,000", small, large)
	}
}

// BenchmarkApply applies and diffs one election among 30,000 partitions.
func BenchmarkApply(b *testing.B) {
	image, entry, _ := largeCluster(3000)
	for b.Loop() {
		metadata.Diff(image, must(image.Apply(image.Version()+1, entry)))
	}
}
