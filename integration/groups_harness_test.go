package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// groupDoor is a group and the gRPC stubs of its coordinator.
type groupDoor struct {
	sluicev1.GroupServiceClient
	c      *cluster
	name   string
	broker id.Node
}

// groupDoor waits until a coordinator serves the group, as the broker asked sees it.
func (c *cluster) groupDoor(asked id.Node, name string) groupDoor {
	c.t.Helper()
	door, ctx := groupDoor{c: c, name: name}, testContext(c.t)
	finder := sluicev1.NewGroupServiceClient(c.grpcStubs(asked).conn)
	eventually(c.t, func() error {
		found, err := finder.FindCoordinator(ctx, &sluicev1.FindCoordinatorRequest{Kind: sluicev1.CoordinatorKind_COORDINATOR_KIND_GROUP, Key: name})
		if err != nil {
			return err
		}
		door.broker = id.Node(found.GetBroker())
		door.GroupServiceClient = sluicev1.NewGroupServiceClient(c.grpcStubs(door.broker).conn)
		_, err = door.FetchOffsets(ctx, &sluicev1.FetchOffsetsRequest{Group: name})
		return err
	})
	return door
}

// groupOn returns a new group that the given broker coordinates.
func (c *cluster) groupOn(broker id.Node, prefix string) groupDoor {
	c.t.Helper()
	for i := 0; ; i++ {
		if door := c.groupDoor(broker, fmt.Sprint(prefix, "-", i)); door.broker == broker {
			return door
		}
	}
}

func (d groupDoor) describe() (*sluicev1.DescribeGroupResponse, error) {
	return d.DescribeGroup(testContext(d.c.t), &sluicev1.DescribeGroupRequest{Group: d.name})
}

// offsets returns all of the group's offsets, in order of topic and partition.
func (d groupDoor) offsets() (offsets []int64) {
	d.c.t.Helper()
	found, err := d.FetchOffsets(testContext(d.c.t), &sluicev1.FetchOffsetsRequest{Group: d.name, Stable: true})
	must(d.c.t, err)
	for _, o := range found.GetOffsets() {
		offsets = append(offsets, o.GetOffset())
	}
	return offsets
}

// groupMember is a member's stream, with no retries.
type groupMember struct {
	grpc.BidiStreamingClient[sluicev1.JoinRequest, sluicev1.JoinResponse]
	t     testing.TB
	door  groupDoor
	id    string
	epoch int32
	drop  context.CancelFunc
}

func (d groupDoor) enrol(e *sluicev1.Enrol, topics ...string) *groupMember {
	d.c.t.Helper()
	ctx, cancel := context.WithCancel(testContext(d.c.t))
	stream, err := d.Join(ctx)
	m := &groupMember{BidiStreamingClient: stream, t: d.c.t, door: d, id: e.GetMemberId(), drop: cancel}
	must(m.t, err)
	if e.Group, e.Subscription = d.name, (&sluicev1.Subscription{Topics: topics}); e.GetSessionTimeoutMs() == 0 {
		e.SessionTimeoutMs = int32((10 * time.Minute).Milliseconds()) // so that no expiry passes for what a test awaits
	}
	must(m.t, stream.Send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Enrol{Enrol: e}}))
	return m
}

// gets reads the next assignment, checks its partitions and acknowledges it.
func (m *groupMember) gets(want ...int32) {
	m.t.Helper()
	response, err := m.Recv()
	must(m.t, err)
	assignment := response.GetAssignment()
	var got []int32
	for _, topic := range assignment.GetPartitions() {
		got = append(got, topic.GetPartitions()...)
	}
	grpcWantEqual(m.t, got, want...)
	m.epoch = assignment.GetMemberEpoch()
	must(m.t, m.Send(&sluicev1.JoinRequest{Message: &sluicev1.JoinRequest_Acknowledge{Acknowledge: &sluicev1.Acknowledge{Serial: assignment.GetSerial()}}}))
}

func (d groupDoor) commit(member string, epoch int32, topic *sluicev1.Topic, partition int32, offset int64) error {
	response, err := d.CommitOffsets(testContext(d.c.t), &sluicev1.CommitOffsetsRequest{
		Group: d.name, MemberId: member, MemberEpoch: epoch,
		Offsets: []*sluicev1.OffsetCommit{{TopicId: topic.GetId(), Partition: partition, Offset: offset, LeaderEpoch: -1, Metadata: "note"}},
	})
	if err == nil && response.GetResults()[0].GetError() != nil {
		return fmt.Errorf("%v", response.GetResults()[0].GetError())
	}
	return err
}

func (m *groupMember) commit(topic *sluicev1.Topic, partition int32, offset int64) error {
	return m.door.commit(m.id, m.epoch, topic, partition, offset)
}
