package quorum

import (
	"fmt"
	"sync/atomic"
	"time"
)

// A member is stuck when some work has made no progress for stuckChecks checks in a row. They are counted,
// not timed, so that a process that was paused does not take itself for stuck.
const (
	checkInterval = 4 * time.Second
	stuckChecks   = 5
)

// gauge watches one kind of work.
type gauge struct {
	work string
	// read returns how much has been asked for, and how much done.
	read   func() (asked, done uint64)
	done   uint64
	stalls int
}

func (g *gauge) stuck() bool {
	asked, done := g.read()
	if g.stalls++; done >= asked || done != g.done {
		g.stalls = 0
	}
	g.done = done
	return g.stalls >= stuckChecks
}

// watch fails the member if Raft stops making progress. A leader that is stuck, as on a disk that hangs, goes
// on sending heartbeats, so no other takes over until it exits.
func (m *Member) watch() {
	var pings, pongs atomic.Uint64
	gauges := []*gauge{
		{work: "answered", read: func() (uint64, uint64) { return pings.Load(), pongs.Load() }},
		{work: "committed an entry", read: func() (uint64, uint64) { return m.appending.Load(), m.appended.Load() }},
		{work: "applied an entry", read: func() (uint64, uint64) { return m.raft.CommitIndex(), m.raft.AppliedIndex() }},
	}
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-m.life.Done():
			return
		case <-ticker.C:
		}
		for _, g := range gauges {
			if g.stuck() {
				m.fail(fmt.Errorf("raft has not %s for %s; check the disk that holds %q, and start this controller again",
					g.work, stuckChecks*checkInterval, m.config.Dir.Path()))
				return
			}
		}
		pings.Add(1)
		m.tasks.Go(func() {
			_ = settled(m.life, m.raft.VerifyLeader()) // any answer shows that the main loop runs
			pongs.Add(1)
		})
	}
}
