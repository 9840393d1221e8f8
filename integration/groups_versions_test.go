package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
)

// These are entries of kafkaChecks. Each makes a group that the topic's leader coordinates.

func (p kafkaTopic) newGroup(t *testing.T) string {
	return sharedCluster(t).groupOn(p.leader, topicName(t)).name
}

func (p kafkaTopic) join(t *testing.T, v int16) (string, *kmsg.JoinGroupResponse) {
	req := &kmsg.JoinGroupRequest{
		Version: v, Group: p.newGroup(t), SessionTimeoutMillis: 30_000, RebalanceTimeoutMillis: 30_000, ProtocolType: "opaque",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any", Metadata: []byte("wish")}},
	}
	got := kafkaCall[*kmsg.JoinGroupResponse](p.kafkaConn, req)
	if v >= 4 {
		kafkaWantCode(t, got.ErrorCode, errcode.MemberIDRequired)
		req.MemberID = got.MemberID
		got = kafkaCall[*kmsg.JoinGroupResponse](p.kafkaConn, req)
	}
	kafkaWantCode(t, got.ErrorCode, errcode.None)
	return req.Group, got
}

func (p kafkaTopic) sync(t *testing.T, v int16) (group, member string) {
	group, joined := p.join(t, 0)
	got := kafkaCall[*kmsg.SyncGroupResponse](p.kafkaConn, &kmsg.SyncGroupRequest{
		Version: v, Group: group, Generation: 1, MemberID: joined.MemberID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: []byte("share")}},
	})
	kafkaEqual(t, "code and share", []any{got.ErrorCode, string(got.MemberAssignment)}, []any{int16(0), "share"})
	return group, joined.MemberID
}

func (p kafkaTopic) commit(t *testing.T, v int16) string {
	req := &kmsg.OffsetCommitRequest{Version: v, Group: p.newGroup(t), Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: p.name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 3, LeaderEpoch: 5, Metadata: new("note")}, {Partition: 1}},
	}}}
	got := kafkaCall[*kmsg.OffsetCommitResponse](p.kafkaConn, req).Topics[0].Partitions
	kafkaWantCode(t, got[0].ErrorCode, errcode.None)
	kafkaWantCode(t, got[1].ErrorCode, errcode.UnknownTopicOrPartition)
	return req.Group
}

func (p kafkaTopic) committed(v int16, group string, all bool) (found []string) {
	req := &kmsg.OffsetFetchRequest{Version: v, Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	if !all {
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: p.name, Partitions: []int32{0}}, {Topic: "none", Partitions: []int32{2}}}
		for _, topic := range req.Topics {
			req.Groups[0].Topics = append(req.Groups[0].Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions})
		}
	}
	got := kafkaCall[*kmsg.OffsetFetchResponse](p.kafkaConn, req)
	note := func(topic string, o kmsg.OffsetFetchResponseTopicPartition) {
		found = append(found, fmt.Sprintf("%s/%d %d %d %q %d", topic, o.Partition, o.Offset, o.LeaderEpoch, *o.Metadata, o.ErrorCode))
	}
	for _, topic := range got.Topics {
		note(topic.Topic, topic.Partitions[0])
	}
	for _, g := range got.Groups {
		for _, topic := range g.Topics {
			note(topic.Topic, kmsg.OffsetFetchResponseTopicPartition(topic.Partitions[0]))
		}
	}
	return found
}

func (p kafkaTopic) poll(t *testing.T, v int16) string {
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: v, Group: p.newGroup(t), MemberID: []string{"", "mine"}[v], RebalanceTimeoutMillis: 30_000, SubscribedTopicNames: []string{p.name},
	}
	got := kafkaCall[*kmsg.ConsumerGroupHeartbeatResponse](p.kafkaConn, req)
	kafkaWantCode(t, got.ErrorCode, errcode.None)
	kafkaEqual(t, "has an id and an epoch", *got.MemberID != "" && got.MemberEpoch > 0, true)
	kafkaEqual(t, "assignment", got.Assignment.Topics, []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{{TopicID: p.id, Partitions: []int32{0}}})
	return req.Group
}

func checkFindCoordinator(t *testing.T, p kafkaTopic, v int16) {
	group := p.newGroup(t)
	got := kafkaCall[*kmsg.FindCoordinatorResponse](p.kafkaConn, &kmsg.FindCoordinatorRequest{Version: v, CoordinatorKey: group, CoordinatorKeys: []string{group}})
	if v >= 4 {
		got.Host, got.Port = got.Coordinators[0].Host, got.Coordinators[0].Port
	}
	kafkaEqual(t, "address", fmt.Sprint(got.Host, ":", got.Port), p.RemoteAddr().String())
}

func checkJoinGroup(t *testing.T, p kafkaTopic, v int16) {
	_, got := p.join(t, v)
	kafkaEqual(t, "generation, protocol and leader", []any{got.Generation, *got.Protocol, got.LeaderID}, []any{int32(1), "any", got.MemberID})
	kafkaEqual(t, "members", got.Members, []kmsg.JoinGroupResponseMember{{MemberID: got.MemberID, ProtocolMetadata: []byte("wish")}})
}

func checkSyncGroup(t *testing.T, p kafkaTopic, v int16) { p.sync(t, v) }

func checkHeartbeat(t *testing.T, p kafkaTopic, v int16) {
	group, member := p.sync(t, 0)
	for generation, want := range []errcode.Code{errcode.IllegalGeneration, errcode.None} {
		req := &kmsg.HeartbeatRequest{Version: v, Group: group, MemberID: member, Generation: int32(generation)}
		kafkaWantCode(t, kafkaCall[*kmsg.HeartbeatResponse](p.kafkaConn, req).ErrorCode, want)
	}
}

func checkLeaveGroup(t *testing.T, p kafkaTopic, v int16) {
	group, member := p.sync(t, 0)
	for _, want := range []errcode.Code{errcode.None, errcode.UnknownMemberID} {
		got := kafkaCall[*kmsg.LeaveGroupResponse](p.kafkaConn,
			&kmsg.LeaveGroupRequest{Version: v, Group: group, MemberID: member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: member}}})
		if v >= 3 {
			got.ErrorCode = got.Members[0].ErrorCode
		}
		kafkaWantCode(t, got.ErrorCode, want)
	}
}

func checkOffsetCommit(t *testing.T, p kafkaTopic, v int16) {
	kafkaEqual(t, "offsets", p.committed(9, p.commit(t, v), true), []string{p.storedOffset(v >= 6)})
}

func (p kafkaTopic) storedOffset(withEpoch bool) string {
	if withEpoch {
		return p.name + `/0 3 5 "note" 0`
	}
	return p.name + `/0 3 -1 "note" 0`
}

func checkOffsetFetch(t *testing.T, p kafkaTopic, v int16) {
	group := p.commit(t, 9)
	kafkaEqual(t, "named offsets", p.committed(v, group, false), []string{p.storedOffset(v >= 5), `none/2 -1 -1 "" 0`})
	if v >= 2 {
		kafkaEqual(t, "all offsets", p.committed(v, group, true), []string{p.storedOffset(v >= 5)})
	}
}

func checkOffsetDelete(t *testing.T, p kafkaTopic, v int16) {
	group := p.commit(t, 9)
	got := kafkaCall[*kmsg.OffsetDeleteResponse](p.kafkaConn, &kmsg.OffsetDeleteRequest{
		Version: v, Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: p.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}},
	})
	kafkaWantCode(t, got.Topics[0].Partitions[0].ErrorCode, errcode.None)
	kafkaEqual(t, "offsets", p.committed(9, group, true), nil)
}

func checkDescribeGroups(t *testing.T, p kafkaTopic, v int16) {
	group, member := p.sync(t, 0)
	got := kafkaCall[*kmsg.DescribeGroupsResponse](p.kafkaConn, &kmsg.DescribeGroupsRequest{Version: v, Groups: []string{group, p.newGroup(t)}}).Groups
	kafkaEqual(t, "states and protocol", []string{got[0].State, got[0].Protocol, got[1].State}, []string{"Stable", "any", "Dead"})
	kafkaEqual(t, "a missing group is an error", got[1].ErrorCode == int16(errcode.GroupIDNotFound), v >= 6)
	kafkaEqual(t, "members", got[0].Members, []kmsg.DescribeGroupsResponseGroupMember{{
		MemberID: member, ClientID: "test", ClientHost: "/127.0.0.1", ProtocolMetadata: []byte("wish"), MemberAssignment: []byte("share"),
	}})
}

func checkListGroups(t *testing.T, p kafkaTopic, v int16) {
	group, _ := p.sync(t, 0)
	lists := func(states, types []string) bool {
		got := kafkaCall[*kmsg.ListGroupsResponse](p.kafkaConn, &kmsg.ListGroupsRequest{Version: v, StatesFilter: states, TypesFilter: types})
		return slices.ContainsFunc(got.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group == group && g.ProtocolType == "opaque" })
	}
	kafkaEqual(t, "listed under each filter",
		[]bool{lists([]string{"stable"}, []string{"Classic"}), lists([]string{"Empty"}, nil), lists(nil, []string{"consumer"})}, []bool{true, v < 4, v < 5})
}

func checkDeleteGroups(t *testing.T, p kafkaTopic, v int16) {
	req := &kmsg.DeleteGroupsRequest{Version: v, Groups: []string{p.commit(t, 9), p.poll(t, 1), p.newGroup(t)}}
	for i, g := range kafkaCall[*kmsg.DeleteGroupsResponse](p.kafkaConn, req).Groups {
		kafkaWantCode(t, g.ErrorCode, []errcode.Code{errcode.None, errcode.NonEmptyGroup, errcode.GroupIDNotFound}[i])
	}
}

func checkConsumerGroupHeartbeat(t *testing.T, p kafkaTopic, v int16) { p.poll(t, v) }

func checkConsumerGroupDescribe(t *testing.T, p kafkaTopic, v int16) {
	req := &kmsg.ConsumerGroupDescribeRequest{Version: v, Groups: []string{p.poll(t, 1), p.commit(t, 9)}}
	got := kafkaCall[*kmsg.ConsumerGroupDescribeResponse](p.kafkaConn, req).Groups
	kafkaEqual(t, "state, assignor and member", []string{got[0].State, got[0].AssignorName, got[0].Members[0].MemberID}, []string{"Stable", "uniform", "mine"})
	kafkaEqual(t, "assignment", got[0].Members[0].Assignment.TopicPartitions, []kmsg.AssignmentTopicPartition{{TopicID: p.id, Topic: p.name, Partitions: []int32{0}}})
	kafkaWantCode(t, got[1].ErrorCode, errcode.GroupIDNotFound)
}
