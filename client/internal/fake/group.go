package fake

import (
	"context"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// OffsetsTopic has one partition, whose leader is the coordinator. It appears on broker 1 when it is first needed.
const OffsetsTopic = "__consumer_offsets"

const heartbeatMs = 1000

// group is the one group that the cluster has, under any name. Partition p goes to member p mod n, in the order
// of joining, once its owner has let go. Sessions never expire.
type group struct {
	members []*member
	owners  map[place]*member
	offsets map[place]*sluicev1.OffsetCommit
	commits []int64
	gated   bool
	pending bool
	behind  bool
}

type place struct {
	topic     id.Topic
	partition int32
}

type member struct {
	enrol   *sluicev1.Enrol
	serial  int64
	told    []place
	replies []*sluicev1.JoinResponse
}

// Committed returns the group's offset in a partition, or -1.
func (c *Cluster) Committed(name string, partition int32) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o := c.group.offsets[place{c.topics[name].id, partition}]; o != nil {
		return o.GetOffset()
	}
	return -1
}

// Commits returns every offset that was committed, in order.
func (c *Cluster) Commits() []int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.group.commits)
}

// StallCommits makes commits wait, or lets them go on.
func (c *Cluster) StallCommits(stalled bool) { c.change(func() { c.group.gated = stalled }) }

// Unsettle makes the group's offsets unstable, as an open transaction does, or stable again.
func (c *Cluster) Unsettle(pending bool) { c.change(func() { c.group.pending = pending }) }

// Lag makes the coordinator know no topic, as if its metadata were old, or catch up.
func (c *Cluster) Lag(behind bool) { c.change(func() { c.group.behind = behind }) }

// Expel removes every member.
func (c *Cluster) Expel() {
	c.change(func() { c.group.members = nil; clear(c.group.owners) })
}

func (g *group) remove(m *member) {
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	maps.DeleteFunc(g.owners, func(_ place, owner *member) bool { return owner == m })
}

func (g *group) find(memberID string) *member {
	for _, m := range g.members {
		if m.enrol.GetMemberId() == memberID {
			return m
		}
	}
	return nil
}

type coordinator struct {
	sluicev1.UnimplementedGroupServiceServer
	*broker
}

func refusal(code errcode.Code) error { return wire.Status(wire.NewError(code)) }

func (b *coordinator) leads() bool {
	return b.cluster.topics[OffsetsTopic].partitions[0].leader == b.id
}

func (b *coordinator) FindCoordinator(context.Context, *sluicev1.FindCoordinatorRequest) (*sluicev1.FindCoordinatorResponse, error) {
	c := b.cluster
	c.change(func() {
		if c.topics[OffsetsTopic] == nil {
			c.topics[OffsetsTopic] = &topic{name: OffsetsTopic, id: id.New[id.Topic](), partitions: []*partition{{leader: 1}}}
			c.group.owners, c.group.offsets = map[place]*member{}, map[place]*sluicev1.OffsetCommit{}
			c.version++
		}
	})
	return &sluicev1.FindCoordinatorResponse{Topic: OffsetsTopic}, nil
}

func (b *coordinator) Join(stream sluicev1.GroupService_JoinServer) error {
	c, g := b.cluster, &b.cluster.group
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	m, left, greeted := &member{enrol: first.GetEnrol()}, false, false
	c.change(func() {
		if known := g.find(m.enrol.GetMemberId()); known != nil {
			m = known
		} else if m.enrol.GetMemberEpoch() == 0 && b.leads() {
			g.members = append(g.members, m)
		}
	})
	go func() {
		for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
			c.change(func() { left = g.hear(m, request) || left })
		}
		c.change(func() {
			if !b.dead && b.leads() {
				g.remove(m)
			}
		})
	}()
	for {
		var response *sluicev1.JoinResponse
		var end error
		err := c.await(stream.Context(), func() bool {
			switch {
			case b.frozen:
				return false
			case left:
			case !b.leads():
				end = refusal(errcode.NotCoordinator)
			case !slices.Contains(g.members, m):
				end = refusal(errcode.UnknownMemberID)
			default:
				response, greeted = c.tell(m, greeted), true
				return response != nil
			}
			return true
		})
		if err != nil || response == nil {
			return end
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

func (g *group) hear(m *member, request *sluicev1.JoinRequest) (left bool) {
	switch beat := request.GetHeartbeat(); {
	case request.GetLeave() != nil:
		g.remove(m)
		return true
	case request.GetSubscription() != nil:
		m.enrol.Subscription = request.GetSubscription()
	case request.GetAcknowledge().GetSerial() == m.serial:
		maps.DeleteFunc(g.owners, func(p place, owner *member) bool { return owner == m && !slices.Contains(m.told, p) })
	case beat.GetBusyMs() > int64(m.enrol.GetMaxPollIntervalMs()):
		g.remove(m)
	case beat != nil:
		m.replies = append(m.replies, &sluicev1.JoinResponse{
			Message: &sluicev1.JoinResponse_Heartbeat{Heartbeat: &sluicev1.HeartbeatReply{Token: beat.GetToken()}},
		})
	}
	return false
}

// tell returns what a member should hear next, if anything.
func (c *Cluster) tell(m *member, greeted bool) *sluicev1.JoinResponse {
	g, a := &c.group, &sluicev1.Assignment{Serial: m.serial + 1, MemberEpoch: 1, HeartbeatIntervalMs: heartbeatMs}
	var places []place
	for _, name := range m.enrol.GetSubscription().GetTopics() {
		for i := 0; c.topics[name] != nil && i < len(c.topics[name].partitions); i++ {
			p := place{c.topics[name].id, int32(i)}
			if owner := g.owners[p]; g.members[i%len(g.members)] == m && (owner == nil || owner == m) {
				g.owners[p], places = m, append(places, p)
				a.Partitions = append(a.Partitions, &sluicev1.TopicPartitions{Topic: name, TopicId: p.topic.Bytes(), Partitions: []int32{p.partition}})
			}
		}
	}
	if !greeted || !slices.Equal(places, m.told) {
		m.serial, m.told = a.GetSerial(), places
		return &sluicev1.JoinResponse{Message: &sluicev1.JoinResponse_Assignment{Assignment: a}}
	}
	if len(m.replies) == 0 {
		return nil
	}
	reply := m.replies[0]
	m.replies = m.replies[1:]
	return reply
}

func (b *coordinator) CommitOffsets(ctx context.Context, request *sluicev1.CommitOffsetsRequest) (_ *sluicev1.CommitOffsetsResponse, err error) {
	g, answer := &b.cluster.group, new(sluicev1.CommitOffsetsResponse)
	if err := b.cluster.await(ctx, func() bool { return !g.gated }); err != nil {
		return nil, err
	}
	b.cluster.change(func() {
		m := g.find(request.GetMemberId())
		if !b.leads() {
			err = refusal(errcode.NotCoordinator)
		} else if m == nil && request.GetMemberId() != "" {
			err = refusal(errcode.UnknownMemberID)
		}
		for _, o := range request.GetOffsets() {
			p := place{id.FromBytes[id.Topic](o.GetTopicId()), o.GetPartition()}
			if err == nil && g.owners[p] != m {
				err = refusal(errcode.StaleMemberEpoch)
			}
			result := new(sluicev1.OffsetOutcome)
			if t, _ := b.cluster.find(o.GetTopicId(), o.GetPartition()); t == nil || g.behind {
				result.Error = wire.NewError(errcode.UnknownTopicID)
			} else if err == nil {
				g.offsets[p], g.commits = o, append(g.commits, o.GetOffset())
			}
			answer.Results = append(answer.Results, result)
		}
	})
	return answer, err
}

func (b *coordinator) FetchOffsets(_ context.Context, request *sluicev1.FetchOffsetsRequest) (*sluicev1.FetchOffsetsResponse, error) {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	g, answer := &b.cluster.group, new(sluicev1.FetchOffsetsResponse)
	for _, t := range request.GetPartitions() {
		for _, p := range t.GetPartitions() {
			found := &sluicev1.GroupOffset{Offset: -1, LeaderEpoch: -1}
			if g.pending && request.GetStable() {
				found.Error = wire.NewError(errcode.UnstableOffsetCommit)
			} else if o := g.offsets[place{id.FromBytes[id.Topic](t.GetTopicId()), p}]; o != nil {
				found.Offset, found.LeaderEpoch = o.GetOffset(), o.GetLeaderEpoch()
			}
			answer.Offsets = append(answer.Offsets, found)
		}
	}
	return answer, nil
}
