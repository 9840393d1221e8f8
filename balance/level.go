package balance

import (
	"iter"
	"slices"
)

// level passes a burden from heavy sites to light ones: until each has its share, or with no shares until no
// pass would make them more even. Where no partition can go straight from one to the other, it takes the
// shortest chain of passes.
func (l *layout) level(b burden, shares []int) {
	for newRound(l, b, shares).run() {
	}
}

// round is one go at levelling. It never looks twice at a partition that could not pass between two sites,
// though a later pass may change that, so only a round that does nothing shows that nothing can be done.
type round struct {
	*layout
	burden burden
	// excess is each site's load, less its share if there are shares.
	excess    []int
	hasShares bool
	// borne lists what each site could give up at some time. seen is how far each pair of sites has got through
	// that, and seenByRack each pair of a site and a rack, which spares the sites of a rack the same search.
	borne            [][]*part
	seen, seenByRack []int32
	done             []bool
}

func newRound(l *layout, b burden, shares []int) *round {
	n := len(l.brokers)
	r := &round{
		layout: l, burden: b, excess: l.loads(b), hasShares: shares != nil,
		borne: make([][]*part, n), seen: make([]int32, n*n), seenByRack: make([]int32, n*n), done: make([]bool, n),
	}
	for s, share := range shares {
		r.excess[s] -= share
	}
	for s, p := range offers(b, l.parts) {
		if b.mayLeave(p, s) {
			r.borne[s] = append(r.borne[s], p)
		}
	}
	return r
}

// offers yields who bears what, in the order in which it is best given up: first what the plan has put there,
// which is free to go elsewhere, and last what would take a leader away.
func offers(b burden, parts iter.Seq[*part]) iter.Seq2[site, *part] {
	const planned, follower, leader = 0, 1, 2
	return func(yield func(site, *part) bool) {
		for turn := planned; turn <= leader; turn++ {
			for p := range parts {
				for i, s := range b.bearers(p) {
					kind := follower
					switch {
					case s == p.was[0]:
						kind = leader
					case i == 0 || !p.had(s):
						kind = planned
					}
					if kind == turn && !yield(s, p) {
						return
					}
				}
			}
		}
	}
}

func (r *round) run() (progress bool) {
	for {
		from := noSite
		for _, s := range r.open {
			if !r.done[s] && (from == noSite || r.excess[s] > r.excess[from]) {
				from = s
			}
		}
		if from == noSite || r.hasShares && r.excess[from] <= 0 {
			return progress
		}
		// The most that a site may have if it is to gain from this one.
		limit := r.excess[from] - 2
		if r.hasShares {
			limit = -1
		}
		if !slices.ContainsFunc(r.open, func(s site) bool { return r.excess[s] <= limit }) {
			return progress
		}
		if r.relieve(from, limit) {
			progress = true
		} else {
			r.done[from] = true
		}
	}
}

// candidate returns a partition that may pass between two sites, or nil.
func (r *round) candidate(from, to site) *part {
	borne, row := r.borne[from], int(from)*len(r.brokers)
	seen, byRack := &r.seen[row+int(to)], &r.seenByRack[row+r.rack[to]]
	if int(*seen) == len(borne) {
		return nil
	}
	for int(*byRack) < len(borne) && (!r.burden.mayLeave(borne[*byRack], from) || !r.burden.mayEnter(borne[*byRack], from, to)) {
		*byRack++
	}
	for *seen = max(*seen, *byRack); int(*seen) < len(borne); *seen++ {
		if p := borne[*seen]; mayPass(r.burden, p, from, to) {
			return p
		}
	}
	return nil
}

// lightest returns the lightest site within a limit to which from can pass something.
func (r *round) lightest(from site, limit int) site {
	best := noSite
	for _, s := range r.open {
		if r.excess[s] <= limit && r.candidate(from, s) != nil {
			best, limit = s, r.excess[s]-1
		}
	}
	return best
}

// relieve takes one burden off a site and puts one on a site within the limit, searching breadth first.
func (r *round) relieve(from site, limit int) bool {
	if to := r.lightest(from, limit); to != noSite {
		return r.passAlong([]site{to, from})
	}
	previous := slices.Repeat([]site{noSite}, len(r.brokers))
	previous[from] = from
	reached := []site{from}
	for i := 0; i < len(reached); i++ {
		for _, s := range r.open {
			if previous[s] != noSite || r.done[s] || r.candidate(reached[i], s) == nil {
				continue
			}
			previous[s], reached = reached[i], append(reached, s)
			if to := r.lightest(s, limit); to != noSite {
				chain := []site{to, s}
				for ; s != from; s = previous[s] {
					chain = append(chain, previous[s])
				}
				return r.passAlong(chain)
			}
		}
	}
	for _, s := range reached { // none is heavier than from, so none of them can do better
		r.done[s] = true
	}
	return false
}

// passAlong makes each site of a chain take from the next, all or none. One pass may rule out a later one.
func (r *round) passAlong(chain []site) bool {
	var passed []*part
	for i, to := range chain[:len(chain)-1] {
		p := r.candidate(chain[i+1], to)
		if p == nil {
			for j, p := range slices.Backward(passed) {
				r.pass(p, chain[j], chain[j+1])
			}
			return false
		}
		r.pass(p, chain[i+1], to)
		passed = append(passed, p)
	}
	return true
}

func (r *round) pass(p *part, from, to site) {
	r.burden.pass(p, from, to)
	r.excess[from]--
	r.excess[to]++
	r.borne[to] = append(r.borne[to], p)
}
