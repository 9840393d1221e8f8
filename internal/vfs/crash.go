package vfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Kill ends the process that uses the file system: open files stop working and locks are released. The
// machine runs on, so what was written stays, and what was not synced is still not synced.
func (m *Mem) Kill() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kill()
}

func (m *Mem) kill() {
	m.process++
	clear(m.locks)
}

// Crash cuts the power: it kills the process, and rng decides what becomes of all that was not synced.
// A file's changes are dropped, kept, cut short, or kept in pieces with zeros or older bytes between.
// Each creation, rename and removal lasts or not, whatever became of the others.
func (m *Mem) Crash(rng *rand.Rand) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kill()
	m.root.crash(rng)
}

// Clone returns an independent copy that agrees on what is synced, and has no open files or locks. A test
// can crash a copy at each step of a scenario that it runs once.
func (m *Mem) Clone() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Mem{root: m.root.clone(map[*inode]*inode{}), locks: map[*inode]bool{}}
}

// fate is what a crash does to the unsynced changes of one file or folder.
type fate int

const (
	dropped fate = iota
	kept
	torn      // those up to some point last
	scattered // any of them last
	fates
)

func (n *inode) crash(rng *rand.Rand) {
	if len(n.edits) > 0 {
		n.edits = survivors(rng, pieces(rng, n.edits))
	}
	if len(n.links) > 0 {
		n.links = survivors(rng, n.links)
	}
	n.sync()
	n.data, n.names = slices.Clone(n.syncedData), maps.Clone(n.syncedNames)
	for _, name := range slices.Sorted(maps.Keys(n.names)) {
		n.names[name].crash(rng)
	}
}

func survivors[Change edit | link](rng *rand.Rand, changes []Change) []Change {
	switch fate(rng.IntN(int(fates))) {
	case dropped:
		return nil
	case torn:
		return changes[:rng.IntN(len(changes))]
	case scattered:
		return slices.DeleteFunc(changes, func(Change) bool { return rng.IntN(3) == 0 })
	default:
		return changes
	}
}

// sector is the run of bytes that a disk writes whole. Real ones are larger; this one tears small writes too.
const sector = 16

// pieces splits each write in three, at the edges of sectors.
func pieces(rng *rand.Rand, edits []edit) []edit {
	var out []edit
	for _, e := range edits {
		if e.resize {
			out = append(out, e)
			continue
		}
		edge := func(below int) int {
			n := rng.IntN(below + 1)
			return max(n-int((e.at+int64(n))%sector), 0)
		}
		j := edge(len(e.data))
		i := edge(j)
		out = append(out,
			edit{at: e.at, data: e.data[:i]},
			edit{at: e.at + int64(i), data: e.data[i:j]},
			edit{at: e.at + int64(j), data: e.data[j:]})
	}
	return out
}

func (n *inode) clone(copies map[*inode]*inode) *inode {
	if c := copies[n]; c != nil {
		return c
	}
	c := &inode{
		data: slices.Clone(n.data), syncedData: slices.Clone(n.syncedData), edits: slices.Clone(n.edits),
		names: maps.Clone(n.names), syncedNames: maps.Clone(n.syncedNames), links: slices.Clone(n.links),
	}
	copies[n] = c
	for _, names := range []map[string]*inode{c.names, c.syncedNames} {
		for name, child := range names {
			names[name] = child.clone(copies)
		}
	}
	for i, l := range c.links {
		c.links[i].node = l.node.clone(copies)
	}
	return c
}
