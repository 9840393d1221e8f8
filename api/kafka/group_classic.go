package kafkaapi

import (
	"bytes"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/coordinator/group"
)

// The first versions of JoinGroup and LeaveGroup with these features.
const (
	joinHasRebalanceTimeout = 1
	joinIntroduces          = 4
	joinProtocolIsNullable  = 7
	joinCanSkipAssignment   = 9
	leaveIsBatched          = 3
)

// joinGroup waits for the round to end, which the members' own rebalance timeouts bound.
func (c *conn) joinGroup(req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	if req.Version < joinHasRebalanceTimeout || req.RebalanceTimeoutMillis < 0 {
		req.RebalanceTimeoutMillis = req.SessionTimeoutMillis
	}
	join := group.Join{
		Identity: identity(req.Group, req.MemberID, req.InstanceID),
		Profile: group.Profile{
			ClientID: c.caller.ClientID, ClientHost: c.clientHost(),
			Session: millis(req.SessionTimeoutMillis), Rebalance: millis(req.RebalanceTimeoutMillis),
		},
		ProtocolType: req.ProtocolType, Introduce: req.Version >= joinIntroduces, CanSkip: req.Version >= joinCanSkipAssignment,
	}
	for _, p := range req.Protocols {
		join.Protocols = append(join.Protocols, group.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	joined, err := c.broker.Groups().Join(c.ctx, join)
	if err != nil {
		resp := &kmsg.JoinGroupResponse{ErrorCode: codeOf(err), Generation: int32(group.NoEpoch), MemberID: req.MemberID}
		if joined.Member != "" {
			resp.MemberID = joined.Member
		}
		if req.Version < joinProtocolIsNullable {
			resp.Protocol = new("")
		}
		return resp
	}
	resp := &kmsg.JoinGroupResponse{
		Generation: int32(joined.Generation), ProtocolType: &joined.ProtocolType, Protocol: &joined.Protocol,
		LeaderID: joined.Leader, MemberID: joined.Member, SkipAssignment: joined.SkipAssignment,
	}
	for _, m := range joined.Members {
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{MemberID: m.Member, InstanceID: nullable(m.Instance), ProtocolMetadata: m.Metadata})
	}
	return resp
}

func (c *conn) syncGroup(req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	sync := group.Sync{
		Identity: identity(req.Group, req.MemberID, req.InstanceID), Generation: group.Epoch(req.Generation),
		ProtocolType: orEmpty(req.ProtocolType), Protocol: orEmpty(req.Protocol), Assignments: map[string][]byte{},
	}
	for _, a := range req.GroupAssignment {
		sync.Assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
	}
	synced, err := c.broker.Groups().Sync(c.ctx, sync)
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: codeOf(err)}
	}
	return &kmsg.SyncGroupResponse{ProtocolType: &synced.ProtocolType, Protocol: &synced.Protocol, MemberAssignment: synced.Assignment}
}

func (c *conn) heartbeat(req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	err := c.broker.Groups().Heartbeat(c.ctx, identity(req.Group, req.MemberID, req.InstanceID), group.Epoch(req.Generation))
	return &kmsg.HeartbeatResponse{ErrorCode: codeOf(err)}
}

func (c *conn) leaveGroup(req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	if req.Version < leaveIsBatched {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	members := make([]group.Identity, len(req.Members))
	for i, m := range req.Members {
		members[i] = identity(req.Group, m.MemberID, m.InstanceID)
	}
	results, err := c.broker.Groups().Leave(c.ctx, req.Group, members)
	if err == nil && req.Version < leaveIsBatched {
		err = results[0]
	}
	resp := &kmsg.LeaveGroupResponse{ErrorCode: codeOf(err)}
	for i, err := range results {
		m := req.Members[i]
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: codeOf(err)})
	}
	return resp
}

func identity(name, member string, instance *string) group.Identity {
	return group.Identity{Group: name, Member: member, Instance: orEmpty(instance)}
}

func (c *conn) clientHost() string {
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	return host
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func nullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
