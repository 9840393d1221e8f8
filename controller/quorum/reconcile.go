package quorum

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/membership"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// reconcile takes one step towards every member voting with the data folder that it has now. Which node ids are
// members is for the operator alone to change.
func (m *Member) reconcile() (acted bool, obstacle string) {
	if !m.transport.missed.Swap(false) && m.looksWhole(m.servers()) {
		return false, ""
	}
	g := m.group()
	for _, s := range g.standings {
		change, why := m.changeFor(g, s)
		if change == nil {
			obstacle = cmp.Or(obstacle, why)
			continue
		}
		if err := settled(m.life, change); err != nil {
			return false, fmt.Sprintf("cannot change the group of controllers (%s): %v", why, err)
		}
		m.config.Logger.Info(why)
		return true, ""
	}
	return false, obstacle
}

// looksWhole reports whether every member votes, and gossip knows of no other controller.
func (m *Member) looksWhole(servers []raft.Server) bool {
	if slices.ContainsFunc(servers, func(s raft.Server) bool { return s.Suffrage != raft.Voter }) {
		return false
	}
	return !slices.ContainsFunc(m.config.Gossip.Members(), func(member membership.Member) bool {
		return member.Role == membership.Controller && member.Alive && !m.hasServer(identity{node: member.Node, disk: member.Disk}.serverID())
	})
}

// changeFor starts the change that one controller's standing calls for, and says what it is. If there is
// none to make, it may say why not.
//
// A new data folder joins before its former self leaves, so the node is a member whenever the leader changes.
func (m *Member) changeFor(g group, s *clusterv1.Standing) (raft.Future, string) {
	i := identityOf(s)
	servers := g.serversOf(i.node)
	at := slices.IndexFunc(servers, func(server raft.Server) bool { return server.ID == i.serverID() })
	if at < 0 {
		switch err := g.checkLog(s); {
		case err != nil:
			return nil, errcode.Message(err)
		case len(servers) == 0:
			return nil, fmt.Sprintf("controller %d at %q is not one of this cluster's %d controllers; stop it, or run sluice controller add %[1]d",
				i.node, i.address, len(g.members()))
		case slices.ContainsFunc(servers, func(server raft.Server) bool { return g.standingOf(server) != nil }):
			return nil, fmt.Sprintf("two controllers have the node id %d; the one at %q is ignored while the other runs", i.node, i.address)
		}
		return m.raft.AddNonvoter(i.serverID(), i.serverAddress(), 0, callTimeout), fmt.Sprintf("controller %d has joined, and is catching up", i.node)
	}
	for _, other := range servers {
		// Of two that run, the one with the vote stays.
		if other.ID != i.serverID() && (g.standingOf(other) == nil || other.Suffrage != raft.Voter) {
			return m.raft.RemoveServer(other.ID, 0, callTimeout), fmt.Sprintf("controller %d has a new data folder, so its former self has left the group", i.node)
		}
	}
	if len(servers) == 1 && servers[at].Suffrage != raft.Voter && s.GetLastIndex() >= g.committed {
		if err := g.checkRelease(s); err != nil {
			return nil, errcode.Message(err)
		}
		return m.raft.AddVoter(servers[at].ID, servers[at].Address, 0, callTimeout), fmt.Sprintf("controller %d has caught up, and has a vote", i.node)
	}
	return nil, ""
}
