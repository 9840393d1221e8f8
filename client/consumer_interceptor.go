package client

import (
	"context"
	"errors"
	"slices"
)

// ConsumerInterceptor sees each message before the application does, and each commit. Any function may be
// nil, and all must be safe for concurrent use.
type ConsumerInterceptor struct {
	// OnMessage returns the message for the next interceptor. It may replace the key, value, headers and time,
	// and must not write to the slices. [SkipRecord] finishes the message unseen. Any other error, or a panic,
	// stops the partition there with a [*ReadError]; under [Consumer.Run] it counts as the handler's.
	OnMessage func(ctx context.Context, m Message) (Message, error)
	// OnHandle runs before each call of the handler of [Consumer.Run] or [Client.Process], after every OnMessage. It
	// returns the handler's context, which must derive from ctx. If done is not nil it gets the handler's result. A
	// panic of OnHandle counts as the handler's; one of done is logged, and changes nothing.
	OnHandle func(ctx context.Context, h Handling) (_ context.Context, done func(error))
	// OnCommit gets the result of each commit that had something to store. It must not wait for a commit.
	OnCommit func(checkpoints []Checkpoint, err error)
}

// Handling is a message that a handler is about to get.
type Handling struct {
	Message Message
	// Group is empty if the consumer has none.
	Group string
}

// handle calls a handler, which culprit names, inside the OnHandle of every interceptor.
func (c *Consumer) handle(ctx context.Context, m Message, culprit string, handler Handler) (err error) {
	var ends []func(error)
	defer func() {
		for _, end := range slices.Backward(ends) {
			if panicked := guarded("an interceptor", func() { end(err) }); panicked != nil {
				c.client.logger.Warn("An interceptor failed after a handler", "group", c.config.group, "error", panicked)
			}
		}
	}()
	defer rescue("an interceptor", &err)
	for _, i := range c.config.interceptors {
		if i.OnHandle == nil {
			continue
		}
		var end func(error)
		if ctx, end = i.OnHandle(ctx, Handling{Message: m, Group: c.config.group}); end != nil {
			ends = append(ends, end)
		}
	}
	defer rescue(culprit, &err)
	return handler(ctx, m)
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
