package assign

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/internal/id"
)

// stick leaves units where they are, gives out the rest, and then moves units while that makes the members' loads
// more even. Given its own result, it changes nothing.
func stick(pools []*pool, members []Member) {
	current := map[id.TopicPartition]int{}
	for i, m := range members {
		for _, tp := range m.Current {
			current[tp] = i
		}
	}
	load := make(loads, len(members))
	for _, p := range pools {
		load.keep(p, current)
	}
	// The pools with the least choice go first.
	pools = slices.SortedStableFunc(slices.Values(pools), func(a, b *pool) int { return cmp.Compare(len(a.readers), len(b.readers)) })
	for _, p := range pools {
		for u := range p.units {
			if u.owner == nobody {
				load.give(u, load.lightest(p))
			}
		}
	}
	// Each move lowers the sum of the squares of the loads, so this ends.
	for moved := true; moved; {
		moved = false
		for _, p := range pools {
			moved = load.even(p) || moved
		}
	}
}

// loads counts each member's units.
type loads []int

func (l loads) give(u *unit, to int) {
	if u.owner != nobody {
		l[u.owner]--
	}
	u.owner = to
	l[to]++
}

func (l loads) lightest(p *pool) int {
	return slices.MinFunc(p.readers, func(a, b int) int { return cmp.Compare(l[a], l[b]) })
}

func (l loads) keep(p *pool, current map[id.TopicPartition]int) {
	for u := range p.units {
		for _, tp := range u.partitions {
			owner, owned := current[tp]
			if _, reads := slices.BinarySearch(p.readers, owner); owned && reads {
				l.give(u, owner)
				break
			}
		}
	}
}

// even moves a pool's units from its heaviest holder to its lightest reader, and reports whether it moved any.
func (l loads) even(p *pool) (moved bool) {
	// A member gives up its highest numbers first, so that it keeps a share of each topic.
	held := make([][]*unit, len(l))
	for _, u := range slices.SortedStableFunc(p.units, func(a, b *unit) int { return cmp.Compare(a.number, b.number) }) {
		held[u.owner] = append(held[u.owner], u)
	}
	for {
		from, to := nobody, l.lightest(p)
		for _, reader := range p.readers {
			if len(held[reader]) > 0 && (from == nobody || l[reader] >= l[from]) {
				from = reader
			}
		}
		if from == nobody || l[from]-l[to] < 2 {
			return moved
		}
		last := len(held[from]) - 1
		u := held[from][last]
		held[from], held[to], moved = held[from][:last], append(held[to], u), true
		l.give(u, to)
	}
}
