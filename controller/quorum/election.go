package quorum

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Raft's timers alone would elect a leader. This file only saves the wait for them where it is plain that
// there is none. Any member may stand at any time, so a wrong guess costs an election and nothing more.

// suspectAfter is a silence of several heartbeats, after which a follower looks at its leader's port.
const suspectAfter = electionTimeout / 3

// isFavourite reports whether most voters are up, none has a leader, and this one has the longest log.
func (m *Member) isFavourite(standings []*clusterv1.Standing) bool {
	voters := m.voters()
	standings = slices.DeleteFunc(standings, func(s *clusterv1.Standing) bool { return !slices.Contains(voters, identityOf(s).serverID()) })
	if len(standings) <= len(voters)/2 {
		return false
	}
	best := slices.MaxFunc(standings, func(a, b *clusterv1.Standing) int { return cmp.Compare(a.GetLastIndex(), b.GetLastIndex()) })
	return identityOf(best) == m.self && !slices.ContainsFunc(standings, (*clusterv1.Standing).GetKnowsLeader)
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

// outliveLeader starts an election if the leader's port refuses, and most controllers have found the same.
// hungUp is when a connection from another controller last ended.
func (m *Member) outliveLeader(leader id.Node, address string, hungUp time.Time) {
	heard := m.raft.LastContact()
	suspect := heard.Before(hungUp) || time.Since(heard) > suspectAfter
	m.orphaned.Store(suspect && m.config.Network.Refuses(m.life, leader, address))
	if !m.orphaned.Load() || !m.isVoter() || !m.isFavourite(m.survey()) {
		return
	}
	if _, still := m.Leader(); still == address {
		// It is the message with which a leader hands over, and lets the others vote although they have one.
		request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
		_ = m.transport.TimeoutNow(m.self.serverID(), m.self.serverAddress(), request, &raft.TimeoutNowResponse{})
	}
}

func (m *Member) isVoter() bool { return slices.Contains(m.voters(), m.self.serverID()) }

func (m *Member) voters() (voters []raft.ServerID) {
	for _, server := range m.servers() {
		if server.Suffrage == raft.Voter {
			voters = append(voters, server.ID)
		}
	}
	return voters
}
