package integration

import (
	"context"
	"errors"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// moveTopic moves every partition of a topic to the same brokers, and waits until they are there.
func (c *cluster) moveTopic(topic string, to ...client.BrokerID) {
	c.t.Helper()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		described, err := admin.DescribeTopic(ctx, topic)
		if err != nil {
			return err
		}
		var wanted []client.Reassignment
		for _, p := range described.Partitions {
			wanted = append(wanted, client.Reassignment{TopicPartition: client.TopicPartition{Topic: topic, Partition: p.Partition}, Replicas: to})
		}
		results, err := admin.Reassign(ctx, wanted, client.ReassignOptions{})
		for _, result := range results {
			err = errors.Join(err, result.Err)
		}
		return err
	})
	c.awaitReplicas(topic, to...)
	c.awaitBrokersAgree()
}

func TestPartitionsAndCoordinatorsMoveAwayAndBackUnderLoad(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	busy, consumed := c.createTopic(2, 3), c.grpcTopic(nil, []int32{1})
	member := c.groupDoor(1, "moving").enrol(&sluicev1.Enrol{MemberId: "x"}, consumed.GetName())
	member.gets(0)
	must(t, member.commit(consumed, 0, 7))
	load := c.startLoad(busy, 2)

	for _, to := range [][]client.BrokerID{{1}, {2, 3}, {1}, {2}, {3, 1, 2}} {
		c.moveTopic(busy, to...)
		c.moveTopic(metadata.OffsetsTopic, to...)
		var stored *sluicev1.FetchOffsetsResponse
		eventually(t, func() (err error) { // the coordinator that was found may be about to learn of its move
			stored, err = c.groupDoor(1, "moving").FetchOffsets(testContext(t), &sluicev1.FetchOffsetsRequest{Group: "moving", Stable: true})
			return err
		})
		if offsets := stored.GetOffsets(); len(offsets) != 1 || offsets[0].GetOffset() != 7 {
			t.Fatalf("on brokers %v the group has %v, want offset 7", to, offsets)
		}
		load.awaitProgress()
	}

	c.kill(3)
	c.moveTopic(busy, 1, 2)
	c.start(3)
	c.awaitDeleted(busy, 3)
	load.finish()
}
