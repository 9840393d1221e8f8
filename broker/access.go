package broker

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/replication"
)

// require says why the context's caller may not do an operation, if it may not.
func (b *Broker) require(ctx context.Context, op auth.Operation, resource auth.Resource) error {
	return b.guard.Check(auth.CallerOf(ctx), op, resource)
}

// audit logs an administrative change with its outcome, unless it was only validated. It is made to be deferred.
func (b *Broker) audit(ctx context.Context, what string, resource auth.Resource, validateOnly bool, outcome *error) {
	if !validateOnly {
		b.guard.Changed(auth.CallerOf(ctx), what, resource, *outcome)
	}
}

// replicaFor is [Broker.replica] for a caller that needs a right to the topic. Every read and write asks anew, so a
// stream keeps no right that has been removed.
func (b *Broker) replicaFor(caller *auth.Caller, op auth.Operation, tp id.TopicPartition) (*replication.Replica, error) {
	if r := b.replicas.Replica(tp); r != nil && b.guard.Allows(caller, op, auth.Topic(r.Topic())) {
		return r, nil
	}
	if _, err := b.View(caller).TopicByID(op, tp.Topic); err != nil {
		return nil, err
	}
	return b.replica(tp)
}

// sift passes on the items to whose topics the caller has a right, and returns for each item its refusal or its result.
func sift[Item any](view View, op auth.Operation, items []Item, topicOf func(Item) id.Topic, do func([]Item) ([]error, error)) ([]error, error) {
	results, allowed := make([]error, len(items)), make([]Item, 0, len(items))
	for i, item := range items {
		if i > 0 && topicOf(item) == topicOf(items[i-1]) {
			results[i] = results[i-1]
		} else {
			_, results[i] = view.TopicByID(op, topicOf(item))
		}
		if results[i] == nil {
			allowed = append(allowed, item)
		}
	}
	if len(allowed) == 0 && slices.ContainsFunc(results, func(err error) bool { return errors.Is(err, errcode.TopicAuthorizationFailed) }) {
		return results, nil
	}
	done, err := do(allowed)
	if err != nil {
		return nil, err
	}
	for i := range results {
		if results[i] == nil {
			results[i], done = done[0], done[1:]
		}
	}
	return results, nil
}

// RightsChanged returns a channel that is closed at the next change of the ACLs. Without authorization it is nil.
func (b *Broker) RightsChanged() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rightsChanged
}

// announceRights has all who wait ask again, so that those who have lost a right hear of it before anything is written.
func (b *Broker) announceRights() {
	b.replicas.WakeWatches()
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.rightsChanged)
	b.rightsChanged = make(chan struct{})
}

// CheckMember says why the caller may not be a member of a group that subscribes to these topics, if it may not.
func (g Groups) CheckMember(ctx context.Context, name string, topics []string) error {
	if err := g.b.require(ctx, auth.Read, auth.Group(name)); err != nil {
		return err
	}
	for _, topic := range topics {
		if err := g.b.require(ctx, auth.Describe, auth.Topic(topic)); err != nil {
			return err
		}
	}
	return nil
}

// sight returns the rule by which a group's coordinator keeps from each member the topics that it may not see.
func (b *Broker) sight() group.Sight {
	if !b.guard.Enabled() {
		return nil
	}
	return func(member group.Profile) func(string) bool {
		host, _ := netip.ParseAddr(member.ClientHost) // the zero address matches only the ACLs for every host
		return b.View(&auth.Caller{Principal: cmp.Or(auth.Principal(member.Principal), auth.Anonymous), Host: host.Unmap().WithZone("")}).sees
	}
}
