package quorum

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// callTimeout bounds one Raft call. Raft allows more for a large snapshot.
	callTimeout = 3 * time.Second
	// redialInterval is the time between tries to send entries to a follower that is out of reach.
	redialInterval = 100 * time.Millisecond
	// pooledConnections to each follower: one for heartbeats and one for entries.
	pooledConnections = 2
)

// transport is Raft's own, less two habits.
type transport struct {
	*raft.NetworkTransport
	life context.Context
	// leads reports whether this node still leads in the term, with that server in its configuration.
	leads func(term uint64, follower raft.ServerID) bool
	// missed is set whenever a follower does not answer.
	missed atomic.Bool
}

// SetHeartbeatHandler does nothing, which turns off the fast path for heartbeats. That path changes the term
// and the role beside Raft's main loop, and logs can then diverge.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntries keeps trying to deliver entries for as long as they are wanted. Told of each failure, Raft
// would back off for up to ten seconds, and a follower that came back would be of no use for that long.
func (t *transport) AppendEntries(follower raft.ServerID, address raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	heartbeat := request.PrevLogEntry == 0 && len(request.Entries) == 0
	for {
		err := t.NetworkTransport.AppendEntries(follower, address, request, response)
		if err == nil {
			return nil
		}
		t.missed.Store(true)
		if heartbeat || !t.leads(request.Term, follower) {
			return err
		}
		select {
		case <-t.life.Done():
			return err
		case <-time.After(redialInterval):
		}
	}
}
