package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
)

// locatePatience is how long one partition without a leader can delay the others that came with it.
const locatePatience = 250 * time.Millisecond

// Skip tells of an offset reset: the records from From up to To will not be handed out.
type Skip struct {
	TopicPartition
	// To is below From if the log no longer reaches the consumer's offset, so that it has gone back.
	From, To Offset
	// Cause matches [ErrNoOffset], [errcode.OffsetOutOfRange], [ErrTruncated], or [errcode.UnknownTopicID] for a
	// stored offset of an earlier topic of that name.
	Cause error
}

// search is the work of finding where one claim shall read.
type search struct {
	claim *claim
	turn  int

	checkpoint *Checkpoint // once it has been read
	lost       *ReadError  // why the claim has no usable offset, once that is known
	trouble    error       // of the last try
	start      *mark       // the answer
}

// locate finds where claims shall read, in the background, from their committed offsets.
func (c *Consumer) locate(claims []*claim) {
	byTopic := map[string][]*search{}
	for _, cl := range claims {
		cl.locating, cl.stopped = true, false
		c.fetcher.Announce(cl.key())
		byTopic[cl.Topic] = append(byTopic[cl.Topic], &search{claim: cl, turn: cl.turn})
	}
	for _, searches := range byTopic {
		c.pursue(searches...)
	}
}

// interrupted decides what becomes of a partition that the fetcher cannot read further.
func (c *Consumer) interrupted(cl *claim, e *ReadError) {
	outOfRange, deleted := errors.Is(e, errcode.OffsetOutOfRange), errors.Is(e, errcode.UnknownTopicID)
	switch {
	case c.config.continuity && (outOfRange || deleted):
		e.Err = discontinuity(e.Err)
		c.stop(cl, e)
	case deleted && c.member != nil: // the group takes it away
	case outOfRange && c.config.reset != nil:
		cl.locating = true
		c.pursue(&search{claim: cl, turn: cl.turn, checkpoint: new(cl.checkpoint(markAt(e.Offset))), lost: e})
	default:
		c.stop(cl, e)
	}
}

func discontinuity(cause error) error {
	return errcode.New(errcode.Of(cause), "%w: %w", ErrDiscontinuity, unprefixed{cause})
}

// unprefixed is an error whose text leaves out its code.
type unprefixed struct{ error }

func (e unprefixed) Error() string { return errcode.Message(e.error) }
func (e unprefixed) Unwrap() error { return e.error }

// pursue tries searches in one topic until each has an answer, has failed for good, or is outdated.
func (c *Consumer) pursue(searches ...*search) {
	ctx, name, life := c.tenure(), searches[0].claim.Topic, searches[0].claim.topicID
	if ctx.Err() != nil {
		return
	}
	c.tasks.Go(func() {
		began := time.Now()
		for failures := 1; len(searches) > 0; failures++ {
			changed := c.client.cluster.Changed()
			t, ends := c.try(ctx, name, life, searches)
			c.update(func() {
				for i, s := range searches {
					c.conclude(s, t, ends[i], time.Since(began))
				}
				searches = slices.DeleteFunc(searches, (*search).outdated)
			})
			if len(searches) > 0 && c.client.cluster.Await(ctx, changed, cluster.Brisk.After(failures)) != nil {
				return
			}
		}
	})
}

func (s *search) outdated() bool { return s.claim.turn != s.turn || s.claim.ended() }

// try takes searches as far as they go now. It also returns the topic, and each partition's end for [UntilEnd].
func (c *Consumer) try(ctx context.Context, name string, life TopicID, searches []*search) (*cluster.Topic, []Offset) {
	ends := slices.Repeat([]Offset{NoOffset}, len(searches))
	t, err := c.client.life(ctx, name, life, numbersOf(searches))
	for _, s := range searches {
		s.trouble = err
	}
	if err != nil {
		return nil, ends
	}
	c.load(ctx, life, searchesWhere(searches, func(s *search) bool { return s.checkpoint == nil }))
	c.mu.Lock()
	for _, s := range searches {
		c.judge(s, life)
	}
	c.mu.Unlock()
	c.reset(ctx, t, searchesWhere(searches, func(s *search) bool { return s.lost != nil && s.start == nil && s.trouble == nil }))
	if c.config.untilEnd {
		for i, f := range c.client.find(ctx, t, numbersOf(searches), Latest().under(c.config.isolation), locatePatience) {
			ends[i], searches[i].trouble = f.Offset, cmp.Or(searches[i].trouble, f.Err)
		}
	}
	return t, ends
}

// life returns one life of a topic, which the client may not have heard of yet.
func (c *Client) life(ctx context.Context, name string, life TopicID, partitions []int32) (*cluster.Topic, error) {
	t, err := c.cluster.TopicWith(ctx, name, partitions...)
	if err == nil && TopicID(t.ID) != life {
		return nil, errcode.New(errcode.UnknownTopicID, "topic %q was deleted, and another was created under its name", name)
	}
	return t, err
}

// judge decides what a search's checkpoint is good for.
func (c *Consumer) judge(s *search, life TopicID) {
	cl, stored := s.claim, s.checkpoint
	if stored == nil || s.outdated() {
		return
	}
	if cl.sought != nil {
		s.start, s.lost = new(markAt(*cl.sought)), nil
		return
	}
	if s.lost != nil || s.start != nil {
		return
	}
	former := cmp.Or(stored.TopicID, c.lives[cl.Topic], life)
	switch {
	case former != life:
		s.lost = cl.readError(stored.Offset, errcode.New(errcode.UnknownTopicID,
			"topic %q was created again: it had the id %s, and has %s now", cl.Topic, former, life))
		if c.config.continuity {
			s.lost.Err = discontinuity(s.lost.Err)
			c.stop(cl, s.lost)
			s.trouble = s.lost
			return
		}
	case stored.Offset < 0:
		s.lost = cl.readError(NoOffset, fmt.Errorf("%w, and auto.offset.reset is none: seek, or reset the group", ErrNoOffset))
	default:
		s.start = &mark{stored.Offset, stored.LeaderEpoch}
	}
	if c.config.continuity {
		c.lives[cl.Topic] = life
	}
	if s.lost != nil && c.config.reset == nil {
		c.stop(cl, s.lost)
		s.trouble = s.lost
	}
}

// reset finds new offsets for searches that have no usable one, and reports what they pass over.
func (c *Consumer) reset(ctx context.Context, t *cluster.Topic, searches []*search) {
	if len(searches) == 0 {
		return
	}
	starts := c.client.find(ctx, t, numbersOf(searches), Earliest(), locatePatience)
	found := c.client.resolve(ctx, t, numbersOf(searches), c.config.reset.under(c.config.isolation), locatePatience)
	for i, s := range searches {
		if s.trouble = cmp.Or(starts[i].Err, found[i].Err); s.trouble != nil {
			continue
		}
		skip := Skip{TopicPartition: s.claim.TopicPartition, From: s.lost.Offset, To: found[i].Offset, Cause: s.lost.Err}
		switch {
		case s.lost.Divergence != NoOffset:
			skip.To = min(s.lost.Divergence, skip.From)
		case errors.Is(s.lost, ErrNoOffset):
			skip.From, skip.Cause = min(starts[i].Offset, skip.To), ErrNoOffset
		case errors.Is(s.lost, errcode.UnknownTopicID):
			skip.From = min(starts[i].Offset, skip.To)
		case c.config.reset.kind == atOffset:
			skip.To = starts[i].Offset
		}
		if skip.From != skip.To {
			s.trouble = c.report(skip)
		}
		s.start = new(markAt(skip.To))
	}
}

func (c *Consumer) report(skip Skip) (err error) {
	c.update(func() { c.stats.Skipped += int64(max(0, skip.To-skip.From)) })
	if c.config.onSkipped != nil {
		defer rescue("the callback for skipped records", &err)
		c.config.onSkipped(skip)
		return nil
	}
	logger := c.client.logger
	if logger.Handler() == slog.DiscardHandler {
		logger = slog.Default()
	}
	logger.Warn("An offset reset skips records", "group", c.config.group,
		"topic", skip.Topic, "partition", skip.Partition, "from", skip.From, "to", skip.To, "cause", skip.Cause)
	return nil
}

// conclude starts or stops the claim of a search that has come to an end.
func (c *Consumer) conclude(s *search, t *cluster.Topic, end Offset, took time.Duration) {
	cl := s.claim
	switch {
	case s.outdated():
		return
	case s.trouble != nil:
		if !c.worthRetrying(s.trouble, took) {
			c.stop(cl, cl.readError(NoOffset, s.trouble))
		}
		return
	case cl.sought != nil:
		s.start, s.lost, cl.sought = new(markAt(*cl.sought)), nil, nil
	}
	if cl.topic == nil {
		cl.topic, cl.owner, cl.end, cl.staged = t, s.checkpoint.Owner, end, markAt(NoOffset)
		if cmp.Or(s.checkpoint.TopicID, cl.topicID) == cl.topicID {
			cl.staged = mark{s.checkpoint.Offset, s.checkpoint.LeaderEpoch}
		}
	}
	c.place(cl, *s.start)
	if s.lost != nil && c.config.reset.kind == latest && c.config.keepsOffsets() && cl.ledger.len() == 0 {
		// The end moves on. Were this one not stored, the next owner would skip what is written until then.
		cl.stage(*s.start)
		cl.anchoring = true
		c.requestCommit(func(err error) {
			c.warnOfCommit(err)
			c.update(func() { cl.anchoring = false; c.gate(cl) })
		})
		c.gate(cl)
	}
}

func (c *Consumer) worthRetrying(err error, took time.Duration) bool {
	if _, ofStore := errors.AsType[*storeError](err); ofStore {
		return took < commitPatience
	}
	return errcode.Of(err).Retriable() && (c.config.Patience == 0 || took < c.config.Patience)
}

func searchesWhere(searches []*search, test func(*search) bool) []*search {
	return slices.DeleteFunc(slices.Clone(searches), func(s *search) bool { return !test(s) })
}

func numbersOf(searches []*search) []int32 {
	numbers := make([]int32, len(searches))
	for i, s := range searches {
		numbers[i] = int32(s.claim.Partition)
	}
	return numbers
}
