package balance

import (
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// Options narrows a rebalance.
type Options struct {
	// LeadersOnly reorders replicas and copies none.
	LeadersOnly bool
}

// Rebalance evens out the cluster. It leaves alone the partitions that are being moved or have no leader, and
// what is on a broker that is down, draining or being decommissioned. An even cluster gives no moves.
func Rebalance(image *metadata.Image, options Options) Plan {
	l := newLayout(image)
	if !options.LeadersOnly {
		f := newFitter(l)
		for _, t := range l.topics {
			f.turnTo(t)
			for p := range t.each {
				if p.settled() {
					f.mend(p)
				}
			}
		}
		l.evenCopies()
		l.even(replicas{layout: l, movable: func(p *part, _ site) bool { return p.settled() }})
		l.align()
	}
	l.evenOrphans()
	l.even(leaders{(*part).settled})
	return l.plan()
}

// evenCopies evens out the replicas that have to be copied anyway, wherever they go.
func (l *layout) evenCopies() {
	l.even(replicas{layout: l, movable: func(p *part, from site) bool { return !p.had(from) }})
}

// evenDrops evens out which followers are kept by the partitions that lose some, among those that are in sync.
func (l *layout) evenDrops() {
	l.even(replicas{
		layout:  l,
		movable: func(p *part, from site) bool { return len(p.is) < len(p.was) && from != p.was[0] },
		admits:  func(p *part, to site) bool { return p.had(to) && l.inSync(p, to) },
	})
}

// evenOrphans evens out the leaders of the partitions that lose their preferred leader anyway.
func (l *layout) evenOrphans() {
	l.even(leaders{func(p *part) bool { return !p.has(p.was[0]) }})
}

// Empty moves every replica off a broker, and no other.
func Empty(image *metadata.Image, node id.Node) (Plan, error) {
	if err := image.CheckCanLeave(node); err != nil {
		return Plan{}, err
	}
	l := newLayout(image)
	leaving := site(slices.IndexFunc(l.brokers, func(b *metadata.Broker) bool { return b.ID == node }))
	if leaving == noSite { // it has been removed already
		return l.plan(), nil
	}
	l.close(leaving)
	f := newFitter(l)
	for _, t := range l.topics {
		f.turnTo(t)
		for i := range t.parts {
			if p := &t.parts[i]; p.has(leaving) {
				f.drop(p, leaving)
				if err := f.fill(t, i, len(p.was)); err != nil {
					return Plan{}, err
				}
			}
		}
	}
	l.evenCopies()
	l.evenOrphans()
	return l.plan(), nil
}

// Resize gives each partition of a topic a number of replicas, by only adding or only dropping.
func Resize(image *metadata.Image, topicID id.Topic, count int) (Plan, error) {
	if err := checkResize(image, topicID, count); err != nil {
		return Plan{}, err
	}
	l := newLayout(image)
	t := l.topics[slices.IndexFunc(l.topics, func(t *topic) bool { return t.ID == topicID })]
	f := newFitter(l)
	f.turnTo(t)
	for i := range t.parts {
		p := &t.parts[i]
		if len(p.is) == count {
			continue
		}
		for len(p.is) > count {
			f.drop(p, f.spare(p))
		}
		if err := f.fill(t, i, count); err != nil {
			return Plan{}, err
		}
	}
	l.evenCopies()
	l.evenDrops()
	l.evenOrphans()
	return l.plan(), nil
}

func checkResize(image *metadata.Image, topicID id.Topic, count int) error {
	t := image.TopicByID(topicID)
	if t == nil {
		return errcode.New(errcode.UnknownTopicID, "no topic has the id %s; it may have been deleted", topicID)
	}
	if err := image.CheckReplicaCount(count); err != nil {
		return err
	}
	if _, own := t.Settings[metadata.MinISRSetting]; own {
		if least := t.Config.MinISR(metadata.MaxReplicas); least > count {
			return errcode.New(errcode.InvalidReplicationFactor, "topic %q has %s=%d, so it needs at least %[3]d replicas, not %d; lower that setting first",
				t.Name, metadata.MinISRSetting, least, count)
		}
	}
	return nil
}

// fill brings a partition that must change up to count replicas, or says why that change would never finish.
func (f *fitter) fill(t *topic, partition, count int) error {
	p := &t.parts[partition]
	if p.state.Leader == id.NoNode {
		return errcode.New(errcode.LeaderNotAvailable,
			"%s/%d has no leader, so its replicas cannot change; start one of the brokers %v, elect a leader uncleanly, or delete the topic",
			t.Name, partition, p.state.Replicas)
	}
	for len(p.is) < count {
		if !f.add(p) {
			return errcode.New(errcode.InvalidReplicationFactor,
				"%s/%d needs %d replicas, and no active broker is left to take one; start the brokers that are down, or add one",
				t.Name, partition, count)
		}
	}
	return nil
}
