package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
)

// The session time-outs that a coordinator accepts.
const (
	minSessionTimeout = 100 * time.Millisecond
	maxSessionTimeout = 30 * time.Minute
)

// ConsumerOption is a setting of a [Consumer]. Later options override earlier ones.
type ConsumerOption interface{ applyToConsumer(*consumerConfig) error }

type consumerOption func(*consumerConfig)

func (o consumerOption) applyToConsumer(c *consumerConfig) error { o(c); return nil }

type consumerConfig struct {
	readerConfig
	group, instance                 string
	assignor                        Assignor
	bucket                          bucketOption
	sessionTimeout, maxPollInterval time.Duration

	autoCommit     bool
	commitInterval time.Duration
	atMostOnce     bool
	reset          *Position // nil: stop instead
	store          OffsetStore
	continuity     bool

	onAssigned, onRevoked, onLost PartitionCallback
	onSkipped                     func(Skip)
	interceptors                  []ConsumerInterceptor

	concurrency int
	retries     int
	backoff     cluster.Backoff
	deadLetters string
}

func defaultConsumerConfig() consumerConfig {
	return consumerConfig{
		readerConfig:    defaultReaderConfig(),
		assignor:        AssignSticky,
		sessionTimeout:  10 * time.Second,
		maxPollInterval: 5 * time.Minute,
		autoCommit:      true,
		commitInterval:  5 * time.Second,
		reset:           new(Latest()),
		concurrency:     16,
		retries:         3,
		backoff:         cluster.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second},
	}
}

// Assignor is a way to share a group's partitions among its members.
type Assignor string

const (
	// AssignSticky balances the partitions, and moves as few as it can.
	AssignSticky Assignor = "sticky"
	// AssignRange gives each member a run of each topic's partitions.
	AssignRange Assignor = "range"
	// AssignRoundRobin deals the partitions out in turn.
	AssignRoundRobin Assignor = "roundrobin"
)

// WithGroup names the group whose offsets the consumer keeps, and which [Consumer.Subscribe] joins. By default
// there is none, and only [Consumer.Assign] works.
func WithGroup(name string) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.group = name })
}

// WithInstanceID makes the member static: when it closes or dies, its partitions wait a session time-out for a
// consumer with the same id, so that a restart moves nothing. A second consumer with the id ends the first with
// [errcode.FencedInstanceID]. By default a member's partitions move at once.
func WithInstanceID(id string) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.instance = id })
}

// WithAssignor votes for a way to share the partitions; the group uses the one that most members name. The
// default is [AssignSticky].
func WithAssignor(a Assignor) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.assignor = a })
}

// WithSessionTimeout sets how long a silent member keeps its partitions. The default is 10 s. A member whose
// process dies is replaced at once, whatever this says.
func WithSessionTimeout(d time.Duration) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.sessionTimeout = d })
}

// WithMaxPollInterval sets how long the application may leave a partition's oldest message unfinished, or not
// ask for messages, before the member counts as stuck and loses its partitions. It joins again when the
// application next asks. The default is five minutes.
func WithMaxPollInterval(d time.Duration) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.maxPollInterval = d })
}

// WithAutoCommit says whether finished messages are committed at intervals, and whenever a partition is given
// up. The default is true. Without it, commit in the callback of [OnRevoked] too.
func WithAutoCommit(on bool) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.autoCommit = on })
}

// WithAutoCommitInterval sets the time between automatic commits, and so how much work a crash repeats. The
// default is 5 s.
func WithAutoCommitInterval(d time.Duration) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.commitInterval = d })
}

// AtMostOnce commits messages before they are handed out, so that none is ever handed out twice, and a handler
// is not retried. A crash loses up to max.poll.records messages of each partition. The default is at least once.
func AtMostOnce() ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.atMostOnce = true })
}

// WithOffsetReset says where to read a partition that has no committed offset, or one that is no longer in the
// log. The default is [Latest]. [AtOffset] applies to the first case only, and means [Earliest] in the second.
// What is passed over is reported: see [OnSkipped].
func WithOffsetReset(to Position) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.reset = &to })
}

// WithoutOffsetReset stops a partition with a [*ReadError] where [WithOffsetReset] would apply.
func WithoutOffsetReset() ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.reset = nil })
}

// WithOffsetStore keeps the offsets in store. By default the group's coordinator keeps them.
func WithOffsetStore(store OffsetStore) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.store = store })
}

// WithContinuityCheck stops a partition with [ErrDiscontinuity] if its next record does not follow the last
// that was processed: records were deleted unread, the log was truncated, or the topic was deleted or created
// again. Gaps that compaction and transactions leave are no break. By default the consumer resets its offset.
func WithContinuityCheck() ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.continuity = true })
}

// PartitionCallback is told of partitions that come or go, in order of topic and number. These callbacks run one
// at a time on a goroutine of the consumer, while the other partitions' messages flow. They may seek, pause and
// commit, and must not change what is subscribed or assigned, or close the consumer.
type PartitionCallback func(ctx context.Context, partitions []TopicPartition)

// OnAssigned is called before the first message of partitions that the consumer has gained.
func OnAssigned(f PartitionCallback) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.onAssigned = f })
}

// OnRevoked is called after the last message of partitions that the consumer gives up, and before their last
// automatic commit. No other member gets them until it returns.
func OnRevoked(f PartitionCallback) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.onRevoked = f })
}

// OnLost is called for partitions that were taken away, as after a session time-out. Another member may have
// them already, and it is too late to commit.
func OnLost(f PartitionCallback) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.onLost = f })
}

// OnSkipped is called when an offset reset passes over records, before the partition goes on. It may run
// concurrently with itself. By default a warning goes to the client's logger, or else to [log/slog.Default].
func OnSkipped(f func(Skip)) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.onSkipped = f })
}

// WithConsumerInterceptors adds interceptors to the end of the chain, which by default is empty.
func WithConsumerInterceptors(interceptors ...ConsumerInterceptor) ConsumerOption {
	interceptors = slices.Clone(interceptors)
	return consumerOption(func(c *consumerConfig) { c.interceptors = append(c.interceptors, interceptors...) })
}

// WithConcurrency bounds the partitions whose handlers [Consumer.Run] runs at a time. The default is 16.
func WithConcurrency(n int) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.concurrency = n })
}

// WithHandlerRetries sets how often [Consumer.Run] calls a failing handler again for the same message, whose
// partition waits meanwhile. The default is 3.
func WithHandlerRetries(n int) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.retries = n })
}

// WithHandlerBackoff sets the pause before such a retry, which doubles from first up to most and varies by a
// fifth. The defaults are 100 ms and 5 s.
func WithHandlerBackoff(first, most time.Duration) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.backoff = cluster.Backoff{First: first, Max: most} })
}

// WithDeadLetterTopic makes [Consumer.Run] write a message whose retries are used up to that topic, and go on.
// See [DeadLetter]. By default Run ends with a [*HandlerError].
func WithDeadLetterTopic(topic string) ConsumerOption {
	return consumerOption(func(c *consumerConfig) { c.deadLetters = topic })
}

// keepsOffsets reports whether there is anywhere to commit to.
func (c *consumerConfig) keepsOffsets() bool { return c.group != "" || c.store != nil }

func (c *consumerConfig) resolve() error {
	named := func(name string, err error) error {
		if err != nil {
			return errcode.New(errcode.InvalidConfig, "%s %v", name, err)
		}
		return nil
	}
	const maxConcurrency = 1 << 16
	err := cmp.Or(
		c.check(),
		named("session.timeout.ms", within(c.sessionTimeout, minSessionTimeout, maxSessionTimeout)),
		named("max.poll.interval.ms", within(c.maxPollInterval, time.Millisecond, maxWait)),
		named("auto.commit.interval.ms", within(c.commitInterval, time.Millisecond, maxWait)),
		named("handler.concurrency", within(c.concurrency, 1, maxConcurrency)),
		named("handler.retries", within(c.retries, 0, max(0, c.retries))),
		named("handler.backoff.ms", within(c.backoff.First, 0, maxWait)),
		named("handler.backoff.max.ms", within(c.backoff.Max, 0, maxWait)),
	)
	switch {
	case err != nil:
		return err
	case !slices.Contains([]Assignor{AssignSticky, AssignRange, AssignRoundRobin}, c.assignor):
		return errcode.New(errcode.InvalidConfig, "the assignor %q is unknown: use sticky, range or roundrobin", c.assignor)
	case c.instance != "" && c.group == "":
		return errcode.New(errcode.InvalidConfig, "group.instance.id needs a group.id")
	case c.atMostOnce && !c.keepsOffsets():
		return errcode.New(errcode.InvalidConfig, "at most once needs somewhere to commit: set a group.id or an offset store")
	case c.atMostOnce && !c.autoCommit:
		return errcode.New(errcode.InvalidConfig, "at most once commits by itself, and enable.auto.commit is false: change one of the two")
	}
	if c.atMostOnce {
		c.retries = 0
	}
	c.autoCommit = c.autoCommit && c.keepsOffsets()
	return nil
}
