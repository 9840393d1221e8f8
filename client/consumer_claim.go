package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/client/internal/fetch"
	"github.com/sluicemq/sluice/errcode"
)

// maxUnfinished bounds the messages of one partition from its first unfinished one on. At that number the
// partition waits, though one Poll may pass it.
const maxUnfinished = 1 << 16

// claim is a consumer's ownership of one partition, from when it is assigned until it is given up or lost.
type claim struct {
	TopicPartition
	topicID TopicID
	ctx     context.Context // ends with the claim
	cancel  context.CancelFunc

	// Set once the committed offset has been read.
	topic *cluster.Topic
	owner int64
	end   Offset // for UntilEnd

	sought    *Offset // where to begin in place of the committed offset
	locating  bool    // it is being worked out where to read
	anchoring bool    // its first offset is being committed
	turn      int     // rises whenever such work is outdated
	placed    bool    // the fetcher has a position for it
	stopped   bool    // by an error, until a seek

	ledger     ledger
	progressed time.Time   // when the oldest unfinished message became that
	handling   bool        // a handler has one of its messages
	slot       *fetch.Slot // which that handler occupies, if other partitions are in it
	paused     bool
	pinned     bool // by a Hold

	staged        mark // what the next commit stores
	serial, saved int  // count what was staged, and what of that was stored

	leaving   bool  // it hands out nothing more
	forced    bool  // and does not wait for its messages
	lastError error // of the commit with which it left
}

func (cl *claim) ended() bool { return cl.ctx.Err() != nil }

func (cl *claim) dirty() bool { return cl.serial != cl.saved }

func (cl *claim) stage(m mark) {
	if m.offset != cl.staged.offset {
		cl.staged = m
		cl.serial++
	}
}

func (cl *claim) checkpoint(m mark) Checkpoint {
	return Checkpoint{TopicPartition: cl.TopicPartition, TopicID: cl.topicID, Offset: m.offset, LeaderEpoch: m.epoch, Owner: cl.owner}
}

// claimsWhere returns the claims that pass a test, in order.
func (c *Consumer) claimsWhere(test func(*claim) bool) (claims []*claim) {
	for _, cl := range c.claims {
		if test(cl) {
			claims = append(claims, cl)
		}
	}
	slices.SortFunc(claims, func(a, b *claim) int { return a.compare(b.TopicPartition) })
	return claims
}

func anyClaim(*claim) bool { return true }

func (tp TopicPartition) compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

func partitionsOf(claims []*claim) []TopicPartition {
	partitions := make([]TopicPartition, len(claims))
	for i, cl := range claims {
		partitions[i] = cl.TopicPartition
	}
	return partitions
}

func (m *Message) topicPartition() TopicPartition { return TopicPartition{m.Topic, m.Partition} }

// gate tells the fetcher whether the claim may hand out records.
func (c *Consumer) gate(cl *claim) {
	if !cl.ended() {
		c.fetcher.Pause(cl.key(), cl.paused || cl.leaving || cl.stopped || cl.locating)
		c.fetcher.Hold(cl.key(), cl.handling || cl.anchoring || cl.ledger.len() >= maxUnfinished)
	}
}

func (cl *claim) span(from mark) fetch.Span {
	span := fetch.Span{Topic: cl.topic, Partition: int32(cl.Partition), From: from.offset, Epoch: from.epoch, End: cl.end}
	if cl.end != NoOffset {
		span.End = max(cl.end, from.offset)
	}
	return span
}

// place makes a claim go on from a mark. Its messages from there on count as never handed out.
func (c *Consumer) place(cl *claim, from mark) {
	if cl.ledger.cut(from.offset); cl.ledger.len() == 0 {
		cl.ledger.floor = from
	}
	cl.turn++
	cl.placed, cl.locating, cl.stopped = true, false, false
	c.forgetStops(cl)
	_ = c.fetcher.Assign(cl.span(from)) // the fetcher outlives every claim
	c.gate(cl)
	c.changed.Fire()
}

// forgetStops drops a claim's errors that have not been handed out.
func (c *Consumer) forgetStops(cl *claim) {
	c.stops = slices.DeleteFunc(c.stops, func(e *ReadError) bool { return TopicPartition{e.Topic, e.Partition} == cl.TopicPartition })
}

// putBack takes back an unfinished message and all after it, to hand them out again.
func (c *Consumer) putBack(cl *claim, from Offset) {
	i, open := cl.ledger.search(from)
	switch {
	case !open || cl.ended():
	case i == cl.ledger.first && cl.ledger.floor.offset == from:
		c.place(cl, cl.ledger.floor)
	default:
		c.place(cl, markAt(from))
	}
}

// stop ends the reading of a claim until a seek, and has the error handed out.
func (c *Consumer) stop(cl *claim, e *ReadError) {
	cl.turn++
	if cl.stopped, cl.locating = true, false; !cl.placed {
		c.fetcher.Unassign(cl.key()) // so that no other waits for it
	}
	if c.stops = append(c.stops, e); lacksRight(e) {
		c.retryRefused(cl)
	}
	c.gate(cl)
	c.changed.Fire()
}

func (cl *claim) readError(at Offset, err error) *ReadError {
	return &ReadError{Topic: cl.Topic, Partition: cl.Partition, Offset: at, Divergence: NoOffset, Err: err}
}

// handedOut returns where a placed claim's next message will come from.
func (c *Consumer) handedOut(cl *claim) mark {
	span, _ := c.fetcher.Remaining(cl.key())
	return mark{span.From, span.Epoch}
}

// finished returns the mark below which a placed claim has no unfinished message.
func (c *Consumer) finished(cl *claim) mark {
	if cl.ledger.len() == 0 {
		cl.ledger.floor = c.handedOut(cl) // which steps over gaps and transaction markers
	}
	return cl.ledger.floor
}

func (c *Consumer) finish(cl *claim, offset Offset, now time.Time) {
	full := cl.ledger.len() >= maxUnfinished
	open, rose := cl.ledger.finish(offset)
	if !open {
		return
	}
	c.stats.Finished++
	if c.active = now; rose {
		cl.progressed = now
	}
	if full {
		c.gate(cl)
	}
	if cl.leaving && cl.ledger.len() == 0 {
		c.changed.Fire()
	}
}

// Partitions returns the partitions that the consumer owns now, in order.
func (c *Consumer) Partitions() []TopicPartition {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Keys(c.claims), TopicPartition.compare)
}

// Position returns the offset from which a partition's next message will come. That is [NoOffset] while the
// consumer is still looking it up.
func (c *Consumer) Position(tp TopicPartition) (_ Offset, assigned bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := c.claims[tp]
	if cl == nil || !cl.placed {
		return NoOffset, cl != nil
	}
	return c.handedOut(cl).offset, true
}

// Pause holds back the given partitions until they are resumed or given up. The member keeps them, and what was
// fetched ahead for them is dropped. Partitions that it does not own are ignored.
func (c *Consumer) Pause(partitions ...TopicPartition) { c.pause(partitions, true) }

// Resume goes on with paused partitions where they stood.
func (c *Consumer) Resume(partitions ...TopicPartition) { c.pause(partitions, false) }

func (c *Consumer) pause(partitions []TopicPartition, paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, tp := range partitions {
		if cl := c.claims[tp]; cl != nil {
			cl.paused = paused
			c.gate(cl)
		}
	}
}

// Seek moves a partition that the consumer owns, and lets one that a [*ReadError] has stopped go on. Its
// unfinished messages are forgotten, and the next commit stores the new position.
func (c *Consumer) Seek(ctx context.Context, tp TopicPartition, to Position) error {
	notOwned := fmt.Errorf("cannot seek in %q: it is %w", tp, ErrNotAssigned)
	if _, assigned := c.Position(tp); !assigned {
		return notOwned
	}
	t, partitions, err := c.client.selection(ctx, tp.Topic, []Partition{tp.Partition})
	if err != nil {
		return err
	}
	found := c.client.resolve(ctx, t, partitions, to.under(c.config.isolation), leaderPatience)
	if err := firstFailure(ctx, found); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	cl, offset := c.claims[tp], found[0].Offset
	if cl == nil || cl.ended() {
		return notOwned
	}
	if life := TopicID(t.ID); life != cl.topicID {
		if c.member != nil || cl.leaving {
			return errcode.New(errcode.UnknownTopicID, "cannot seek in %q: the topic was created again, and the new one is not assigned yet", tp)
		}
		cl.topicID, c.target[tp] = life, life
		c.unload(cl)
	}
	if c.config.continuity {
		c.lives[tp.Topic] = cl.topicID
	}
	if cl.ledger.cut(0); cl.topic != nil {
		c.place(cl, markAt(offset))
		return nil
	}
	if cl.sought = &offset; !cl.locating {
		c.locate([]*claim{cl})
	}
	return nil
}

// unload forgets where a claim stands, and all that was to be committed for it.
func (c *Consumer) unload(cl *claim) {
	cl.turn++
	cl.ledger.cut(0)
	cl.topic, cl.sought, cl.placed, cl.locating, cl.stopped, cl.saved = nil, nil, false, false, false, cl.serial
	c.fetcher.Unassign(cl.key())
}
