package assign

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/internal/id"
)

const nobody = -1

// unit is partitions that go to one member.
type unit struct {
	partitions []id.TopicPartition
	number     int // within its series
	owner      int // an index into the members
}

// pool is the units of all topics, or buckets, that the same members read.
type pool struct {
	readers []int // rising
	// series has the units of each topic, or of all together if they are co-partitioned.
	series [][]*unit
}

func (p *pool) units(yield func(*unit) bool) {
	for _, units := range p.series {
		for _, u := range units {
			if !yield(u) {
				return
			}
		}
	}
}

// gather returns the pools, in order of their first topics' names.
func gather(members []Member) []*pool {
	readers := map[Topic][]int{}
	for i, m := range members {
		for _, t := range m.Topics {
			readers[t] = append(readers[t], i)
		}
	}
	var pools []*pool
	byReaders := map[string]*pool{}
	for _, t := range slices.SortedFunc(maps.Keys(readers), func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) }) {
		for _, part := range portions(t, readers[t], members) {
			var key []byte
			together := false
			for _, i := range part.readers {
				key = binary.AppendUvarint(key, uint64(i))
				together = together || members[i].Options[Copartition] == "true"
			}
			p := byReaders[string(key)]
			if p == nil {
				p = &pool{readers: part.readers}
				byReaders[string(key)], pools = p, append(pools, p)
			}
			if !together || len(p.series) == 0 {
				p.series = append(p.series, nil)
			}
			p.extendLastSeries(t, part)
		}
	}
	return pools
}

func (p *pool) extendLastSeries(t Topic, part portion) {
	units := p.series[len(p.series)-1]
	for partition := part.first * t.Width; partition < min((part.first+part.count)*t.Width, t.Partitions); partition++ {
		number := partition / t.Width
		i, found := slices.BinarySearchFunc(units, number, func(u *unit, n int) int { return cmp.Compare(u.number, n) })
		if !found {
			units = slices.Insert(units, i, &unit{number: number, owner: nobody})
		}
		units[i].partitions = append(units[i].partitions, id.TopicPartition{Topic: t.ID, Partition: id.Partition(partition)})
	}
	p.series[len(p.series)-1] = units
}
