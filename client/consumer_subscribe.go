package client

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// handlerPatience is how long running handlers may take once the application gives up their partitions.
const handlerPatience = 10 * time.Second

// Subscribe joins the consumer's group to read a share of the topics, or replaces the topics of a member. A
// topic that does not exist yet is read once it does.
//
// It returns once the consumer is a member, and knows where to read the partitions that it got at once. Those
// that other members must first give up follow. If ctx ends first, the consumer may go on joining.
func (c *Consumer) Subscribe(ctx context.Context, topics ...string) error {
	if len(topics) == 0 || slices.Contains(topics, "") {
		return errcode.New(errcode.InvalidTopic, "a subscription needs the names of topics")
	}
	return c.subscribe(ctx, &sluicev1.Subscription{Topics: slices.Clone(topics)})
}

// SubscribePattern is like [Consumer.Subscribe], for every topic whose whole name matches a regular expression,
// now or later. Internal topics never do.
func (c *Consumer) SubscribePattern(ctx context.Context, pattern string) error {
	if pattern == "" {
		return errcode.New(errcode.InvalidRegularExpression, "the pattern is empty")
	}
	if _, err := regexp.Compile(pattern); err != nil {
		return errcode.New(errcode.InvalidRegularExpression, "%q is not a pattern: %v", pattern, err)
	}
	return c.subscribe(ctx, &sluicev1.Subscription{Pattern: pattern})
}

func (c *Consumer) subscribe(ctx context.Context, s *sluicev1.Subscription) (err error) {
	if c.coordinator == nil {
		return errcode.New(errcode.InvalidGroupID, "a consumer needs a group to subscribe: use WithGroup, or Assign partitions")
	}
	if err := c.coordinator.Find(ctx); err != nil {
		return err
	}
	s.Assignor, s.Options = string(c.config.assignor), c.config.assignorOptions()
	c.update(func() {
		switch {
		case c.closed:
			err = errConsumerClosed
		case c.subscription == nil && len(c.target) > 0:
			err = errcode.New(errcode.InvalidRequest, "the consumer has partitions by Assign: call Unsubscribe first")
		default:
			c.subscription, c.failure, c.rejoining, c.active, c.settled = s, nil, false, time.Now(), false
			if c.member != nil {
				c.member.Subscribe(s)
			}
		}
	})
	if err != nil {
		return err
	}
	joined := func() bool {
		err = c.failure
		return c.subscription != s || c.followed != nil || c.rejoining
	}
	if err := c.await(ctx, joined); err != nil {
		return fmt.Errorf("the consumer has not joined group %q yet: %w", c.config.group, err)
	}
	if err != nil {
		return err
	}
	return c.awaitPositions(ctx)
}

// awaitPositions gives new partitions the time to find where they begin, so that after a reset to [Latest] no
// record that is written from then on is missed.
func (c *Consumer) awaitPositions(ctx context.Context) error {
	return c.awaitFor(ctx, leaderPatience, func() bool {
		for tp := range c.target {
			if cl := c.claims[tp]; cl == nil || cl.locating || cl.anchoring {
				return false
			}
		}
		return true
	})
}

// Assign adds partitions of a topic to those that are read, without joining a group; with none named, all that
// the topic has now. Each begins at its committed offset. A group takes such a consumer's commits only while it
// has no members.
func (c *Consumer) Assign(ctx context.Context, topic string, partitions ...Partition) error {
	t, chosen, err := c.client.selection(ctx, topic, partitions)
	if err != nil {
		return err
	}
	c.update(func() {
		switch {
		case c.closed:
			err = errConsumerClosed
		case c.subscription != nil || c.member != nil:
			err = errcode.New(errcode.InvalidRequest, "the consumer gets its partitions from group %q: call Unsubscribe first", c.config.group)
		default:
			if c.target == nil {
				c.target = map[TopicPartition]TopicID{}
			}
			for _, p := range chosen {
				c.target[TopicPartition{topic, Partition(p)}] = TopicID(t.ID)
			}
			c.failure, c.settled = nil, false
		}
	})
	if err != nil {
		return err
	}
	return c.awaitPositions(ctx)
}

// Unassign gives up partitions that came by [Consumer.Assign], in the way of [Consumer.Unsubscribe].
func (c *Consumer) Unassign(partitions ...TopicPartition) (err error) {
	var claims []*claim
	c.update(func() {
		if c.subscription != nil {
			err = errcode.New(errcode.InvalidRequest, "the consumer gets its partitions from group %q: use Pause or Subscribe", c.config.group)
			return
		}
		for _, tp := range partitions {
			delete(c.target, tp)
		}
		claims = c.dismiss()
	})
	if err != nil {
		return err
	}
	return c.seeOff(claims)
}

// Unsubscribe gives up every partition, and leaves the group. It waits up to 10 s for running handlers, so a
// handler must not call it, and then commits all that is finished, unless automatic commits are off. Unfinished
// messages go to the partitions' next owners. The error is that of the commit.
func (c *Consumer) Unsubscribe() error {
	var claims []*claim
	c.update(func() {
		c.subscription, c.target = nil, nil
		claims = c.dismiss()
	})
	err := c.seeOff(claims)
	_ = c.await(c.ctx, func() bool { return c.member == nil || c.subscription != nil }) // a close ends the membership too
	return err
}

// seeOff waits until claims that the application has given up have ended, and returns the error of their commit.
func (c *Consumer) seeOff(claims []*claim) (err error) {
	_ = c.awaitFor(c.ctx, handlerPatience, func() bool {
		return !slices.ContainsFunc(claims, func(cl *claim) bool { return cl.handling })
	})
	c.update(func() {
		for _, cl := range claims {
			cl.forced = true
		}
	})
	_ = c.await(c.ctx, func() bool { // a close ends them too
		for _, cl := range claims {
			if c.claims[cl.TopicPartition] == cl {
				return false
			}
			if cl.lastError != nil {
				err = cl.lastError
			}
		}
		return true
	})
	return err
}
