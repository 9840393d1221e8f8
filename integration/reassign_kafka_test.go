package integration

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

func TestKafkaAdminMovesCancelsAndElects(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withoutRebalancing())
	topic := c.createSlowToMove(1, 2)
	c.sluice("", "partition", "reassign", "--throttle=1KiB").expect(t, 0)
	admin, ours := kadm.NewClient(kafkaClient(t, c)), kadm.TopicsSet{topic: {0: {}}}
	alter := func(replicas ...int32) error {
		altered, err := admin.AlterPartitionAssignments(testContext(t), kadm.AlterPartitionAssignmentsReq{topic: {0: replicas}})
		must(t, err)
		c.awaitBrokersAgree()
		return altered[topic][0].Err
	}

	must(t, alter(2, 3))
	eventually(t, func() error {
		listed, err := admin.ListPartitionReassignments(testContext(t), ours)
		if m := listed[topic][0]; fmt.Sprint(m.Replicas, m.AddingReplicas, m.RemovingReplicas) != "[2 3 1] [3] [1]" {
			return fmt.Errorf("listed %+v (%w)", listed, err)
		}
		return nil
	})
	must(t, alter())
	c.awaitReplicas(topic, 1, 2)
	if err := alter(); !errors.Is(err, kerr.NoReassignmentInProgress) {
		t.Errorf("a second cancellation gave %v", err)
	}

	// A new order changes the preferred leader, and an election makes it lead.
	c.awaitISR(topic, 2)
	c.awaitBrokersAgree()
	leader, followers := c.roles(topic)
	must(t, alter(int32(followers[0]), int32(leader)))
	c.awaitSluice(0, "would-be-elected", "partition", "elect", "--all", "--dry-run")
	eventually(t, func() error {
		elected, err := admin.ElectLeaders(testContext(t), kadm.ElectPreferredReplica, nil)
		if result, ok := elected[topic][0]; !ok || result.Err != nil {
			return fmt.Errorf("elected %+v (%w)", elected, err)
		}
		return nil
	})
	c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return p.Leader == client.BrokerID(followers[0]) })
}

func checkAlterPartitionReassignments(t *testing.T, p kafkaTopic, v int16) {
	type partitions = []kmsg.AlterPartitionAssignmentsRequestTopicPartition
	for want, asked := range map[errcode.Code]partitions{
		errcode.None:                     {{Replicas: p.describe(p.name).Partitions[0].Replicas}},
		errcode.NoReassignmentInProgress: {{Replicas: nil}},
		errcode.InvalidReplicaAssignment: {{Replicas: []int32{}}},
		errcode.UnknownTopicOrPartition:  {{Partition: 1, Replicas: []int32{1}}},
	} {
		got := kafkaCall[*kmsg.AlterPartitionAssignmentsResponse](p.kafkaConn, &kmsg.AlterPartitionAssignmentsRequest{
			Version: v, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: "missing", Partitions: asked}, {Topic: p.name, Partitions: asked}},
		})
		kafkaWantCode(t, got.ErrorCode, errcode.None)
		kafkaWantCode(t, got.Topics[0].Partitions[0].ErrorCode, errcode.UnknownTopicOrPartition)
		kafkaWantCode(t, got.Topics[1].Partitions[0].ErrorCode, want)
	}
}

func checkListPartitionReassignments(t *testing.T, p kafkaTopic, v int16) {
	got := kafkaCall[*kmsg.ListPartitionReassignmentsResponse](p.kafkaConn, &kmsg.ListPartitionReassignmentsRequest{
		Version: v, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: p.name, Partitions: []int32{0, 1}}, {Topic: "missing"}},
	})
	kafkaWantCode(t, got.ErrorCode, errcode.None)
	kafkaEqual(t, "topics that are moving", len(got.Topics), 0)
}

func checkElectLeaders(t *testing.T, p kafkaTopic, v int16) {
	for kind := range int8(2) { // preferred and unclean
		got := kafkaCall[*kmsg.ElectLeadersResponse](p.kafkaConn, &kmsg.ElectLeadersRequest{
			Version: v, ElectionType: kind, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: p.name, Partitions: []int32{0, 1}}},
		})
		kafkaWantCode(t, got.Topics[0].Partitions[0].ErrorCode, errcode.ElectionNotNeeded)
		kafkaWantCode(t, got.Topics[0].Partitions[1].ErrorCode, errcode.UnknownTopicOrPartition)
	}
}
