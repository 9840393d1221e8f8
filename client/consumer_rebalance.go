package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/group"
	"github.com/sluicemq/sluice/internal/id"
)

// leavePatience is how long a member waits to hear that it has left its group.
const leavePatience = 2 * time.Second

// rebalance brings the claims in line with the target, one step at a time. It alone adds and drops claims,
// begins and ends memberships, and runs the partition callbacks.
func (c *Consumer) rebalance() {
	for {
		var step func()
		if c.await(c.ctx, func() bool { step = c.nextStep(); return step != nil }) != nil {
			return
		}
		step()
	}
}

// nextStep does what needs no waiting, and returns what must be done without the lock, if anything.
func (c *Consumer) nextStep() func() {
	m := c.member
	if m != nil && m.Context().Err() != nil {
		return func() { c.lose(m) }
	}
	if c.subscription != nil {
		c.follow()
	}
	if c.settled {
		return nil
	}
	leaving := c.dismiss()
	if len(leaving) > 0 && !slices.ContainsFunc(leaving, (*claim).inUse) {
		return func() { c.revoke(leaving) }
	}
	if gained := c.gain(); len(gained) > 0 {
		return func() { c.welcome(gained) }
	}
	switch {
	case len(leaving) > 0:
		return nil
	case m != nil && c.subscription == nil:
		return func() { c.leave(m) }
	case c.subscription != nil && c.followed == nil:
		return nil
	case m != nil:
		m.Acknowledge(c.followed)
	}
	c.settled = true
	c.changed.Fire()
	return nil
}

// follow joins the group if that is due, and takes the target from the newest assignment.
func (c *Consumer) follow() {
	if c.member == nil {
		// A member that was thrown out for being stuck must not take partitions again while it still is.
		if len(c.claims) > 0 || c.rejoining && (c.asking == 0 || c.handlers > 0) {
			return
		}
		c.rejoining = false
		c.member = group.Join(c.ctx, c.client.cluster, c.coordinator, group.Config{
			Group: c.config.group, Instance: c.config.instance, ClientID: c.client.id,
			SessionTimeout: c.config.sessionTimeout, MaxPollInterval: c.config.maxPollInterval,
			Busy: c.busy, Changed: func() { c.update(func() {}) },
		}, c.subscription)
	}
	a := c.member.Assignment()
	if a == c.followed && (a == nil || c.target != nil) {
		return
	}
	c.followed, c.target, c.settled = a, map[TopicPartition]TopicID{}, false
	for _, t := range a.GetPartitions() {
		for _, p := range t.GetPartitions() {
			c.target[TopicPartition{t.GetTopic(), Partition(p)}] = id.FromBytes[TopicID](t.GetTopicId())
		}
	}
	c.changed.Fire()
}

// dismiss stops the claims that the target lacks, and returns all that are leaving.
func (c *Consumer) dismiss() []*claim {
	c.settled = false
	for tp, cl := range c.claims {
		if life, wanted := c.target[tp]; cl.leaving || wanted && life == cl.topicID {
			continue
		}
		cl.leaving = true
		c.gate(cl)
		if cl.pinned {
			c.hold.want()
		}
		c.changed.Fire()
	}
	return c.claimsWhere(func(cl *claim) bool { return cl.leaving })
}

// inUse reports whether the application may still be working on the partition.
func (cl *claim) inUse() bool {
	return !cl.forced && (cl.ledger.len() > 0 || cl.handling || cl.pinned)
}

// gain makes the claims that the target has and the consumer lacks.
func (c *Consumer) gain() (gained []*claim) {
	for tp, life := range c.target {
		if c.claims[tp] == nil {
			cl := &claim{TopicPartition: tp, topicID: life, end: NoOffset, staged: markAt(NoOffset), locating: true}
			cl.ctx, cl.cancel = context.WithCancel(c.tenure())
			c.claims[tp], gained = cl, append(gained, cl)
		}
	}
	c.fetcher.Expect(len(c.claims))
	c.stats.Assigned += int64(len(gained))
	slices.SortFunc(gained, func(a, b *claim) int { return a.compare(b.TopicPartition) })
	return gained
}

// tenure returns a context that ends when all claims do.
func (c *Consumer) tenure() context.Context {
	if c.member != nil {
		return c.member.Context()
	}
	return c.ctx
}

func (c *Consumer) welcome(claims []*claim) {
	err := notify(claims[0].ctx, c.config.onAssigned, claims)
	c.client.observer.rebalanced(RebalanceEvent{Group: c.config.group, Assigned: partitionsOf(claims), Err: err})
	c.update(func() {
		if err == nil {
			c.locate(claims)
			return
		}
		for _, cl := range claims {
			c.stop(cl, cl.readError(NoOffset, err))
		}
	})
}

func (c *Consumer) revoke(claims []*claim) {
	// After a panic, what the callback was to make lasting may not be, so nothing more is committed.
	err := notify(claims[0].ctx, c.config.onRevoked, claims)
	if err == nil {
		err = c.commit(c.ctx, func() { c.stageLast(claims) })
	}
	if err != nil {
		c.client.logger.Warn("Partitions were given up without their last commit", "group", c.config.group, "error", err)
	}
	c.client.observer.rebalanced(RebalanceEvent{Group: c.config.group, Revoked: partitionsOf(claims), Err: err})
	c.update(func() {
		c.stats.Revoked += int64(len(claims))
		c.drop(claims, cmp.Or(err, c.lossOf(claims)))
	})
}

func (c *Consumer) lose(m *group.Member) {
	m.Close()
	cause := context.Cause(m.Context())
	var claims []*claim
	c.update(func() {
		claims = c.claimsWhere(anyClaim)
		c.stats.Lost += int64(len(claims))
		c.forfeit = c.lossOf(claims)
		c.drop(claims, c.forfeit)
		c.member, c.followed, c.target, c.settled = nil, nil, nil, false
		switch c.rejoining = group.MayRejoin(cause); {
		case c.rejoining || c.subscription == nil:
		case lacksRight(cause):
			c.rejoining, c.failure = true, cause
		default:
			c.subscription, c.failure = nil, cause
		}
	})
	c.client.observer.rebalanced(RebalanceEvent{Group: c.config.group, Lost: partitionsOf(claims), Err: cause})
	c.client.logger.Warn("The consumer is out of its group", "group", c.config.group, "partitions", len(claims), "error", cause)
	if err := notify(c.ctx, c.config.onLost, claims); err != nil {
		c.client.logger.Warn("The callback for lost partitions failed", "group", c.config.group, "error", err)
	}
	if lacksRight(cause) {
		_ = c.client.cluster.Await(c.ctx, nil, refusalPause) // the caller's loop sees a close
	}
}

func (c *Consumer) leave(m *group.Member) {
	c.mu.Lock()
	returning := c.closed && c.config.instance != ""
	c.mu.Unlock()
	if !returning {
		ctx, cancel := context.WithTimeout(c.ctx, leavePatience)
		defer cancel()
		m.Leave(ctx)
	}
	m.Close()
	c.update(func() { c.member, c.followed = nil, nil })
}

func (c *Consumer) drop(claims []*claim, lastError error) {
	for _, cl := range claims {
		cl.cancel()
		cl.lastError = lastError
		c.fetcher.Unassign(cl.key())
		delete(c.claims, cl.TopicPartition)
		if cl.pinned {
			c.hold.spoil(cl)
		}
	}
}

func notify(ctx context.Context, callback PartitionCallback, claims []*claim) (err error) {
	defer rescue("a partition callback", &err)
	if callback != nil && len(claims) > 0 {
		callback(ctx, partitionsOf(claims))
	}
	return nil
}
