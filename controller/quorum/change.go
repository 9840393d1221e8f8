package quorum

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// maxControllers leaves room to add before removing, when two of five are to be replaced.
const maxControllers = 7

// order is an operator's change. The supervisor carries it out, so no two changes to the group overlap.
type order struct {
	change       *clusterv1.ChangeQuorum
	validateOnly bool
	done         chan<- verdict
}

type verdict struct {
	node id.Node
	err  error
}

// Change adds or removes a controller, or transfers the lead, and returns the controller that it acted on.
// [errcode.NotController] means that nothing was changed but perhaps the leader, who should be asked next.
func (m *Member) Change(ctx context.Context, change *clusterv1.ChangeQuorum, validateOnly bool) (id.Node, error) {
	done := make(chan verdict, 1)
	select {
	case m.orders <- order{change, validateOnly, done}:
	case <-m.life.Done():
		return id.NoNode, errNotLeader
	case <-ctx.Done():
		return id.NoNode, errcode.New(errcode.RequestTimedOut, "controller %d is busy with another change to the quorum", m.self.node)
	}
	v := <-done
	return v.node, v.err
}

var errNotLeader = errcode.New(errcode.NotController, "this controller is not the active one")

func (m *Member) carryOut(o order) (id.Node, error) {
	if m.raft.State() != raft.Leader {
		return id.NoNode, errNotLeader
	}
	g, node := m.group(), id.Node(o.change.GetNode())
	switch o.change.GetOp() {
	case clusterv1.ChangeQuorum_OP_ADD:
		joiner, err := g.joiner(node)
		if err != nil || joiner == nil || o.validateOnly {
			return node, err
		}
		return node, m.conclude(m.raft.AddNonvoter(joiner.serverID(), joiner.serverAddress(), 0, callTimeout), "added", node)
	case clusterv1.ChangeQuorum_OP_REMOVE:
		if err := g.checkRemoval(node); err != nil || o.validateOnly {
			return node, err
		}
		return node, m.remove(g, node)
	case clusterv1.ChangeQuorum_OP_TRANSFER:
		heir, err := g.heir(node)
		if err != nil || heir.node == m.self.node || o.validateOnly {
			return heir.node, err
		}
		return heir.node, m.transfer(heir)
	default:
		return id.NoNode, errcode.New(errcode.InvalidRequest, "this controller does not know that change to the quorum")
	}
}

// remove leaves the removal of the leader to its successor, so the group is never without one for an election timeout.
func (m *Member) remove(g group, node id.Node) error {
	if node == m.self.node {
		heir, err := g.heir(id.NoNode)
		if err == nil {
			err = m.transfer(heir)
		}
		return cmp.Or(err, errNotLeader)
	}
	for _, server := range g.serversOf(node) {
		if err := m.conclude(m.raft.RemoveServer(server.ID, 0, callTimeout), "removed", node); err != nil {
			return err
		}
	}
	return nil
}

func (m *Member) transfer(heir identity) error {
	return m.conclude(m.raft.LeadershipTransferToServer(heir.serverID(), heir.serverAddress()), "handed the lead to", heir.node)
}

func (m *Member) conclude(change raft.Future, did string, node id.Node) error {
	switch err := settled(m.life, change); {
	case err == nil:
		m.config.Logger.Info("an operator has "+did+" a controller", "controller", node)
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return errNotLeader
	default:
		return errcode.New(errcode.RequestTimedOut, "the change to controller %d may or may not take effect: %v", node, err)
	}
}

// Survey is [Member.Describe] with what each controller has just said of itself, be it a member or not.
func (m *Member) Survey() *clusterv1.QuorumResponse {
	view := m.Describe()
	for _, s := range m.survey() {
		i := slices.IndexFunc(view.GetMembers(), func(member *clusterv1.QuorumMember) bool {
			return member.GetNode() == s.GetNode() && slices.Equal(member.GetDiskId(), s.GetDiskId())
		})
		if i < 0 {
			i = len(view.GetMembers())
			view.Members = append(view.Members, &clusterv1.QuorumMember{
				Node: s.GetNode(), DiskId: s.GetDiskId(), PeerAddress: s.GetPeerAddress(), Outsider: true,
			})
		}
		view.Members[i].Reachable, view.Members[i].LastIndex = true, s.GetLastIndex()
	}
	slices.SortStableFunc(view.Members, func(a, b *clusterv1.QuorumMember) int { return cmp.Compare(a.GetNode(), b.GetNode()) })
	return view
}
