package group

import (
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// Progress is how far a group has got.
type Progress struct {
	Summary
	// Since is when the group became empty, or when this machine first saw it in its present state.
	Since time.Time
	// Offsets has, in no order, each partition that has an offset or an owner. Next is [record.NoOffset] for one that
	// has only an owner.
	Offsets []Offset
}

// Progress returns that of every group, in no order.
func (m *Machine) Progress(step *coordinator.Step) []Progress {
	all := make([]Progress, 0, len(m.groups))
	for _, g := range m.groups {
		g.noteState(step)
		p := Progress{Summary: g.summary(), Since: g.stateSince, Offsets: make([]Offset, 0, len(g.offsets))}
		if p.State == Empty {
			p.Since = g.emptied
		}
		owned := map[id.TopicPartition]bool{}
		maps.Copy(owned, g.assigned.owned)
		for _, member := range g.classic.members {
			for _, tp := range g.classic.partitionsOf(step.Image, member) {
				owned[tp] = true
			}
		}
		for tp, at := range g.offsets {
			if at.committed != nil {
				p.Offsets = append(p.Offsets, *at.committed)
				delete(owned, tp)
			}
		}
		for tp := range owned {
			p.Offsets = append(p.Offsets, Offset{Partition: tp, Next: record.NoOffset, LeaderEpoch: record.NoLeaderEpoch, Committed: record.NoTimestamp})
		}
		// A classic member's assignment may name any partition.
		p.Offsets = slices.DeleteFunc(p.Offsets, func(o Offset) bool {
			_, partition := step.Image.Partition(o.Partition)
			return partition == nil
		})
		all = append(all, p)
	}
	return all
}

// noteState is called wherever the group's state may have changed, so that it is known since when that has lasted.
func (g *group) noteState(step *coordinator.Step) {
	if state := g.summary().State; state != g.state {
		g.state, g.stateSince = state, step.Now
	}
}
