package group

import (
	"time"

	"github.com/sluicemq/sluice/errcode"
)

const (
	// About the memory that an offset and a member take, beside what they carry.
	offsetWeight = 160
	memberWeight = 4 << 10
	// reweighInterval keeps a full shard from being weighed for every request that it refuses.
	reweighInterval = time.Second
)

// scale keeps a shard within [MaxShardBytes]. It adds up what is let in, and finds out what has gone only when the sum
// is too large. So nothing that removes a member or an offset needs to tell it.
type scale struct {
	bytes   int
	weighed time.Time
}

// grow makes room for n more bytes in a group. What does not grow is never refused, so the groups of a full shard go on
// committing and rebalancing.
func (g *group) grow(now time.Time, n int) error {
	m := g.machine
	if n <= 0 {
		return nil
	}
	if m.scale.bytes+n > MaxShardBytes && now.Sub(m.scale.weighed) >= reweighInterval {
		m.scale = scale{bytes: m.weigh(), weighed: now}
	}
	if m.scale.bytes+n > MaxShardBytes {
		return errcode.New(errcode.PolicyViolation,
			"the members and offsets at the coordinator of group %q would take more than %d bytes, which is its limit; delete some groups",
			g.name, MaxShardBytes)
	}
	m.scale.bytes += n
	return nil
}

func (m *Machine) weigh() (bytes int) {
	for _, g := range m.groups {
		for _, p := range g.offsets {
			bytes += p.weight()
		}
		for _, member := range g.classic.members {
			bytes += memberWeight + protocolBytes(member.protocols) + len(member.assignment)
		}
		for _, member := range g.assigned.members {
			bytes += memberWeight + member.bytes
		}
	}
	return bytes
}

// weight is that of the largest offset in the position, which may be nil.
func (p *position) weight() int {
	if p == nil {
		return 0
	}
	largest := 0
	if p.committed != nil {
		largest = len(p.committed.Metadata)
	}
	for _, o := range p.pending {
		largest = max(largest, len(o.offset.Metadata))
	}
	return offsetWeight + largest
}

func (g *group) growthBy(offsets []Offset) (bytes int) {
	for _, o := range offsets {
		bytes += max(offsetWeight+len(o.Metadata)-g.offsets[o.Partition].weight(), 0)
	}
	return bytes
}
