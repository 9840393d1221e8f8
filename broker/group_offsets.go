package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// Commit stores offsets, and returns for each why it was not stored, if it was not.
func (g Groups) Commit(ctx context.Context, c group.Commit) ([]error, error) {
	if err := g.b.require(ctx, auth.Read, auth.Group(c.Group)); err != nil {
		return nil, err
	}
	return sift(g.b.viewOf(ctx), auth.Read, c.Offsets, topicOfOffset, func(offsets []group.Offset) ([]error, error) {
		c.Offsets = offsets
		return askGroup(ctx, g, auth.Read, g.runtime.Do, c.Group, func(m *group.Machine, step *coordinator.Step) ([]error, error) {
			return m.Commit(step, c)
		})
	})
}

func topicOfOffset(o group.Offset) id.Topic { return o.Partition.Topic }

// Fetch reads offsets. It answers for a topic that the caller may not see as for one that does not exist.
func (g Groups) Fetch(ctx context.Context, f group.Fetch) ([]group.Fetched, error) {
	found, err := askGroup(ctx, g, auth.Describe, g.runtime.View, f.Group, func(m *group.Machine, step *coordinator.Step) ([]group.Fetched, error) {
		return m.Fetch(step, f)
	})
	view := g.b.viewOf(ctx)
	if f.All {
		return slices.DeleteFunc(found, func(o group.Fetched) bool { return !view.sees(o.Topic) }), err
	}
	for i, o := range found {
		if _, refusal := view.TopicByID(auth.Describe, o.Partition.Topic); refusal != nil {
			found[i] = group.Fetched{Offset: group.Offset{
				Partition: o.Partition, Next: record.NoOffset, LeaderEpoch: record.NoLeaderEpoch, Committed: record.NoTimestamp,
			}}
			if !errors.Is(refusal, errcode.UnknownTopicID) {
				found[i].Err = refusal
			}
		}
	}
	return found, err
}

// DeleteOffsets removes offsets, and returns for each why it stays, if it does.
func (g Groups) DeleteOffsets(ctx context.Context, name string, partitions []id.TopicPartition) (_ []error, err error) {
	if err := g.b.require(ctx, auth.Delete, auth.Group(name)); err != nil {
		return nil, err
	}
	defer g.b.audit(ctx, fmt.Sprintf("delete the offsets of %d partitions", len(partitions)), auth.Group(name), false, &err)
	topicOf := func(tp id.TopicPartition) id.Topic { return tp.Topic }
	return sift(g.b.viewOf(ctx), auth.Read, partitions, topicOf, func(allowed []id.TopicPartition) ([]error, error) {
		return askGroup(ctx, g, auth.Delete, g.runtime.Do, name, func(m *group.Machine, step *coordinator.Step) ([]error, error) {
			return m.DeleteOffsets(step, name, allowed)
		})
	})
}
