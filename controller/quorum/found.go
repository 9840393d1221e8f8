package quorum

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// claimLife is how long a broker with data keeps a new cluster from being founded. It asks many times as often.
const claimLife = 5 * time.Second

// claim is a broker's word that the cluster exists already.
type claim struct {
	cluster id.Cluster
	heard   time.Time
}

// NoteClaim tells the member that a broker with the data of a cluster looks for its controllers here.
func (m *Member) NoteClaim(cluster id.Cluster) {
	if !cluster.IsZero() {
		m.claimed.Store(&claim{cluster, time.Now()})
	}
}

// found writes the first configuration. Only the lowest node does, so there is never more than one; the
// others get it from the first leader.
func (m *Member) found() (acted bool, obstacle string) {
	standings := m.survey()
	if obstacle := obstacleToFounding(standings, m.config.Size); obstacle != "" {
		return false, obstacle
	}
	if c := m.claimed.Load(); c != nil && time.Since(c.heard) < claimLife {
		return false, fmt.Sprintf("all controllers are blank, but a broker has the data of cluster %s, so no new cluster is founded; "+
			`see "Recover a lost quorum" in docs/operations.md`, c.cluster)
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
			return fmt.Sprintf("this controller is blank and controller %d is not: waiting for an active controller to take this one in, "+
				"which for a new node id takes sluice controller add", s.GetNode())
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
