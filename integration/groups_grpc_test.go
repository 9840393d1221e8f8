package integration

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// groupPair settles two members on a topic of two partitions.
func groupPair(door groupDoor, topic *sluicev1.Topic, second *sluicev1.Enrol) (x, y *groupMember) {
	door.c.t.Helper()
	x = door.enrol(&sluicev1.Enrol{MemberId: "x"}, topic.GetName())
	x.gets(0, 1)
	y = door.enrol(second, topic.GetName())
	y.gets()
	x.gets(0)
	x.gets(0)
	y.gets(1)
	return x, y
}

func TestGroupMemberIsReplacedWhenItsStreamCloses(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, door := c.grpcTopic(nil, []int32{1}, []int32{2}), c.groupDoor(1, topicName(t))
	x, y := groupPair(door, topic, &sluicev1.Enrol{MemberId: "y"})
	must(t, y.commit(topic, 1, 7))
	grpcWantStatus(t, x.commit(topic, 1, 8), codes.FailedPrecondition, errcode.StaleMemberEpoch, "has not owned")
	grpcWantStatus(t, door.commit("", 0, topic, 1, 8), codes.FailedPrecondition, errcode.NonEmptyGroup, "still has members")

	y.drop()
	x.gets(0, 1)
	grpcWantStatus(t, y.commit(topic, 1, 9), codes.FailedPrecondition, errcode.UnknownMemberID, "must join again")
	grpcWantEqual(t, door.offsets(), 7)

	_, err := c.grpcStubs(1).AddPartitions(testContext(t), &sluicev1.AddPartitionsRequest{Topic: topic.GetName(), Total: 3})
	must(t, err)
	x.gets(0, 1, 2)

	must(t, x.Send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Leave{Leave: &sluicev1.Leave{}}}))
	if _, err := x.Recv(); !errors.Is(err, io.EOF) {
		t.Fatalf("after a Leave the stream gives %v", err)
	}
	list, err := door.ListGroups(testContext(t), &sluicev1.ListGroupsRequest{})
	must(t, err)
	i := slices.IndexFunc(list.GetGroups(), func(g *sluicev1.GroupSummary) bool { return g.GetGroup() == door.name })
	grpcWantEqual(t, []string{list.GetGroups()[i].GetType(), list.GetGroups()[i].GetState()}, "consumer", "Empty")

	must(t, door.commit("", 0, topic, 0, 3))
	_, err = door.DeleteOffsets(testContext(t), &sluicev1.DeleteOffsetsRequest{
		Group: door.name, Partitions: []*sluicev1.TopicPartitions{{TopicId: topic.GetId(), Partitions: []int32{1}}},
	})
	must(t, err)
	grpcWantEqual(t, door.offsets(), 3)
	_, err = door.DeleteGroup(testContext(t), &sluicev1.DeleteGroupRequest{Group: door.name})
	must(t, err)
	_, err = door.describe()
	grpcWantStatus(t, err, codes.NotFound, errcode.GroupIDNotFound, "there is no group")
}

func TestGroupStaticMemberOutlivesItsStream(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, door := c.grpcTopic(nil, []int32{1}, []int32{2}), c.groupDoor(1, topicName(t))
	x, y := groupPair(door, topic, &sluicev1.Enrol{MemberId: "y", InstanceId: "pod"})
	must(t, y.CloseSend())
	if _, err := y.Recv(); !errors.Is(err, io.EOF) {
		t.Fatalf("after a close the stream gives %v", err)
	}
	must(t, x.Send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Heartbeat{Heartbeat: &sluicev1.Heartbeat{Token: 42}}}))
	next, err := x.Recv()
	must(t, err)
	grpcWantEqual(t, []int64{next.GetHeartbeat().GetToken()}, 42) // and no assignment before it

	silent := door.enrol(&sluicev1.Enrol{MemberId: "y2", InstanceId: "pod", SessionTimeoutMs: 500}, topic.GetName())
	for err == nil {
		_, err = silent.Recv()
	}
	grpcWantStatus(t, err, codes.FailedPrecondition, errcode.UnknownMemberID, "was silent for its session timeout of 500ms")
	x.gets(0, 1)
}

func TestGroupStreamMembersKeepTheirPartitionsWhenTheCoordinatorMoves(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withSetting("auto.leader.rebalance.enable", "false"))
	topic, door := c.grpcTopic(nil, []int32{1}, []int32{2}), c.groupDoor(1, "moving")
	x, y := groupPair(door, topic, &sluicev1.Enrol{MemberId: "y"})
	for offset, end := range []func(...id.Node){c.stop, c.kill} {
		must(t, y.commit(topic, 1, int64(offset)))
		gone := door.broker
		end(gone)
		if _, err := x.Recv(); err == nil || errors.Is(err, io.EOF) {
			t.Fatalf("the stream of a coordinator that is gone gives %v", err)
		}
		c.start(gone)
		door = c.groupDoor(gone%3+1, door.name)
		c.awaitISR(metadata.OffsetsTopic, 3)
		grpcWantEqual(t, door.offsets(), int64(offset))
		for partition, m := range []*groupMember{x, y} {
			epoch := m.epoch
			*m = *door.enrol(&sluicev1.Enrol{MemberId: m.id, MemberEpoch: epoch}, topic.GetName())
			m.gets(int32(partition))
			grpcWantEqual(t, []int32{m.epoch}, epoch)
		}
	}
}

func TestGroupGoesOnFromItsOffsetsOnTheOtherDoor(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, door := c.grpcTopic(nil, []int32{1}), c.groupDoor(1, topicName(t))
	c.send(c.producer(), topic.GetName(), "a", "b", "c")
	x := door.enrol(&sluicev1.Enrol{MemberId: "x"}, topic.GetName())
	x.gets(0)
	must(t, x.commit(topic, 0, 2))
	must(t, x.CloseSend())
	_, _ = x.Recv()

	cl := kafkaClient(t, c, kgo.ConsumerGroup(door.name), kgo.ConsumeTopics(topic.GetName()), kgo.DisableAutoCommit())
	fetches := cl.PollFetches(testContext(t))
	must(t, fetches.Err())
	kafkaEqual(t, "first value", string(fetches.Records()[0].Value), "c")
	must(t, cl.CommitUncommittedOffsets(testContext(t)))
	described, err := door.describe()
	must(t, err)
	kafkaEqual(t, "type", described.GetSummary().GetType(), "classic")
	kafkaEqual(t, "partitions", described.GetMembers()[0].GetPartitions()[0].GetPartitions(), []int32{0})
	_, err = door.enrol(&sluicev1.Enrol{MemberId: "y"}, topic.GetName()).Recv()
	grpcWantStatus(t, err, codes.FailedPrecondition, errcode.InconsistentGroupProtocol, "must all stop")
	cl.Close()

	door.enrol(&sluicev1.Enrol{MemberId: "y"}, topic.GetName()).gets(0)
	grpcWantEqual(t, door.offsets(), 3)
}

func TestGroupOffsetsTopicCannotBeChangedByClients(t *testing.T) {
	t.Parallel()
	c, name := sharedCluster(t), metadata.OffsetsTopic
	c.groupDoor(1, topicName(t))
	leader, _ := c.roles(name)
	stubs, ctx := c.grpcStubs(leader), testContext(t)
	c.groupOn(leader, topicName(t))
	described, err := stubs.DescribeTopic(ctx, &sluicev1.DescribeTopicRequest{Topic: name})
	must(t, err)
	kafkaEqual(t, "replicas", len(described.GetTopic().GetPartitions()[0].GetReplicas()), 3)
	grpcWantError(t, c.grpcProducer(leader, described.GetTopic()).write(0, grpcBatch("x")).GetError(), errcode.InvalidTopic, "cannot write to")
	_, err = stubs.DeleteTopic(ctx, &sluicev1.DeleteTopicRequest{Topic: name})
	grpcWantStatus(t, err, codes.InvalidArgument, errcode.InvalidTopic, "cannot delete")

	p := kafkaTopic{kafkaConn: kafkaDial(t, c, leader), name: name}
	for what, code := range map[string]int16{
		"write":  p.produce(12, kafkaBatch("x")).ErrorCode,
		"create": kafkaCall[*kmsg.CreateTopicsResponse](p.kafkaConn, p.createRequest(7, metadata.TransactionsTopic)).Topics[0].ErrorCode,
		"delete": kafkaCall[*kmsg.DeleteTopicsResponse](p.kafkaConn, &kmsg.DeleteTopicsRequest{TopicNames: []string{name}}).Topics[0].ErrorCode,
		"grow": kafkaCall[*kmsg.CreatePartitionsResponse](p.kafkaConn, &kmsg.CreatePartitionsRequest{
			Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: 99}},
		}).Topics[0].ErrorCode,
		"delete records": kafkaCall[*kmsg.DeleteRecordsResponse](p.kafkaConn, &kmsg.DeleteRecordsRequest{
			Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: -1}}}},
		}).Topics[0].Partitions[0].ErrorCode,
		"reset settings": kafkaCall[*kmsg.AlterConfigsResponse](p.kafkaConn, &kmsg.AlterConfigsRequest{
			Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}},
		}).Resources[0].ErrorCode,
	} {
		kafkaEqual(t, what, errcode.Code(code), errcode.InvalidTopic)
	}
}
