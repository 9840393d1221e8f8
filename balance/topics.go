package balance

import (
	"cmp"
	"slices"
)

// spreadTopics passes a burden from sites above their share to sites below it: first wherever that makes a
// topic more even, and then wherever it makes none less so.
func (l *layout) spreadTopics(b burden, shares []int) {
	s := spreader{layout: l, burden: b, excess: l.loads(b), count: make([]int, len(shares)), shut: make([]bool, len(shares))}
	for i, share := range shares {
		s.excess[i] -= share
	}
	for _, gap := range []int{2, 1} {
		for _, t := range l.topics {
			s.spread(t, gap)
		}
	}
}

type spreader struct {
	*layout
	burden burden
	excess []int
	// shut marks the racks to which the site at hand can pass nothing.
	shut []bool

	// The rest is about the topic at hand.
	count  []int
	lanes  int
	inLane map[siteLane]int
	borne  map[siteLane][]*part
	seen   map[route]int
}

type siteLane struct {
	site site
	lane int
}

type route struct {
	from siteLane
	to   site
}

// spread passes from sites that have at least gap more of the topic than the site that gains.
func (s *spreader) spread(t *topic, gap int) {
	givers := s.survey(t)
	for len(givers) > 0 {
		from := slices.MaxFunc(givers, s.heavier)
		if s.excess[from] <= 0 || !s.give(from, gap) {
			givers = slices.DeleteFunc(givers, func(other site) bool { return other == from })
		}
	}
}

// survey turns to a topic, and returns the sites that have some of it to give.
func (s *spreader) survey(t *topic) (givers []site) {
	clear(s.count)
	s.lanes, s.inLane, s.borne, s.seen = t.Config.Lanes.Width(), map[siteLane]int{}, map[siteLane][]*part{}, map[route]int{}
	for at, p := range offers(s.burden, t.each) {
		key := siteLane{at, p.lane}
		s.count[at]++
		s.inLane[key]++
		if s.excess[at] > 0 && s.burden.mayLeave(p, at) {
			if s.borne[key] = append(s.borne[key], p); len(s.borne[key]) == 1 && !slices.Contains(givers, at) {
				givers = append(givers, at)
			}
		}
	}
	return givers
}

func (s *spreader) heavier(a, b site) int {
	return cmp.Or(cmp.Compare(s.count[a], s.count[b]), cmp.Compare(s.excess[a], s.excess[b]))
}

// give makes the best pass from a site, if there is one.
func (s *spreader) give(from site, gap int) bool {
	var best *part
	to := noSite
	clear(s.shut)
	for _, other := range s.open {
		if s.excess[other] >= 0 || s.shut[s.rack[other]] || s.count[from]-s.count[other] < gap || best != nil && s.heavier(other, to) >= 0 {
			continue
		}
		if p := s.candidate(from, other); p != nil {
			best, to = p, other
		} else {
			s.shut[s.rack[other]] = !s.mayEnter(from, other)
		}
	}
	if best == nil {
		return false
	}
	s.burden.pass(best, from, to)
	s.add(from, best.lane, -1)
	s.add(to, best.lane, 1)
	return true
}

// mayEnter reports whether from has anything for the rack of to.
func (s *spreader) mayEnter(from, to site) bool {
	for lane := range s.lanes {
		if slices.ContainsFunc(s.borne[siteLane{from, lane}], func(p *part) bool { return s.burden.mayEnter(p, from, to) }) {
			return true
		}
	}
	return false
}

func (s *spreader) add(at site, lane, n int) {
	s.excess[at] += n
	s.count[at] += n
	s.inLane[siteLane{at, lane}] += n
}

// candidate returns a partition that may pass between two sites, from the lane in which they differ most.
func (s *spreader) candidate(from, to site) (best *part) {
	widest := 0
	for lane := range s.lanes {
		way := route{siteLane{from, lane}, to}
		gap := s.inLane[way.from] - s.inLane[siteLane{to, lane}]
		if best != nil && gap <= widest {
			continue
		}
		borne, seen := s.borne[way.from], s.seen[way]
		for seen < len(borne) && !mayPass(s.burden, borne[seen], from, to) {
			seen++
		}
		if s.seen[way] = seen; seen < len(borne) {
			best, widest = borne[seen], gap
		}
	}
	return best
}
