package client

import (
	"fmt"

	"github.com/sluicemq/sluice/errcode"
)

// Hold ties the messages that a consumer hands out to a transaction, in Sluice or elsewhere, that stores their
// results together with their offsets. While it lasts, a partition that has handed out a message is neither given
// up nor committed automatically. Other partitions come and go as always, so an idle hold delays nobody.
type Hold struct {
	consumer *Consumer
	wanted   chan struct{}
	spoiled  error
}

// Hold begins a hold, which covers the unfinished messages and all that follow. Begin it before asking for them.
// A consumer has one at a time.
func (c *Consumer) Hold() (*Hold, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, errConsumerClosed
	case c.config.atMostOnce:
		return nil, errcode.New(errcode.InvalidConfig, "a consumer that commits first, for at most once, cannot hold its offsets back")
	case c.hold != nil:
		return nil, errcode.New(errcode.InvalidRequest, "the consumer already has a hold: release or rewind that first")
	}
	c.hold = &Hold{consumer: c, wanted: make(chan struct{})}
	for _, cl := range c.claims {
		if cl.pinned = cl.ledger.len() > 0; cl.pinned && cl.leaving {
			c.hold.want()
		}
	}
	return c.hold, nil
}

// Wanted is closed once the group waits for a partition that is held, or one is lost. End the hold soon then.
func (h *Hold) Wanted() <-chan struct{} { return h.wanted }

// Offsets returns how far the held partitions are finished, and who may commit that. It fails with
// [ErrNotAssigned] if one of them was lost: abort the transaction then, and rewind.
//
// It first waits for an earlier commit of theirs that is not stored yet, which could otherwise undo the transaction's,
// and fails if that does. So a commit's callback must not call it.
func (h *Hold) Offsets() (GroupOffsets, error) {
	c := h.consumer
	if h.behindCommit() {
		if err := c.commit(c.ctx, func() {}); err != nil {
			return GroupOffsets{}, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hold != h {
		return GroupOffsets{}, fmt.Errorf("the hold is %w", ErrClosed)
	}
	offsets := c.groupOffsets()
	for _, cl := range c.claimsWhere(func(cl *claim) bool { return cl.pinned }) {
		if cl.ended() || !cl.placed {
			h.spoil(cl)
		} else {
			offsets.Checkpoints = append(offsets.Checkpoints, cl.checkpoint(c.finished(cl)))
		}
	}
	if h.spoiled != nil {
		return GroupOffsets{}, h.spoiled
	}
	return offsets, nil
}

func (h *Hold) behindCommit() bool {
	c := h.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hold == h && len(c.claimsWhere(func(cl *claim) bool { return cl.pinned && cl.dirty() })) > 0
}

// Release ends the hold of a transaction that was committed. Once a hold has ended, this does nothing.
func (h *Hold) Release() { h.end(false) }

// Rewind ends the hold of a transaction that was aborted, or whose outcome is unknown. The held partitions go
// back to their committed offsets, once no open transaction can change those. Once a hold has ended, this does
// nothing, so it can be deferred.
func (h *Hold) Rewind() { h.end(true) }

func (h *Hold) end(rewind bool) {
	c := h.consumer
	c.update(func() {
		if c.hold != h {
			return
		}
		c.hold = nil
		var staying []*claim
		for _, cl := range c.claimsWhere(func(cl *claim) bool { return cl.pinned }) {
			if cl.pinned = false; !rewind {
				continue
			}
			if c.unload(cl); !cl.leaving {
				staying = append(staying, cl)
			}
		}
		c.locate(staying)
	})
}

func (h *Hold) want() {
	select {
	case <-h.wanted:
	default:
		close(h.wanted)
	}
}

func (h *Hold) spoil(cl *claim) {
	h.spoiled = fmt.Errorf("%q is %w any more, and its messages will be handed out again", cl.TopicPartition, ErrNotAssigned)
	h.want()
}
