package balance

import "slices"

// burden is what is being evened out: replicas, or preferred leaderships.
type burden interface {
	// bearers returns the sites that bear it for a partition.
	bearers(p *part) []site
	// mayLeave reports whether from bears it for a partition, and may give it up.
	mayLeave(p *part, from site) bool
	// mayEnter reports whether it could then go to some site in the rack of to.
	mayEnter(p *part, from, to site) bool
	// mayTake reports whether it could go to that very site.
	mayTake(p *part, to site) bool
	pass(p *part, from, to site)
}

func mayPass(b burden, p *part, from, to site) bool {
	return b.mayTake(p, to) && b.mayLeave(p, from) && b.mayEnter(p, from, to)
}

// replicas is the burden of holding a copy. Passing it never crowds a rack.
type replicas struct {
	*layout
	movable func(p *part, from site) bool
	// admits, if it is set, narrows where a replica may go.
	admits func(p *part, to site) bool
}

func (replicas) bearers(p *part) []site { return p.is }

func (r replicas) mayLeave(p *part, from site) bool { return p.has(from) && r.movable(p, from) }

func (r replicas) mayEnter(p *part, from, to site) bool {
	return r.rack[from] == r.rack[to] || r.inRack(p, to) < r.inRack(p, from)
}

func (r replicas) mayTake(p *part, to site) bool {
	return !p.has(to) && (r.admits == nil || r.admits(p, to))
}

func (replicas) pass(p *part, from, to site) { p.is[slices.Index(p.is, from)] = to }

// leaders is the burden of being first among a partition's replicas.
type leaders struct {
	movable func(p *part) bool
}

func (leaders) bearers(p *part) []site { return p.is[:1] }

func (l leaders) mayLeave(p *part, from site) bool { return p.is[0] == from && l.movable(p) }

func (leaders) mayEnter(*part, site, site) bool { return true }

func (leaders) mayTake(p *part, to site) bool { return slices.Contains(p.is[1:], to) }

func (leaders) pass(p *part, _, to site) { p.prefer(to) }

// loads counts a burden by site.
func (l *layout) loads(b burden) []int {
	loads := make([]int, len(l.brokers))
	for p := range l.parts {
		for _, s := range b.bearers(p) {
			loads[s]++
		}
	}
	return loads
}

// cost counts the burdens that are not where they were.
func (l *layout) cost(b burden) (n int) {
	for p := range l.parts {
		before := b.bearers(&part{is: p.was})
		for _, s := range b.bearers(p) {
			if !slices.Contains(before, s) {
				n++
			}
		}
	}
	return n
}

// even spreads a burden over the open sites as evenly as it can be.
//
// Racks and frozen partitions make each site's fair share hard to tell, so a first try finds the shares by
// levelling with no regard to topics. A second heads straight for those shares, topic by topic, and is kept
// unless it costs more.
func (l *layout) even(b burden) {
	start, before := l.save(), l.loads(b)
	l.level(b, nil)
	shares := l.loads(b)
	if slices.Equal(before, shares) {
		return
	}
	first, cost := l.save(), l.cost(b)

	l.restore(start)
	l.spreadTopics(b, shares)
	l.level(b, shares)
	if l.cost(b) > cost || !slices.Equal(l.loads(b), shares) {
		l.restore(first)
	}
}

func (l *layout) save() (saved []site) {
	for p := range l.parts {
		saved = append(saved, p.is...)
	}
	return saved
}

func (l *layout) restore(saved []site) {
	for p := range l.parts {
		saved = saved[copy(p.is, saved):]
	}
}
