package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/errcode"
)

// commitPatience is how long a commit is retried, and how long an [OffsetStore] may fail.
const commitPatience = 30 * time.Second

// Done says that messages are finished, which lets commits cover them. Each counts for itself alone, and they
// may come in any order and from any goroutine. A message whose partition is gone is ignored.
func (c *Consumer) Done(messages ...Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.done(messages) // only a commit has to tell
}

// done fails if one of the messages is of a partition that the consumer no longer has.
func (c *Consumer) done(messages []Message) (err error) {
	now := time.Now()
	for i := range messages {
		m := &messages[i]
		if cl := c.claims[m.topicPartition()]; cl != nil && !cl.ended() {
			c.finish(cl, m.Offset, now)
		} else if err == nil {
			err = fmt.Errorf("cannot commit offset %d of %q: it is %w", m.Offset, m.topicPartition(), ErrNotAssigned)
		}
	}
	return err
}

// Commit calls [Consumer.Done] for the given messages, if any, and then stores each partition's offset, up to its
// first unfinished message. It retries for up to 30 s, and goes on with that if ctx ends first. It fails with
// [ErrNotAssigned] if a partition was lost with messages that are not committed.
func (c *Consumer) Commit(ctx context.Context, finished ...Message) error {
	result := make(chan error, 1)
	c.CommitAsync(func(err error) { result <- err }, finished...)
	return awaitCommit(ctx, result)
}

// CommitAsync is like [Consumer.Commit], but does not wait. Commits are stored in the order of the calls, and
// those that queue up are merged, so a late one never undoes a newer one.
//
// If done is not nil it gets the result. Such callbacks run one at a time and in order, and must not wait for a
// commit or for Close, which wait for them.
func (c *Consumer) CommitAsync(done func(error), finished ...Message) {
	if done == nil {
		done = c.warnOfCommit
	}
	c.mu.Lock()
	refusal := cmp.Or(c.done(finished), c.forfeit, c.lossOf(c.claimsWhere((*claim).ended)))
	c.forfeit = nil
	if !c.config.keepsOffsets() {
		refusal = errcode.New(errcode.InvalidGroupID, "the consumer has nowhere to commit: use WithGroup or WithOffsetStore")
	}
	for _, cl := range c.claims {
		c.stageFinished(cl)
	}
	queued := c.requestCommit(func(err error) { done(errors.Join(refusal, err)) })
	c.mu.Unlock()
	if !queued {
		done(errConsumerClosed)
	}
}

// commit stores what stage, which runs under the lock, has staged. Every earlier commit is over when it returns.
func (c *Consumer) commit(ctx context.Context, stage func()) error {
	result := make(chan error, 1)
	c.mu.Lock()
	stage()
	if !c.requestCommit(func(err error) { result <- err }) {
		result <- errConsumerClosed
	}
	c.mu.Unlock()
	return awaitCommit(ctx, result)
}

func awaitCommit(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the commit is still under way: %w", ctx.Err())
	}
}

func (c *Consumer) requestCommit(done func(error)) (queued bool) {
	if c.ctx.Err() != nil {
		return false
	}
	c.commits = append(c.commits, done)
	select {
	case c.commitDue <- struct{}{}:
	default:
	}
	return true
}

// lossOf returns an error if one of the claims has been lost with messages that are not committed.
func (c *Consumer) lossOf(claims []*claim) error {
	for _, cl := range claims {
		if cl.ended() && cl.placed && (cl.dirty() || c.handedOut(cl).offset > max(0, cl.staged.offset)) {
			return fmt.Errorf("%q is %w any more, and its last messages were not committed: %w", cl.TopicPartition, ErrNotAssigned, context.Cause(cl.ctx))
		}
	}
	return nil
}

func (c *Consumer) warnOfCommit(err error) {
	if err != nil {
		c.client.logger.Warn("A commit failed", "group", c.config.group, "error", err)
	}
}

func (c *Consumer) stageFinished(cl *claim) {
	if !cl.placed || cl.ended() || !c.config.keepsOffsets() {
		return
	}
	if m := c.finished(cl); !c.config.atMostOnce || m.offset > cl.staged.offset {
		cl.stage(m)
	}
}

// stageLast stages the automatic commit with which claims leave.
func (c *Consumer) stageLast(claims []*claim) {
	for _, cl := range claims {
		switch {
		case !c.config.autoCommit || !cl.placed || cl.pinned || cl.ended():
		case c.config.atMostOnce:
			cl.stage(c.handedOut(cl)) // which gives back what was committed ahead
		default:
			c.stageFinished(cl)
		}
	}
}

// commitInTurn makes every commit, one at a time and each with the newest offsets.
func (c *Consumer) commitInTurn() {
	timer := time.NewTicker(c.config.commitInterval)
	defer timer.Stop()
	if !c.config.autoCommit {
		timer.Stop()
	}
	for open := true; open; {
		timed := false
		select {
		case <-c.commitDue:
		case <-timer.C:
			timed = true
		case <-c.ctx.Done():
		}
		c.mu.Lock()
		for _, cl := range c.claims {
			if timed && !cl.pinned && !cl.leaving {
				c.stageFinished(cl)
			}
		}
		waiting := c.commits
		c.commits, open = nil, c.ctx.Err() == nil
		c.mu.Unlock()

		err := c.storeStaged()
		if timed {
			c.warnOfCommit(err)
		}
		for _, done := range waiting {
			c.warnOfCommit(guarded("a commit callback", func() { done(err) }))
		}
	}
}

func (c *Consumer) storeStaged() error {
	c.mu.Lock()
	claims := c.claimsWhere((*claim).dirty)
	tenure, offsets, serials := c.tenure(), c.groupOffsets(), make([]int, len(claims))
	for i, cl := range claims {
		offsets.Checkpoints, serials[i] = append(offsets.Checkpoints, cl.checkpoint(cl.staged)), cl.serial
	}
	c.mu.Unlock()
	if len(claims) == 0 {
		return nil
	}

	ctx, cancel := context.WithTimeout(tenure, commitPatience)
	defer cancel()
	began := time.Now()
	fenced, err := c.save(ctx, offsets)
	if err != nil && (tenure.Err() != nil || errors.Is(err, errcode.UnknownMemberID) || errors.Is(err, errcode.StaleMemberEpoch)) {
		err = fmt.Errorf("the partitions are %w any more: %w", ErrNotAssigned, err)
	}
	c.update(func() {
		if err == nil {
			for i, cl := range claims {
				cl.saved = max(cl.saved, serials[i])
			}
		}
		for _, tp := range fenced {
			err = fmt.Errorf("%q is %w any more: another has claimed it in the offset store", tp, ErrNotAssigned)
			c.supplanted(c.claims[tp], err)
		}
		if err == nil {
			c.stats.Commits++
		} else {
			c.stats.FailedCommits++
		}
	})
	c.client.observer.committed(CommitEvent{Group: c.config.group, Partitions: len(claims), Duration: time.Since(began), Err: err})
	c.observeCommit(offsets.Checkpoints, err)
	return err
}

// supplanted takes the news that somebody else has claimed a partition in the offset store.
func (c *Consumer) supplanted(cl *claim, why error) {
	if cl == nil || cl.ended() {
		return
	}
	if cl.pinned {
		c.hold.spoil(cl)
	}
	c.unload(cl)
	switch {
	case cl.leaving:
	case c.member != nil: // The group decides. While it says that the partition is ours, the other was late.
		c.locate([]*claim{cl})
	default:
		c.stop(cl, cl.readError(cl.staged.offset, why))
	}
}

// guarded runs the application's code, and returns its panic as an error.
func guarded(culprit string, call func()) (err error) {
	defer rescue(culprit, &err)
	call()
	return nil
}
