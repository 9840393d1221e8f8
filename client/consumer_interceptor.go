package client

import (
	"context"
	"errors"
	"slices"
)

// ConsumerInterceptor sees each message before the application does, and each commit. Either function may be
// nil, and both must be safe for concurrent use.
type ConsumerInterceptor struct {
	// OnMessage returns the message for the next interceptor. It may replace the key, value, headers and time,
	// and must not write to the slices. [SkipRecord] finishes the message unseen. Any other error, or a panic,
	// stops the partition there with a [*ReadError]; under [Consumer.Run] it counts as the handler's.
	OnMessage func(ctx context.Context, m Message) (Message, error)
	// OnCommit gets the result of each commit that had something to store. It must not wait for a commit.
	OnCommit func(checkpoints []Checkpoint, err error)
}

func (c *Consumer) intercept(ctx context.Context, m *Message) (err error) {
	defer rescue("an interceptor", &err)
	for _, i := range c.config.interceptors {
		if i.OnMessage == nil {
			continue
		}
		next, err := i.OnMessage(ctx, *m)
		if err != nil {
			return err
		}
		m.Key, m.Value, m.Headers, m.Time = next.Key, next.Value, next.Headers, next.Time
	}
	return nil
}

// interceptBatch passes a batch through the chain, and leaves in it what is to be handed out.
func (c *Consumer) interceptBatch(ctx context.Context, b *Batch) {
	if len(c.config.interceptors) == 0 {
		return
	}
	var stopped []*claim
	kept := 0
	for i, cl := range b.claims {
		if slices.Contains(stopped, cl) {
			continue
		}
		m := &b.messages[i]
		switch err := c.intercept(ctx, m); {
		case err == nil:
			b.messages[kept], b.claims[kept] = *m, cl
			kept++
		case errors.Is(err, SkipRecord):
			b.finish(i)
		default:
			stopped = append(stopped, cl)
			c.update(func() {
				if c.putBack(cl, m.Offset); ctx.Err() == nil {
					c.stop(cl, cl.readError(m.Offset, err))
				}
			})
		}
	}
	b.messages, b.claims = b.messages[:kept], b.claims[:kept]
}

func (c *Consumer) observeCommit(checkpoints []Checkpoint, result error) {
	for _, i := range c.config.interceptors {
		if i.OnCommit == nil {
			continue
		}
		if err := guarded("an interceptor", func() { i.OnCommit(checkpoints, result) }); err != nil {
			c.client.logger.Warn("An interceptor failed after a commit", "group", c.config.group, "error", err)
		}
	}
}
