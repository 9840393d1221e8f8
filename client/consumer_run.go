package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// Handler processes one message, which is finished if it returns nil. Its context ends with that of
// [Consumer.Run], and when the partition is lost.
type Handler func(ctx context.Context, m Message) error

// HandlerError is the error of a message whose handler kept failing.
type HandlerError struct {
	// Message is as it was read, before any interceptor.
	Message  Message
	Attempts int
	// Err is the handler's last error, joined with the reason why the message is not in the dead-letter topic if
	// there is one.
	Err error
}

// Error gives the message's place, the attempts and the cause.
func (e *HandlerError) Error() string {
	return fmt.Sprintf("offset %d of %s failed at attempt %d: %v", e.Message.Offset, e.Message.topicPartition(), e.Attempts, e.Err)
}

// Unwrap returns the cause.
func (e *HandlerError) Unwrap() error { return e.Err }

// Permanent marks a handler's error as one that a retry would meet again. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Run calls a handler for each message: one at a time and in order for each partition, and for different
// partitions in parallel. The lanes of a slot count as one partition here, so that a key is with one handler at a
// time. A handler that fails or panics is retried, and its message then goes to the dead-letter topic. Without
// one, Run ends with a [*HandlerError], and the message stays unfinished.
//
// Run also ends with any error of [Consumer.Poll], but with nil for [io.EOF]. No handler is running when it returns.
func (c *Consumer) Run(ctx context.Context, handle Handler) error {
	taking, stop := context.WithCancel(ctx)
	defer stop()
	var (
		running sync.WaitGroup
		failed  sync.Once
		failure error
		err     error
	)
	slots := make(chan struct{}, c.config.concurrency)
	for err == nil {
		// The slot comes first, so that the message is chosen at the last moment.
		slots <- struct{}{}
		var b Batch
		if err = c.take(taking, 1, true, &b); err != nil {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			defer c.handled(b.claims[0])
			defer b.abandon(0)
			if err := c.process(ctx, taking, b, handle); err != nil {
				failed.Do(func() { failure = err })
				stop()
			}
		})
	}
	if err == io.EOF { //nolint:errorlint // a partition's error may wrap one too
		err = nil
	} else {
		stop()
	}
	running.Wait()
	if failure != nil {
		return failure
	}
	if err == nil {
		return ctx.Err()
	}
	return err
}

// handled lets a partition whose handler has returned go on.
func (c *Consumer) handled(cl *claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl.handling, c.active = false, time.Now()
	c.handlers--
	if cl.slot != nil {
		c.fetcher.Vacate(cl.slot)
		cl.slot = nil
	}
	if c.gate(cl); cl.leaving || cl.ended() {
		c.changed.Fire()
	}
}

// process finishes a batch's one message, unless it fails for good or is interrupted. The first is an error.
// Retries end with taking.
func (c *Consumer) process(ctx, taking context.Context, b Batch, handle Handler) error {
	cl, m := b.claims[0], b.messages[0]
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(cl.ctx, cancel)()
	for attempt := 1; ; attempt++ {
		err := c.attempt(ctx, m, handle)
		if err == nil {
			b.finish(0)
			return nil
		}
		if ctx.Err() != nil {
			return nil
		}
		if _, permanent := errors.AsType[permanentError](err); permanent || attempt > c.config.retries {
			return c.giveUp(ctx, b, &HandlerError{Message: m, Attempts: attempt, Err: err})
		}
		if !c.backOff(taking, cl, m.Offset, attempt) {
			return nil
		}
	}
}

func (c *Consumer) attempt(ctx context.Context, m Message, handle Handler) error {
	if err := c.intercept(ctx, &m); errors.Is(err, SkipRecord) {
		return nil
	} else if err != nil {
		return err
	}
	return c.handle(ctx, m, "the handler", handle)
}

// backOff waits before a retry, and reports whether to make it. A revocation does not wait for it.
func (c *Consumer) backOff(ctx context.Context, cl *claim, offset Offset, failures int) (again bool) {
	over := func() bool {
		_, open := cl.ledger.search(offset)
		return !open || cl.leaving || cl.ended()
	}
	pause := c.config.backoff.After(failures)
	c.update(func() { cl.progressed = time.Now().Add(pause) }) // to wait as told is not to be stuck
	if c.awaitFor(ctx, pause, over) != nil {
		return false
	}
	err := c.await(ctx, func() bool {
		if over() {
			return true
		}
		if again = c.sure(time.Now()); again {
			c.stats.Retries++
		}
		return again
	})
	return again && err == nil
}

func (c *Consumer) giveUp(ctx context.Context, b Batch, failure *HandlerError) error {
	if c.deadLetters == nil {
		return failure
	}
	err := errors.New("the message came from there")
	if failure.Message.Topic != c.config.deadLetters {
		_, err = c.deadLetters.Send(ctx, deadLetterRecord(c.config.deadLetters, c.config.group, failure))
	}
	switch {
	case err == nil:
		b.finish(0)
		c.update(func() { c.stats.DeadLetters++ })
	case ctx.Err() == nil:
		failure.Err = fmt.Errorf("%w; and it cannot go to the dead-letter topic %q: %w", failure.Err, c.config.deadLetters, err)
		return failure
	}
	return nil
}
