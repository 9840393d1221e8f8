package broker

import (
	"sync"
	"time"
)

const (
	// growthInterval is the time between two notes of the free space, and growthNotes how many are kept.
	growthInterval = time.Minute
	growthNotes    = 60
)

// diskGrowth remembers the free space over about an hour.
type diskGrowth struct {
	mu    sync.Mutex
	notes []freeSpace
}

type freeSpace struct {
	at    time.Time
	bytes int64
}

// due reports whether note would keep what it is told.
func (g *diskGrowth) due(now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.isDue(now)
}

func (g *diskGrowth) isDue(now time.Time) bool {
	return len(g.notes) == 0 || now.Sub(g.notes[len(g.notes)-1].at) >= growthInterval
}

// note returns by how much the free space has shrunk since the oldest note.
func (g *diskGrowth) note(now time.Time, free int64) (growth int64, period time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isDue(now) {
		g.notes = append(g.notes[max(0, len(g.notes)-growthNotes):], freeSpace{now, free})
	}
	return g.notes[0].bytes - free, max(0, now.Sub(g.notes[0].at))
}
