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
	)
	becomeReady := sync.OnceFunc(func() { close(m.ready) })
	for pause := shortestPause; ; {
		changed := m.config.Gossip.Changed()
		if cluster := m.Image().Cluster(); !cluster.IsZero() && cluster != m.config.Dir.Cluster() {
			if err := m.config.Dir.SetCluster(cluster); err != nil {
				m.fail(err)
				return
			}
		}
		acted, obstacle := m.tend(hungUp)
		limit := leaderlessPause
		if leader, _ := m.Leader(); leader != id.NoNode && m.hasServer(m.self.serverID()) && !m.orphaned.Load() {
			limit = longestPause
			becomeReady()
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
		case <-changed:
			pause = shortestPause
		case <-time.After(pause):
		}
	}
}

// tend takes at most one step. If something stands in the way, it says what.
func (m *Member) tend(hungUp time.Time) (acted bool, obstacle string) {
	leader, address := m.Leader()
	if leader != id.NoNode && leader != m.self.node {
		m.outliveLeader(address, hungUp)
		return false, ""
	}
	m.orphaned.Store(false)
	switch {
	case leader == m.self.node:
		return m.reconcile()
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
		addresses = append(addresses, m.streams.locate(server.Address).address)
	}
	slices.Sort(addresses)
	addresses = slices.DeleteFunc(slices.Compact(addresses), func(a string) bool { return a == m.self.address })

	answers := make([]*clusterv1.Standing, len(addresses)+1)
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { answers[i], _ = m.streams.ask(address) })
	}
	asking.Wait()
	answers[len(addresses)], _ = m.standing()
	answers = slices.DeleteFunc(answers, func(s *clusterv1.Standing) bool { return s == nil })
	order := func(a, b *clusterv1.Standing) int {
		return cmp.Or(cmp.Compare(a.GetNode(), b.GetNode()), slices.Compare(a.GetDiskId(), b.GetDiskId()))
	}
	slices.SortFunc(answers, order)
	return slices.CompactFunc(answers, func(a, b *clusterv1.Standing) bool { return order(a, b) == 0 })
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
