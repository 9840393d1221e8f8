package controller

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/leaks"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func TestMain(m *testing.M) {
	leaks.Main(m,
		// Raft never answers a future that was still queued when it shut down.
		goleak.IgnoreTopFunction("github.com/hashicorp/raft.(*deferError).Error"),
	)
}

// follow reads a stream into an image until the image passes a test.
func follow(stream clusterv1.ControlService_SessionClient, image *metadata.Image, enough func(*metadata.Image) bool) *metadata.Image {
	var snapshot []byte
	for !enough(image) {
		switch m := must(stream.Recv()); {
		case m.GetSnapshot() != nil:
			if snapshot = append(snapshot, m.GetSnapshot().GetData()...); m.GetSnapshot().GetLast() {
				image = must(metadata.Unmarshal(snapshot))
			}
		case m.GetCommitted() != nil:
			image = must(image.Apply(id.ImageVersion(m.GetCommitted().GetVersion()), m.GetCommitted().GetEntry()))
		}
	}
	return image
}

func (c *cluster) createTopic(name string, partitions, replicas int32) {
	c.change(&clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_CreateTopic{CreateTopic: &clusterv1.CreateTopic{
		TopicId: id.New[id.Topic]().Bytes(), Name: name, Partitions: partitions, Replicas: replicas,
	}}})
}

func TestAStandByPointsToTheActiveController(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 101, 102, 103)
	c.converge()
	broker := c.listen(1)
	// The lead may move between any two calls.
	c.await("a stand-by names the active controller in every answer", func() bool {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		active := c.active()
		other := c.besides(active)
		pointsThere := func(refusal *clusterv1.Error) bool {
			return errcode.Code(refusal.GetCode()) == errcode.NotController && refusal.GetActiveController() == c.addresses[active]
		}
		first, _ := c.session(ctx, other, broker).Recv() // nil if the stream ended with a term
		return pointsThere(first.GetRejected()) &&
			pointsThere(must(c.nodes[other].client.Change(ctx, &clusterv1.ChangeRequest{})).GetError()) &&
			id.Node(must(c.nodes[other].client.Quorum(ctx, &clusterv1.QuorumRequest{})).GetActive()) == active
	})
}

func TestADeadBrokerIsFencedWithoutWaitingForItsTimeout(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 101) // of several, a stall could depose the one that has the streams
	life, die := context.WithCancel(t.Context())
	defer die()
	port := c.listen(1)
	must(c.session(life, c.active(), port).Recv())
	watcher := c.session(t.Context(), c.active(), c.listen(2))
	image := follow(watcher, metadata.Empty(), func(im *metadata.Image) bool { return len(im.Brokers()) == 2 })
	c.createTopic("orders", 2, 2)

	died := time.Now()
	die()
	_ = port.Close()
	image = follow(watcher, image, func(im *metadata.Image) bool { return im.Broker(1).State == metadata.Fenced })
	t.Logf("the other broker knew after %s", time.Since(died))
	if load := image.Load(2); load.Leading != 2 {
		t.Errorf("broker 2 has %+v, want it to lead both partitions", load)
	}
	c.await("the election is logged", func() bool {
		return strings.Contains(c.log.String(), `partition=orders/0 cause=broker_fenced reason="broker 1 was fenced: its process has ended" leader=2 old_leader=1 epoch=1 isr=[2] old_isr="[1 2]"`)
	})
}

func TestABrokerThatDoesNotReadIsDroppedAndGetsASnapshot(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 101)
	port := c.listen(1)
	stream := c.session(t.Context(), c.active(), port)
	must(stream.Recv())
	c.createTopic("big", metadata.MaxTopicPartitions, 1) // more than the stream's window
	c.createTopic("bigger", metadata.MaxTopicPartitions, 1)
	for range 2 * outboxSize {
		if stream.Send(&clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Heartbeat{Heartbeat: &clusterv1.Heartbeat{}}}) != nil {
			break
		}
	}
	c.await("it is dropped", func() bool { return strings.Contains(c.log.String(), "reads its metadata too slowly") })
	c.allocate()
	var err error
	for err == nil {
		_, err = stream.Recv()
	}
	if !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}

	image := follow(c.session(t.Context(), c.active(), port), metadata.Empty(), func(im *metadata.Image) bool { return im.Version() > 0 })
	if image.PartitionCount() != 2*metadata.MaxTopicPartitions || int64(image.NextProducerID()) != c.nextBlock || image.Broker(1).Epoch != 1 {
		t.Errorf("got %d partitions, producer id %d and %+v", image.PartitionCount(), image.NextProducerID(), image.Broker(1))
	}
}
