package active

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

const (
	// tidyInterval is the time between sweeps for tombstones, departures and LastKnown members that are no longer needed.
	tidyInterval = 5 * time.Second
	// cutOffPenalty is how long a leader that was deposed for being out of reach gets no partitions back. A
	// link that is cut one way lets it rejoin ISRs, and nobody finds it out of reach until it leads again.
	cutOffPenalty = 30 * time.Second
)

// upkeep is the state of what the machine does unasked.
type upkeep struct {
	nextTidy, nextRebalance time.Duration
	// displaced holds the partitions that the last check found ready to return to their preferred replica.
	displaced map[id.TopicPartition]id.PartitionVersion

	cutOffReported bool
	cutOffUntil    map[id.Node]time.Duration
}

// deposeCutOff acts on heartbeats that name brokers as out of reach.
func (m *Machine) deposeCutOff(draft *decide.Draft) {
	if !m.upkeep.cutOffReported {
		return
	}
	m.upkeep.cutOffReported = false
	for leader := range m.eachSession {
		var cannotReach []id.Node
		for s := range m.eachSession {
			if s != leader && m.inTouch(s.node) && slices.Contains(s.unreachable, int32(leader.node)) {
				cannotReach = append(cannotReach, s.node)
			}
		}
		if len(cannotReach) > 0 && draft.DeposeCutOff(leader.node, cannotReach) {
			m.upkeep.cutOffUntil[leader.node] = m.awake + cutOffPenalty
		}
	}
}

// rebalance returns a partition to its preferred replica once that has been in the ISR for a whole interval.
func (m *Machine) rebalance(draft *decide.Draft) {
	u := &m.upkeep
	if m.config.RebalanceInterval <= 0 || m.awake < u.nextRebalance {
		return
	}
	u.nextRebalance = m.awake + m.config.RebalanceInterval
	before := u.displaced
	u.displaced = map[id.TopicPartition]id.PartitionVersion{}
	for tp, p := range draft.Image().Partitions() {
		preferred := p.Replicas[0]
		if p.Leader == preferred || !slices.Contains(p.ISR, preferred) || !m.inTouch(preferred) || m.awake < u.cutOffUntil[preferred] {
			continue
		}
		if version, found := before[tp]; found && version == p.Version {
			_, _ = draft.ElectPreferred(tp) // its conditions are those checked above
		} else {
			u.displaced[tp] = p.Version
		}
	}
}

func (m *Machine) tidy(draft *decide.Draft) {
	if m.awake < m.upkeep.nextTidy {
		return
	}
	m.upkeep.nextTidy = m.awake + tidyInterval
	draft.PruneLastKnown()
	draft.DropTombstones(m.applied)
	draft.TidyMoves(m.applied)
}

// applied returns the version of the last image that a broker says it has acted on in full. Nothing waits
// for a removed broker that has stopped.
func (m *Machine) applied(node id.Node) id.ImageVersion {
	if s := m.sessions[node]; s != nil {
		return s.applied
	}
	if b := m.image.Broker(node); b != nil && b.Standing == metadata.Removed {
		return m.image.Version()
	}
	return 0
}
