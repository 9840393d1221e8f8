package balance

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// site is a broker's index in a layout.
type site int32

const noSite site = -1

// layout is a placement that is being worked on.
type layout struct {
	brokers []*metadata.Broker
	// rack numbers the racks. A broker that names none is a rack of its own.
	rack []int
	// open lists the sites that may gain, and isOpen says the same by site.
	open   []site
	isOpen []bool
	topics []*topic
}

type topic struct {
	*metadata.Topic
	parts []part
}

// part is one partition.
type part struct {
	state *metadata.Partition
	lane  int
	// was and is begin with the preferred leader.
	was, is []site
}

func newLayout(image *metadata.Image) *layout {
	l := &layout{brokers: image.Brokers()}
	sites, racks := map[id.Node]site{}, map[string]int{}
	for i, b := range l.brokers {
		if _, known := racks[b.Rack]; !known || b.Rack == "" {
			racks[b.Rack] = i
		}
		open := b.State == metadata.Active && b.Standing == metadata.Member
		sites[b.ID], l.rack, l.isOpen = site(i), append(l.rack, racks[b.Rack]), append(l.isOpen, open)
		if open {
			l.open = append(l.open, site(i))
		}
	}
	for t := range image.Topics() {
		parts := make([]part, len(t.Partitions))
		for i, p := range t.Partitions {
			nodes := p.Target()
			was := make([]site, len(nodes))
			for r, node := range nodes {
				was[r] = sites[node]
			}
			parts[i] = part{state: p, lane: i % t.Config.Lanes.Width(), was: was, is: slices.Clone(was)}
		}
		l.topics = append(l.topics, &topic{t, parts})
	}
	slices.SortFunc(l.topics, func(a, b *topic) int { return cmp.Compare(a.Name, b.Name) })
	return l
}

func (l *layout) parts(yield func(*part) bool) {
	for _, t := range l.topics {
		for i := range t.parts {
			if !yield(&t.parts[i]) {
				return
			}
		}
	}
}

func (t *topic) each(yield func(*part) bool) {
	for i := range t.parts {
		if !yield(&t.parts[i]) {
			return
		}
	}
}

// close keeps a site from gaining anything.
func (l *layout) close(s site) {
	l.isOpen[s] = false
	l.open = slices.DeleteFunc(l.open, func(other site) bool { return other == s })
}

// inRack counts a partition's replicas in the rack of a site.
func (l *layout) inRack(p *part, s site) (n int) {
	for _, other := range p.is {
		if l.rack[other] == l.rack[s] {
			n++
		}
	}
	return n
}

func (l *layout) inSync(p *part, s site) bool { return slices.Contains(p.state.ISR, l.brokers[s].ID) }

func (p *part) has(s site) bool { return slices.Contains(p.is, s) }

func (p *part) had(s site) bool { return slices.Contains(p.was, s) }

// settled reports whether a partition can be moved and is not being moved already.
func (p *part) settled() bool { return p.state.Move == nil && p.state.Leader != id.NoNode }

// align undoes changes of order that nothing asked for: a preferred leader that is still a replica is first.
func (l *layout) align() {
	for p := range l.parts {
		if p.has(p.was[0]) {
			p.prefer(p.was[0])
		}
	}
}

func (p *part) prefer(s site) {
	i := slices.Index(p.is, s)
	p.is[0], p.is[i] = s, p.is[0]
}

func (l *layout) plan() Plan {
	plan := Plan{Brokers: make([]Shift, len(l.brokers))}
	for s, b := range l.brokers {
		plan.Brokers[s].Node = b.ID
	}
	for _, t := range l.topics {
		for i, p := range t.parts {
			plan.Brokers[p.was[0]].Before.Leaders++
			plan.Brokers[p.is[0]].After.Leaders++
			for _, s := range p.was {
				plan.Brokers[s].Before.Replicas++
			}
			for _, s := range p.is {
				plan.Brokers[s].After.Replicas++
			}
			if !slices.Equal(p.was, p.is) {
				tp := id.TopicPartition{Topic: t.ID, Partition: id.Partition(i)}
				plan.Moves = append(plan.Moves, Move{Partition: tp, From: l.nodes(p.was), To: l.nodes(p.is)})
			}
		}
	}
	return plan
}

func (l *layout) nodes(sites []site) []id.Node {
	nodes := make([]id.Node, len(sites))
	for i, s := range sites {
		nodes[i] = l.brokers[s].ID
	}
	return nodes
}
