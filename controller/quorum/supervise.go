package quorum

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// The supervisor looks again after shortestPause when something has changed. While nothing does, the pause
	// doubles up to longestPause, or up to leaderlessPause while the member knows no leader.
	shortestPause   = 10 * time.Millisecond
	leaderlessPause = 200 * time.Millisecond
	longestPause    = 2 * time.Second
	// patience is how long a reason for waiting must hold before it is logged.
	patience = 3 * time.Second
)

// supervise founds the group, hastens elections, and keeps its configuration true.
func (m *Member) supervise() {
	var (
		waiting complaint
		hungUp  time.Time
		ready   bool
	)
	for pause := shortestPause; ; {
		changed := m.config.Gossip.Changed()
		if cluster := m.Image().Cluster(); !cluster.IsZero() && cluster != m.config.Dir.Cluster() {
			if err := m.config.Dir.SetCluster(cluster); err != nil {
				m.fail(err)
				return
			}
		}
		if err := m.checkLevel(); err != nil {
			m.fail(err)
			return
		}
		acted, obstacle := m.tend(hungUp)
		limit := leaderlessPause
		if leader, _ := m.Leader(); leader != id.NoNode && m.hasServer(m.self.serverID()) && !m.orphaned.Load() {
			if !ready && m.hasCaughtUp() {
				ready = true
				close(m.ready)
			}
			if ready && !m.hasLearner() {
				limit = longestPause
			}
		}
		if waiting.due(obstacle) {
			m.config.Logger.Warn(obstacle)
		}
		if pause = min(2*pause, limit); acted {
			pause = shortestPause
		}
		select {
		case <-m.life.Done():
			return
		case <-m.streams.hungUp:
			pause, hungUp = shortestPause, time.Now()
		case o := <-m.orders:
			node, err := m.carryOut(o)
			o.done <- verdict{node, err}
			pause = shortestPause
		case <-changed:
			pause = shortestPause
		case <-time.After(pause):
		}
	}
}

// hasCaughtUp reports whether the group could count on this member if another were stopped now.
func (m *Member) hasCaughtUp() bool {
	leader, address := m.Leader()
	if !m.isVoter() || leader == m.self.node {
		return m.isVoter()
	}
	standing, err := m.streams.ask(address)
	return err == nil && m.raft.LastIndex() >= standing.GetCommittedIndex()
}

func (m *Member) hasLearner() bool {
	return slices.ContainsFunc(m.servers(), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

// tend takes at most one step. If something stands in the way, it says what.
func (m *Member) tend(hungUp time.Time) (acted bool, obstacle string) {
	leader, address := m.Leader()
	if leader != id.NoNode && leader != m.self.node {
		m.outliveLeader(leader, address, hungUp)
		return false, ""
	}
	m.orphaned.Store(false)
	switch {
	case leader == m.self.node:
		return m.reconcile()
	case m.raft.LastIndex() == 0:
		return m.found()
	}
	standings := m.survey()
	if !m.hasServer(m.self.serverID()) {
		return false, fmt.Sprintf("this controller is not in the quorum; stop it, or run sluice controller add %d", m.self.node)
	}
	if slices.ContainsFunc(standings, (*clusterv1.Standing).GetKnowsLeader) {
		return false, "others have an active controller, and this one does not hear from it: it is cut off, or has been removed"
	}
	if m.raft.State() == raft.Follower && m.isFavourite(standings) {
		m.standForElection()
	}
	voters := len(m.voters())
	return false, fmt.Sprintf("there is no active controller: %d of the %d must be running and in reach. "+
		`If they are lost for good, see "Recover a lost quorum" in docs/operations.md`, voters/2+1, voters)
}

// survey asks every controller that gossip or Raft knows of, and returns the answers in order of node, with
// this member's own.
func (m *Member) survey() []*clusterv1.Standing {
	addresses := m.config.Gossip.Controllers()
	for _, server := range m.servers() {
		addresses = append(addresses, m.streams.locate(server.Address).address)
	}
	slices.Sort(addresses)
	addresses = slices.DeleteFunc(slices.Compact(addresses), func(a string) bool { return a == m.self.address || a == "" })

	answers := make([]*clusterv1.Standing, len(addresses)+1)
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { answers[i], _ = m.streams.ask(address) })
	}
	asking.Wait()
	answers[len(addresses)], _ = m.standing()
	answers = slices.DeleteFunc(answers, func(s *clusterv1.Standing) bool { return s == nil })
	for _, s := range answers {
		m.checkSuperseded(id.FromBytes[id.Cluster](s.GetClusterId()), id.Node(s.GetNode()), id.Recovery(s.GetRecovery()))
	}
	byIdentity := func(a, b *clusterv1.Standing) int {
		return cmp.Or(cmp.Compare(a.GetNode(), b.GetNode()), slices.Compare(a.GetDiskId(), b.GetDiskId()))
	}
	slices.SortFunc(answers, byIdentity)
	return slices.CompactFunc(answers, func(a, b *clusterv1.Standing) bool { return byIdentity(a, b) == 0 })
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
