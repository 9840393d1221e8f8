package sim

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// readInterval is the longest that a reader pauses between reads.
const readInterval = 300 * time.Millisecond

// reader follows one partition. It stays with a broker for as long as that claims to lead.
type reader struct {
	*partition
	target   id.Node
	position record.Offset
}

func (c *reader) work() {
	w := c.w
	if c.deleted {
		return
	}
	w.after(w.between(0, readInterval), c.work)
	r := c.replicaOn(c.target)
	if !r.broker.up() || !r.broker.process.runs(dataLane) {
		c.target = c.findLeader()
		return
	}
	r.broker.process.after(w.latency(), dataLane, func() {
		if w.stormy && w.chance(0.1) {
			c.read(r, record.Offset(w.Int64N(int64(c.position)+1))) // as another reader would, from the disk
		} else if next, ok := c.read(r, c.position); ok {
			c.position = max(c.position, next)
		} else {
			c.target = c.findLeader()
		}
	})
}

func (c *reader) read(r *replica, from record.Offset) (next record.Offset, ok bool) {
	w, p := c.w, r.broker.process
	if r.live == nil {
		return from, false
	}
	limit := replication.Limit{Bytes: pick(w.dice, 1, 500, 1<<20), AtLeastOne: true}
	if w.plan.transactors > 0 && w.chance(0.7) {
		limit.Isolation = replication.ReadCommitted
	}
	result, err := r.live.Read(w.now(), record.NoLeaderEpoch, from, limit, nil)
	data := p.collect(result.Batches)
	switch {
	case errors.Is(err, errcode.OffsetOutOfRange) && from < result.LogStart:
		return result.LogStart, true
	case err != nil || p.dead:
		return from, false
	case result.Next != r.checkBatches(from, data):
		w.failf("%s moves a reader from offset %d to %d, which is not where its batches end", r, from, result.Next)
	case limit.Isolation == replication.ReadCommitted:
		r.checkIsolated(from, result)
	}
	c.askForEnd(r)
	return result.Next, true
}

// askForEnd checks that no leader names an end below one that a leader before it had.
func (c *reader) askForEnd(r *replica) {
	w := c.w
	end, err := r.live.Offset(w.now(), record.NoLeaderEpoch, replication.OffsetQuery{Kind: replication.Latest})
	if errors.Is(err, errcode.OffsetNotAvailable) {
		w.counts[unsettledReads]++
		return
	}
	w.must(err)
	if end.Offset < c.ledger.end && c.ledger.holding(end.Offset).committedIn <= r.leads {
		w.failf("%s says that it ends at offset %d, which readers have passed", r, end.Offset)
	}
}
