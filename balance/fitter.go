package balance

import (
	"cmp"
	"slices"
)

// fitter adds and drops the replicas that have to be added or dropped, one at a time, topic by topic.
type fitter struct {
	*layout
	// The counts of replicas by site: in all, in the topic at hand, and in each of its lanes.
	total, count []int
	inLane       map[siteLane]int
}

func newFitter(l *layout) *fitter {
	return &fitter{layout: l, total: l.loads(replicas{}), count: make([]int, len(l.brokers))}
}

func (f *fitter) turnTo(t *topic) {
	clear(f.count)
	f.inLane = map[siteLane]int{}
	for p := range t.each {
		for _, s := range p.is {
			f.count[s]++
			f.inLane[siteLane{s, p.lane}]++
		}
	}
}

func (f *fitter) note(p *part, s site, n int) {
	f.total[s] += n
	f.count[s] += n
	f.inLane[siteLane{s, p.lane}] += n
}

// busier orders sites by how much they have of a partition's topic, of its lane, and of everything.
func (f *fitter) busier(p *part, a, b site) int {
	if by := cmp.Compare(f.count[a], f.count[b]); by != 0 {
		return by
	}
	return cmp.Or(cmp.Compare(f.inLane[siteLane{a, p.lane}], f.inLane[siteLane{b, p.lane}]), cmp.Compare(f.total[a], f.total[b]))
}

// vacancy returns the best site for one more replica, or noSite.
func (f *fitter) vacancy(p *part) site {
	best, crowd := noSite, 0
	for _, s := range f.open {
		if p.has(s) {
			continue
		}
		if n := f.inRack(p, s); best == noSite || n < crowd || n == crowd && f.busier(p, s, best) < 0 {
			best, crowd = s, n
		}
	}
	return best
}

// add gives a partition one more replica, and reports whether there was a site for it.
func (f *fitter) add(p *part) bool {
	s := f.vacancy(p)
	if s == noSite {
		return false
	}
	p.is = append(p.is, s)
	f.note(p, s, 1)
	return true
}

func (f *fitter) drop(p *part, s site) {
	p.is = slices.DeleteFunc(p.is, func(other site) bool { return other == s })
	f.note(p, s, -1)
}

// spare returns the replica that a partition would miss least.
func (f *fitter) spare(p *part) site {
	return slices.MaxFunc(p.is, func(a, b site) int {
		return cmp.Or(
			falseLast(f.isOpen[a], f.isOpen[b]),
			falseLast(f.inSync(p, a), f.inSync(p, b)),
			falseLast(a == p.was[0], b == p.was[0]),
			cmp.Compare(f.inRack(p, a), f.inRack(p, b)),
			f.busier(p, a, b),
		)
	})
}

// mend moves a partition's replicas out of racks that have two more of them than another rack with room.
func (f *fitter) mend(p *part) {
	for {
		from, crowd := noSite, 1
		for _, s := range p.is {
			if n := f.inRack(p, s); f.isOpen[s] && (n > crowd || n == crowd && from != noSite && f.total[s] >= f.total[from]) {
				from, crowd = s, n
			}
		}
		if from == noSite {
			return
		}
		to := f.vacancy(p)
		if to == noSite || f.inRack(p, to)+1 >= crowd {
			return
		}
		replicas{}.pass(p, from, to)
		f.note(p, from, -1)
		f.note(p, to, 1)
	}
}

func falseLast(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
