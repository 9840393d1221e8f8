package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/alarm"
	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/client/internal/fetch"
	"github.com/sluicemq/sluice/client/internal/group"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

var errConsumerClosed = fmt.Errorf("the consumer is %w", ErrClosed)

// Consumer reads partitions, alone or as a member of a group, and remembers how far it got.
//
// It hands out messages through [Consumer.Run], [Consumer.Messages] or [Consumer.Poll], and knows of each
// whether it is finished: its handler returned nil, a loop went on past it, or it was given to [Consumer.Done] or
// a commit. A partition's offset is committed only up to its first unfinished message, and the partition goes to
// another member only once it has none. So a message may be handed out again after a crash, but is never lost.
type Consumer struct {
	client      *Client
	config      consumerConfig
	fetcher     *fetch.Fetcher
	coordinator *cluster.Coordinator // nil without a group
	deadLetters *Producer            // nil without such a topic
	ctx         context.Context      // ends at the end of Close
	cancel      context.CancelFunc
	tasks       sync.WaitGroup
	shutDown    func() error
	commitDue   chan struct{}

	// mu guards what follows and every claim. The fetcher's and the member's locks lie inside it.
	mu      sync.Mutex
	changed alarm.Signal
	closed  bool
	failure error // why the consumer is out of its group until it subscribes again, or is given a right

	subscription *sluicev1.Subscription
	member       *group.Member
	followed     *sluicev1.Assignment       // the member's assignment that target was taken from
	target       map[TopicPartition]TopicID // the partitions that the consumer should have
	claims       map[TopicPartition]*claim  // those that it has
	settled      bool                       // the two agree, and the callbacks have returned
	rejoining    bool                       // the last membership was lost
	lives        map[string]TopicID         // the life of each topic that the continuity check has seen

	stops    []*ReadError // to be handed out
	asking   int          // calls that wait for messages
	handlers int          // that are running
	active   time.Time    // when the application last asked for or finished a message
	commits  []func(error)
	forfeit  error // of finished messages whose partitions were lost, for the next Commit
	hold     *Hold
	stats    ConsumerStats
}

// ConsumerStats counts what a consumer has done since it was made.
type ConsumerStats struct {
	// Finished counts messages, and Unfinished those that are handed out now.
	Finished, Unfinished int64
	// Skipped counts the offsets that resets have passed over.
	Skipped int64
	// Retries counts the times that a handler was called again, and DeadLetters the messages that were given up.
	Retries, DeadLetters int64
	// Commits counts commits that stored something, and FailedCommits those that failed.
	Commits, FailedCommits int64
	// Assigned, Revoked and Lost count partitions that came and went.
	Assigned, Revoked, Lost int64
	// Held is the time for which [WithTimeAlignment] has held partitions back, added up over them.
	Held time.Duration
}

// NewConsumer returns a consumer that has no partitions yet: see [Consumer.Subscribe] and [Consumer.Assign]. It
// fails for settings that are out of range or contradict each other, and does not contact the cluster.
func (c *Client) NewConsumer(options ...ConsumerOption) (*Consumer, error) {
	config := defaultConsumerConfig()
	for _, o := range options {
		if err := o.applyToConsumer(&config); err != nil {
			return nil, err
		}
	}
	if err := config.resolve(); err != nil {
		return nil, err
	}
	config.Logger, config.Observer = c.logger, c.observer.ofFetcher(config.group)
	consumer := &Consumer{
		client: c, config: config, commitDue: make(chan struct{}, 1),
		claims: map[TopicPartition]*claim{}, lives: map[string]TopicID{},
	}
	if config.deadLetters != "" {
		var err error
		if consumer.deadLetters, err = c.NewProducer(); err != nil {
			return nil, err
		}
	}
	if config.group != "" {
		consumer.coordinator = c.groupCoordinator(config.group)
	}
	consumer.start()
	if err := c.adopt(consumer); err != nil {
		return nil, err
	}
	return consumer, nil
}

func (c *Client) groupCoordinator(name string) *cluster.Coordinator {
	return c.cluster.Coordinator(sluicev1.CoordinatorKind_COORDINATOR_KIND_GROUP, name)
}

func (c *Consumer) start() {
	c.fetcher = fetch.New(c.client.cluster, c.config.Config)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.shutDown = sync.OnceValue(c.close)
	c.tasks.Go(c.rebalance)
	c.tasks.Go(c.commitInTurn)
}

// Close stops handing out messages, gives up the partitions as [Consumer.Unsubscribe] does, and leaves the
// group unless the member is static. Its error is that of the last commit. It takes no context, so that one
// which has ended cannot keep it from committing. Closing again does no harm.
func (c *Consumer) Close() error { return c.shutDown() }

func (c *Consumer) closeWithClient() error { return c.Close() }

func (c *Consumer) close() error {
	defer c.client.disown(c)
	c.update(func() { c.closed = true })
	err := c.Unsubscribe()
	c.update(c.cancel)
	c.tasks.Wait()
	c.fetcher.Close()
	if c.deadLetters != nil {
		_ = c.deadLetters.Close(c.ctx) // what it still holds is unfinished, and will be handed out again
	}
	return err
}

// Stats returns the counts as they are now.
func (c *Consumer) Stats() ConsumerStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Held = c.fetcher.Held()
	for _, cl := range c.claims {
		stats.Unfinished += int64(cl.ledger.unfinished)
	}
	return stats
}

// update makes a change under the lock, and wakes whoever waits.
func (c *Consumer) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Fire()
}

// await waits until holds, which runs under the lock, is true.
func (c *Consumer) await(ctx context.Context, holds func() bool) error {
	for {
		c.mu.Lock()
		ok, changed := holds(), c.changed.Wait()
		c.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-c.ctx.Done():
			return errConsumerClosed
		}
	}
}

// awaitFor is like await, but gives up after a time, which is no error.
func (c *Consumer) awaitFor(ctx context.Context, limit time.Duration, holds func() bool) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := c.await(bounded, holds); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return ctx.Err()
}

// sure reports whether the claims are certainly still this consumer's.
func (c *Consumer) sure(now time.Time) bool { return c.member == nil || c.member.Sure(now) }

// busy returns for how long the application has made no progress with some partition, or with all.
func (c *Consumer) busy() (longest time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.asking == 0 && c.handlers == 0 {
		longest = now.Sub(c.active)
	}
	for _, cl := range c.claims {
		if cl.ledger.unfinished > 0 {
			longest = max(longest, now.Sub(cl.progressed))
		}
	}
	return longest
}
