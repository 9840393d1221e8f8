package metadata

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// MaxRegistrations is the most broker ids that a cluster remembers, those of removed brokers included.
const MaxRegistrations = 10 * MaxBrokers

// Standing says whether operators want a broker in the cluster. Unlike its state, it outlasts a registration.
type Standing int8

// The standings, in the order in which a decommission passes them.
const (
	// Member brokers take new replicas.
	Member Standing = iota
	// Leaving brokers serve what they have, and take no more.
	Leaving
	// Removed brokers have no replica, and are no part of the cluster. One that runs still registers and gets
	// metadata, so that it neither fails nor answers clients from a stale image.
	Removed
)

// Registrations is [Image.Brokers] with the removed ones too. They are remembered so that no broker epoch is
// given twice, and so that a restart does not bring one back.
func (im *Image) Registrations() []*Broker { return im.brokers }

// Members returns the brokers that take new replicas, fenced or not, in order of id.
func (im *Image) Members() []*Broker {
	return slices.DeleteFunc(slices.Clone(im.present), func(b *Broker) bool { return b.Standing != Member })
}

func withoutRemoved(brokers []*Broker) []*Broker {
	return slices.DeleteFunc(slices.Clone(brokers), func(b *Broker) bool { return b.Standing == Removed })
}

// CheckReplicaCount returns the reason why the cluster cannot give a partition that many replicas.
func (im *Image) CheckReplicaCount(replicas int) error {
	switch members := len(im.Members()); {
	case replicas < 1 || replicas > MaxReplicas:
		return errcode.New(errcode.InvalidReplicationFactor, "a partition can have from 1 to %d replicas, not %d", MaxReplicas, replicas)
	case replicas > members && members < len(im.present):
		return errcode.New(errcode.InvalidReplicationFactor,
			"%d replicas need as many brokers, and the cluster has %d that are not being decommissioned; ask for fewer, or add brokers", replicas, members)
	case replicas > members:
		return errcode.New(errcode.InvalidReplicationFactor, "%d replicas need as many brokers, and the cluster has %d; ask for fewer, or add brokers",
			replicas, members)
	}
	return nil
}

// FindBroker returns a broker's latest registration, or an error that says that it has none.
func (im *Image) FindBroker(node id.Node) (*Broker, error) {
	if b := im.Broker(node); b != nil {
		return b, nil
	}
	return nil, errcode.New(errcode.BrokerIDNotRegistered, `no broker %d has ever registered; "sluice cluster status" lists the brokers`, node)
}

// CheckCanLeave returns the reason why the other brokers could not hold every topic without this one.
func (im *Image) CheckCanLeave(node id.Node) error {
	b, err := im.FindBroker(node)
	if err != nil || b.Standing == Removed {
		return err
	}
	others := len(im.Members())
	if b.Standing == Member {
		others--
	}
	if others == 0 {
		return errcode.New(errcode.PolicyViolation, "no broker would be left without broker %d; add one first", node)
	}
	var first *Topic
	needed, topics := 0, 0
	for t := range im.Topics() {
		if i := slices.IndexFunc(t.Partitions, func(p *Partition) bool { return len(p.Target()) > others }); i >= 0 {
			if topics++; first == nil || t.Name < first.Name {
				first, needed = t, len(t.Partitions[i].Target())
			}
		}
	}
	if first == nil {
		return nil
	}
	more := ""
	if topics > 1 {
		more = fmt.Sprintf(" (%d topics have too many)", topics)
	}
	return errcode.New(errcode.InvalidReplicationFactor,
		`topic %q has %d replicas, and without broker %d the cluster could hold only %d%s; add a broker, or run "sluice topic alter %[1]s --replicas %[4]d"`,
		first.Name, needed, node, others, more)
}
