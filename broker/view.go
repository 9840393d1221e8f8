package broker

import (
	"context"
	"iter"
	"slices"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// View is one image as one caller may see it, and all that a door gets of the metadata. Every caller sees the brokers.
// A topic that it has no right to is answered exactly as one that does not exist.
type View struct {
	image  *metadata.Image
	guard  *auth.Guard
	caller *auth.Caller
	// newest is a later image if the broker is in the middle of applying one, and else the same.
	newest *metadata.Image
}

// View returns the present image as a caller may see it.
func (b *Broker) View(caller *auth.Caller) View {
	v := NewView(b.image(), b.guard, caller)
	if newest := b.replicas.Newest(); newest.Version() > v.Version() {
		v.newest = newest
	}
	return v
}

// NewView returns any image as a guard lets a caller see it.
func NewView(image *metadata.Image, guard *auth.Guard, caller *auth.Caller) View {
	return View{image, guard, caller, image}
}

func (b *Broker) viewOf(ctx context.Context) View { return b.View(auth.CallerOf(ctx)) }

// ClusterView is [Broker.View] for a question about the cluster as a whole, such as what is moving.
func (b *Broker) ClusterView(ctx context.Context) (View, error) {
	return b.viewOf(ctx), b.require(ctx, auth.Describe, auth.Cluster())
}

// Version returns the image's version.
func (v View) Version() id.ImageVersion { return v.image.Version() }

// Cluster returns the cluster's id.
func (v View) Cluster() id.Cluster { return v.image.Cluster() }

// ClusterConfig returns the cluster-wide settings that brokers act on.
func (v View) ClusterConfig() metadata.ClusterConfig { return v.image.ClusterConfig() }

// Broker returns the latest registration of a broker, or nil.
func (v View) Broker(node id.Node) *metadata.Broker { return v.image.Broker(node) }

// Brokers returns the brokers that have not been removed, in order of id.
func (v View) Brokers() []*metadata.Broker { return v.image.Brokers() }

// Operations returns what the caller may do to a resource. That is nothing if it may not describe it.
func (v View) Operations(resource auth.Resource) auth.Operations {
	if !v.allows(auth.Describe, resource) {
		return 0
	}
	return v.guard.Operations(v.caller, resource)
}

// Topics yields the topics that the caller may describe.
func (v View) Topics() iter.Seq[*metadata.Topic] {
	return func(yield func(*metadata.Topic) bool) {
		for t := range v.image.Topics() {
			if v.sees(t.Name) && !yield(t) {
				return
			}
		}
	}
}

// Partition returns a partition and its topic, each nil if it does not exist or the caller may not describe it.
func (v View) Partition(tp id.TopicPartition) (*metadata.Topic, *metadata.Partition) {
	if t, p := v.image.Partition(tp); t != nil && v.sees(t.Name) {
		return t, p
	}
	return nil, nil
}

// Leader says where a client that was turned away from a partition should go, or returns nil. It may be ahead of the
// rest of the view, so that a write which a change of leader has just ended is not sent back here.
func (v View) Leader(tp id.TopicPartition) (*metadata.Broker, record.LeaderEpoch) {
	if t, p := v.newest.Partition(tp); p != nil && v.sees(t.Name) {
		return v.newest.Broker(p.Leader), p.LeaderEpoch
	}
	return nil, record.NoLeaderEpoch
}

// Topic finds a topic for an operation. The right is checked first, so a refusal does not tell whether it exists.
func (v View) Topic(op auth.Operation, name string) (*metadata.Topic, error) {
	if err := v.guard.Check(v.caller, op, auth.Topic(name)); err != nil {
		return nil, err
	}
	return v.named(name)
}

// TopicToRoute finds a topic whose leaders a client wants to follow. That takes no right for an internal topic, whose
// name is no secret and whose leaders are the coordinators.
func (v View) TopicToRoute(name string) (*metadata.Topic, error) {
	if metadata.IsInternal(name) {
		return v.named(name)
	}
	return v.Topic(auth.Describe, name)
}

// CheckPlacing says why the caller may not choose replicas and leaders, if it may not.
func (v View) CheckPlacing() error { return v.guard.Check(v.caller, auth.Alter, auth.Cluster()) }

// TopicToPlace finds a topic whose replicas or leaders are to be chosen, which takes a right to the cluster alone.
func (v View) TopicToPlace(name string) (*metadata.Topic, error) {
	if err := v.CheckPlacing(); err != nil {
		return nil, err
	}
	return v.named(name)
}

func (v View) named(name string) (*metadata.Topic, error) {
	if t := v.image.Topic(name); t != nil {
		return t, nil
	}
	return nil, errcode.New(errcode.UnknownTopicOrPartition, "there is no topic %.249q", name)
}

// TopicByID finds a topic for an operation. Rights go by name, so none can be looked up for an id that is unknown, and
// that of a hidden topic must get the same answer. It is a refusal if the caller has the right to no topic at all.
// Otherwise it is [errcode.UnknownTopicID], on which a client asks by name.
func (v View) TopicByID(op auth.Operation, topic id.Topic) (*metadata.Topic, error) {
	if t := v.image.TopicByID(topic); t != nil {
		err := v.guard.Check(v.caller, op, auth.Topic(t.Name))
		if err == nil {
			return t, nil
		} else if v.sees(t.Name) {
			return nil, err
		}
	}
	if !v.guard.AllowsAny(v.caller, op, acl.Topic) {
		return nil, errcode.New(errcode.TopicAuthorizationFailed, "the caller may not %s the topic with id %s, or any other; ask for an ACL that allows it", op, topic)
	}
	return nil, errcode.New(errcode.UnknownTopicID, "there is no topic with id %s", topic)
}

// Settings returns a topic's settings, and whether the caller may describe them.
func (v View) Settings(t *metadata.Topic) (_ []metadata.SettingValue, allowed bool) {
	if !v.allows(auth.DescribeConfigs, auth.Topic(t.Name)) {
		return nil, false
	}
	return v.image.DescribeSettings(t), true
}

// TopicsIn yields a transaction's partitions, topic by topic.
func (v View) TopicsIn(d txn.Description) iter.Seq2[*metadata.Topic, []id.Partition] {
	return v.transaction(d).Topics(v.image)
}

func (v View) allows(op auth.Operation, resource auth.Resource) bool {
	return v.guard.Allows(v.caller, op, resource)
}

func (v View) sees(topic string) bool { return v.allows(auth.Describe, auth.Topic(topic)) }

// seen returns those of the topics that the caller may see.
func (v View) seen(topics []string) []string {
	return slices.DeleteFunc(slices.Clone(topics), func(name string) bool { return !v.sees(name) })
}

// transaction leaves out the partitions that the caller may not see.
func (v View) transaction(d txn.Description) txn.Description {
	d.Partitions = slices.DeleteFunc(slices.Clone(d.Partitions), func(tp id.TopicPartition) bool {
		t, _ := v.Partition(tp)
		return t == nil
	})
	return d
}

// member leaves out the topics that the caller may not see, and a classic member's own bytes if they name one.
func (v View) member(m group.MemberDescription) group.MemberDescription {
	hidden := func(t group.TopicPartitions) bool { return !v.sees(t.Topic) }
	seen := v.seen(m.Subscription.Topics)
	if len(seen) < len(m.Subscription.Topics) || slices.ContainsFunc(m.Owned, hidden) {
		m.Metadata, m.Assignment = nil, nil
	}
	m.Subscription.Topics = seen
	m.Owned, m.Target = slices.DeleteFunc(slices.Clone(m.Owned), hidden), slices.DeleteFunc(slices.Clone(m.Target), hidden)
	return m
}
