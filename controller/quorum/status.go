package quorum

import (
	"strings"

	"github.com/hashicorp/raft"
)

// Role is a member's part in Raft.
type Role string

// Roles returns those that a running member can have.
func Roles() []Role {
	return []Role{roleOf(raft.Leader), roleOf(raft.Follower), roleOf(raft.Candidate)}
}

func roleOf(state raft.RaftState) Role { return Role(strings.ToLower(state.String())) }

// RaftStatus is what one member knows of Raft.
type RaftStatus struct {
	Role                     Role
	HasLeader                bool
	Term, Committed, Applied uint64
	Voters                   int
}

// RaftStatus waits neither for the disk nor for another member.
func (m *Member) RaftStatus() RaftStatus {
	leader, _ := m.raft.LeaderWithID()
	s := RaftStatus{
		Role: roleOf(m.raft.State()), HasLeader: leader != "" && !m.orphaned.Load(),
		Term: m.raft.CurrentTerm(), Committed: m.raft.CommitIndex(), Applied: m.raft.AppliedIndex(),
	}
	for _, server := range m.raft.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			s.Voters++
		}
	}
	return s
}
