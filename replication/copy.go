package replication

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// CopyProgress says how far a replica that a move adds has come, as its leader sees it.
type CopyProgress struct {
	Node   id.Node
	InSync bool
	// Fetching is false while the replica is not connected. Unless it is in sync, it then counts as empty.
	Fetching bool
	// End is the offset up to which it has the log.
	End record.Offset
	// Records and Bytes are what it lacks. Records counts offsets, and Bytes is an estimate within one segment.
	Records, Bytes int64
	// TotalBytes is the size of the leader's log.
	TotalBytes int64
}

// MoveProgress describes each replica that a move adds, if this one leads.
func (r *Replica) MoveProgress() ([]CopyProgress, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkLeads(record.NoLeaderEpoch); err != nil {
		return nil, err
	}
	var copies []CopyProgress
	for _, node := range r.meta.Move.Adding() {
		c := CopyProgress{Node: node, InSync: slices.Contains(r.meta.ISR, node), End: r.log.Start(), TotalBytes: r.log.Size()}
		switch i := slices.IndexFunc(r.subscribers, func(s *subscriber) bool { return s.follower.Node == node }); {
		case node == r.set.config.Node:
			c.Fetching, c.End = true, r.log.End()
		case i >= 0:
			c.Fetching, c.End = true, max(c.End, r.subscribers[i].stored)
		case c.InSync:
			c.End = r.leader.HighWatermark()
		}
		c.Records, c.Bytes = int64(max(r.log.End()-c.End, 0)), r.log.SizeFrom(c.End)
		copies = append(copies, c)
	}
	return copies, nil
}

// copying reports whether a move has added the replica on node, and that has yet to join the ISR.
func (r *Replica) copying(node id.Node) bool {
	return r.meta.Move.Adds(node) && !slices.Contains(r.meta.ISR, node)
}

// inheriting reports whether a move is to leave the partition with this replica, which has yet to join the ISR. It
// need not be one that the move adds: a replica that stays may be filling a new disk.
func (r *Replica) inheriting() bool {
	self := r.set.config.Node
	return r.meta.Move != nil && slices.Contains(r.meta.Move.To, self) && !slices.Contains(r.meta.ISR, self)
}

// secureCopy makes an inheriting replica sync its log before it says that it has caught up. Once it says so the
// old replicas may be deleted, and a loss of power must not then take records that had long been on their disks.
func (r *Replica) secureCopy(after, watermark record.Offset) {
	if r.inheriting() && !r.flush.copySecured && r.log.End() >= watermark {
		r.flush.copySecured = true
		r.oweSync(after, r.log.End())
	}
}

// resumeCopy is [Replica.secureCopy] for the start of a subscription. The log may be whole and unsynced already,
// as after a kill, so that no batch comes. Or it may have been cut since its sync, and will need another.
func (r *Replica) resumeCopy(now time.Time) {
	r.flush.copySecured = false
	if synced, end := r.log.Synced(), r.log.End(); r.inheriting() && synced < end {
		r.oweSync(synced, end)
		r.flushIfDue(now)
	}
}
