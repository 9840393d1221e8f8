package quorum

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/membership"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// reconcile takes one step from the configuration towards the controllers that are really there.
func (m *Member) reconcile() (acted bool, obstacle string) {
	servers := m.servers()
	if !m.transport.missed.Swap(false) && m.looksWhole(servers) {
		return false, ""
	}
	committed := m.raft.CommitIndex()
	standings := m.survey()
	for _, s := range standings {
		change, why := m.changeFor(s, standings, servers, committed)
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

// looksWhole reports whether the group has all of its voters, and gossip knows no better.
func (m *Member) looksWhole(servers []raft.Server) bool {
	if len(servers) < m.config.Size || slices.ContainsFunc(servers, func(s raft.Server) bool { return s.Suffrage != raft.Voter }) {
		return false
	}
	return !slices.ContainsFunc(m.config.Gossip.Members(), func(member membership.Member) bool {
		return member.Role == membership.Controller && member.Alive && !m.hasServer(identity{node: member.Node, disk: member.Disk}.serverID())
	})
}

// changeFor starts the change that one controller's standing calls for, and says what it is. If there is
// none to make, it may say why not.
func (m *Member) changeFor(s *clusterv1.Standing, all []*clusterv1.Standing, servers []raft.Server, committed uint64) (raft.Future, string) {
	i := identityOf(s)
	at := slices.IndexFunc(servers, func(server raft.Server) bool { return identityAt(server.Address).node == i.node })
	if at >= 0 && servers[at].ID == i.serverID() {
		if servers[at].Suffrage != raft.Voter && s.GetLastIndex() >= committed {
			return m.raft.AddVoter(servers[at].ID, servers[at].Address, 0, callTimeout), fmt.Sprintf("controller %d has caught up, and has a vote", i.node)
		}
		return nil, ""
	}

	cluster := id.FromBytes[id.Cluster](s.GetClusterId())
	switch {
	case s.GetLastIndex() > 0 && (cluster.IsZero() || cluster != m.Image().Cluster()):
		return nil, fmt.Sprintf("controller %d at %q has the data of another cluster; it can only join with an empty data folder", i.node, i.address)
	case at < 0 && len(servers) >= m.config.Size:
		return nil, fmt.Sprintf("controller %d at %q is not one of this cluster's %d controllers; to replace one, give it that one's node id", i.node, i.address, len(servers))
	case at < 0:
		return m.raft.AddNonvoter(i.serverID(), i.serverAddress(), 0, callTimeout), fmt.Sprintf("controller %d has joined, and is catching up", i.node)
	case slices.ContainsFunc(all, func(other *clusterv1.Standing) bool { return identityOf(other).serverID() == servers[at].ID }):
		return nil, fmt.Sprintf("two controllers have the node id %d; the one at %q is ignored while the other runs", i.node, i.address)
	}
	return m.raft.RemoveServer(servers[at].ID, 0, callTimeout), fmt.Sprintf("controller %d has a new data folder, so its former self has left the group", i.node)
}
