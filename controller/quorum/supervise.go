package quorum

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/membership"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// The supervisor looks again after shortestPause when something has changed. While nothing does, the pause
	// doubles up to longestPause.
	shortestPause = 10 * time.Millisecond
	longestPause  = 500 * time.Millisecond
	// patience is how long a reason for waiting must hold before it is logged.
	patience = 3 * time.Second
)

// supervise founds the group, hastens its first election, and keeps its configuration true.
func (m *Member) supervise() {
	var waiting complaint
	becomeReady := sync.OnceFunc(func() { close(m.ready) })
	for pause := shortestPause; ; {
		changed := m.config.Gossip.Changed()
		if cluster := m.Image().Cluster(); !cluster.IsZero() && cluster != m.config.Dir.Cluster() {
			if err := m.config.Dir.SetCluster(cluster); err != nil {
				m.fail(err)
				return
			}
		}
		acted, obstacle := m.tend()
		if leader, _ := m.Leader(); leader != id.NoNode && m.hasServer(m.self.serverID()) {
			becomeReady()
		}
		if waiting.due(obstacle) {
			m.config.Logger.Warn(obstacle)
		}
		if pause = min(2*pause, longestPause); acted {
			pause = shortestPause
		}
		select {
		case <-m.life.Done():
			return
		case <-changed:
			pause = shortestPause
		case <-time.After(pause):
		}
	}
}

// tend takes at most one step. If something stands in the way, it says what.
func (m *Member) tend() (acted bool, obstacle string) {
	switch leader, _ := m.Leader(); {
	case leader == m.self.node:
		return m.reconcile()
	case leader != id.NoNode:
		return false, ""
	case m.raft.LastIndex() == 0:
		return m.found()
	case m.raft.State() == raft.Follower && m.isFavourite(m.survey()):
		m.standForElection()
	}
	return false, fmt.Sprintf("there is no active controller: %d of the %d must be running and in reach", m.config.Size/2+1, m.config.Size)
}

// survey asks every controller that gossip or Raft knows of, and returns the answers in order of node, with
// this member's own.
func (m *Member) survey() []*clusterv1.Standing {
	addresses := m.config.Gossip.Controllers()
	for _, server := range m.servers() {
		addresses = append(addresses, identityAt(server.Address).address)
	}
	slices.Sort(addresses)
	addresses = slices.DeleteFunc(slices.Compact(addresses), func(a string) bool { return a == m.self.address })

	answers := make([]*clusterv1.Standing, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { answers[i], _ = m.streams.ask(address) })
	}
	asking.Wait()
	own, _ := m.standing()
	answers = slices.DeleteFunc(append(answers, own), func(s *clusterv1.Standing) bool { return s == nil })
	order := func(a, b *clusterv1.Standing) int {
		return cmp.Or(cmp.Compare(a.GetNode(), b.GetNode()), slices.Compare(a.GetDiskId(), b.GetDiskId()))
	}
	slices.SortFunc(answers, order)
	return slices.CompactFunc(answers, func(a, b *clusterv1.Standing) bool { return order(a, b) == 0 })
}

// found writes the first configuration. Only the lowest node does, so there is never more than one; the
// others get it from the first leader.
func (m *Member) found() (acted bool, obstacle string) {
	standings := m.survey()
	if obstacle := obstacleToFounding(standings, m.config.Size); obstacle != "" {
		return false, obstacle
	}
	if founder := identityOf(standings[0]); founder.node != m.self.node {
		return false, fmt.Sprintf("waiting for controller %d to found the cluster", founder.node)
	}
	var configuration raft.Configuration
	for _, s := range standings {
		configuration.Servers = append(configuration.Servers,
			raft.Server{Suffrage: raft.Voter, ID: identityOf(s).serverID(), Address: identityOf(s).serverAddress()})
	}
	if err := settled(m.life, m.raft.BootstrapCluster(configuration)); err != nil {
		return false, "cannot found the cluster: " + err.Error()
	}
	m.standForElection()
	return true, ""
}

func obstacleToFounding(standings []*clusterv1.Standing, size int) string {
	var nodes []int32
	for _, s := range standings {
		switch {
		case s.GetLastIndex() > 0:
			return fmt.Sprintf("this controller is blank and controller %d is not: waiting for an active controller to take this one in", s.GetNode())
		case int(s.GetQuorumSize()) != size:
			return fmt.Sprintf("cannot found the cluster: this controller is set up as one of %d, and controller %d as one of %d", size, s.GetNode(), s.GetQuorumSize())
		case slices.Contains(nodes, s.GetNode()):
			return fmt.Sprintf("cannot found the cluster: two controllers have the node id %d", s.GetNode())
		}
		nodes = append(nodes, s.GetNode())
	}
	if len(nodes) != size {
		return fmt.Sprintf("a new cluster starts when exactly %d controllers have found each other; so far there are %v", size, nodes)
	}
	return ""
}

// isFavourite reports whether most controllers are up, none has a leader, and this one has the longest log.
func (m *Member) isFavourite(standings []*clusterv1.Standing) bool {
	best := slices.MaxFunc(standings, func(a, b *clusterv1.Standing) int { return cmp.Compare(a.GetLastIndex(), b.GetLastIndex()) })
	return len(standings) > m.config.Size/2 && identityOf(best) == m.self &&
		!slices.ContainsFunc(standings, (*clusterv1.Standing).GetKnowsLeader)
}

// standForElection saves a follower that has heard from no leader the wait for its timer. Raft has no call for
// that, but looks at the timer at once when its time-out is shortened.
func (m *Member) standForElection() {
	options := m.raft.ReloadableConfig()
	for _, timeout := range []time.Duration{electionTimeout + 1, electionTimeout} {
		options.HeartbeatTimeout, options.ElectionTimeout = timeout, timeout
		_ = m.raft.ReloadConfig(options) // fails only for invalid options
	}
}

// reconcile takes one step from the configuration towards the controllers that are really there.
func (m *Member) reconcile() (acted bool, obstacle string) {
	servers := m.servers()
	if m.agreesWithGossip(servers) {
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

func (m *Member) agreesWithGossip(servers []raft.Server) bool {
	for _, member := range m.config.Gossip.Members() {
		i := identity{member.Node, member.Disk, member.PeerAddress}
		if member.Role == membership.Controller && member.Alive &&
			!slices.Contains(servers, raft.Server{Suffrage: raft.Voter, ID: i.serverID(), Address: i.serverAddress()}) {
			return false
		}
	}
	return true
}

// changeFor starts the change that one controller's standing calls for, and says what it is. If there is
// none to make, it may say why not.
func (m *Member) changeFor(s *clusterv1.Standing, all []*clusterv1.Standing, servers []raft.Server, committed uint64) (raft.Future, string) {
	i := identityOf(s)
	at := slices.IndexFunc(servers, func(server raft.Server) bool { return identityAt(server.Address).node == i.node })
	if at >= 0 && servers[at].ID == i.serverID() {
		switch {
		case servers[at].Address != i.serverAddress():
			// For a server that is already there, this changes only the address.
			return m.raft.AddNonvoter(i.serverID(), i.serverAddress(), 0, callTimeout), fmt.Sprintf("controller %d has moved to %q", i.node, i.address)
		case servers[at].Suffrage != raft.Voter && s.GetLastIndex() >= committed:
			return m.raft.AddVoter(i.serverID(), i.serverAddress(), 0, callTimeout), fmt.Sprintf("controller %d has caught up, and has a vote", i.node)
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

// complaint keeps a reason for waiting out of the log unless it lasts, and then to once in repeatInterval.
type complaint struct {
	text string
	next time.Time
}

func (c *complaint) due(text string) bool {
	if text != c.text {
		c.text, c.next = text, time.Now().Add(patience)
	}
	if text == "" || time.Now().Before(c.next) {
		return false
	}
	c.next = time.Now().Add(repeatInterval)
	return true
}
