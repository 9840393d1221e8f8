package client

import (
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/client/internal/produce"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// rememberedBatches is how many of a producer's batches a partition can recognise when they come again.
const rememberedBatches = 5

// maxWait bounds every duration among the settings, as Kafka's 32-bit milliseconds do.
const maxWait = math.MaxInt32 * time.Millisecond

// ProducerOption is a setting of a [Producer]. Later options override earlier ones.
type ProducerOption interface{ applyToProducer(*producerConfig) error }

type producerOption func(*producerConfig)

func (o producerOption) applyToProducer(c *producerConfig) error { o(c); return nil }

type producerConfig struct {
	produce.Config
	acks         Acks
	idempotence  *bool // nil: on, if the other settings allow it
	levels       [record.Zstd + 1]int
	partitioner  Partitioner
	interceptors []Interceptor
	onFailure    func(*ProduceError)
	journal      string

	transactionTimeout time.Duration
}

func defaultProducerConfig() producerConfig {
	return producerConfig{
		acks:               AcksAll,
		partitioner:        KeyPartitioner{},
		transactionTimeout: time.Minute,
		Config: produce.Config{
			BatchSize:       16 << 10,
			Linger:          5 * time.Millisecond,
			BufferMemory:    32 << 20,
			MaxBlock:        time.Minute,
			MaxInFlight:     rememberedBatches,
			MaxRequestSize:  1 << 20,
			Retries:         math.MaxInt32,
			Backoff:         cluster.Backoff{First: 100 * time.Millisecond, Max: time.Second},
			RequestTimeout:  30 * time.Second,
			DeliveryTimeout: 2 * time.Minute,
			AutoCreate:      true,
		},
	}
}

// WithAcks sets how far a write must get before it counts. The default is [AcksAll]; with less, the death of
// a leader can lose records that had succeeded, and there is no idempotence.
func WithAcks(a Acks) ProducerOption { return producerOption(func(c *producerConfig) { c.acks = a }) }

// WithIdempotence says whether a retry must be kept from writing a record twice. That needs [AcksAll],
// retries, and at most five requests in flight. By default it is on whenever those hold; asking for it when
// they do not is refused. Without it a partition has one batch in flight, so that retries keep the order.
func WithIdempotence(on bool) ProducerOption {
	return producerOption(func(c *producerConfig) { c.idempotence = &on })
}

// WithBatchSize bounds a batch, in bytes before compression; a larger record goes alone. The default is
// 16 KiB. Larger batches cost less CPU for each record, and compress better.
func WithBatchSize(bytes int) ProducerOption {
	return producerOption(func(c *producerConfig) { c.BatchSize = bytes })
}

// WithLinger sets how long a batch that is not full waits for more records. The default is 5 ms.
// [Producer.Send] and [Producer.Flush] do not wait for it.
func WithLinger(d time.Duration) ProducerOption {
	return producerOption(func(c *producerConfig) { c.Linger = d })
}

// WithBufferMemory bounds the bytes of the records that have no result yet. The default is 32 MiB. One
// partition can take eight ninths of it, so that a stuck one leaves room for the others.
func WithBufferMemory(bytes int) ProducerOption {
	return producerOption(func(c *producerConfig) { c.BufferMemory = bytes })
}

// WithMaxBlock sets how long a send waits for room in the buffer before it fails with [ErrBufferFull]. The
// default is one minute.
func WithMaxBlock(d time.Duration) ProducerOption {
	return producerOption(func(c *producerConfig) { c.MaxBlock = d })
}

// WithMaxInFlight bounds the unanswered requests to each broker, and the unanswered batches of each partition.
// The default is 5. A request that is 50 ms old no longer counts for the broker, so that a stuck partition
// does not hold up its neighbours.
func WithMaxInFlight(n int) ProducerOption {
	return producerOption(func(c *producerConfig) { c.MaxInFlight = n })
}

// WithMaxRequestSize bounds the bytes of the batches in one request; a larger batch goes alone. The default
// is 1 MiB.
func WithMaxRequestSize(bytes int) ProducerOption {
	return producerOption(func(c *producerConfig) { c.MaxRequestSize = bytes })
}

// WithCompression sets the codec, which trades CPU for network and disk. The default is [record.None]. A batch
// that the codec does not shrink is sent as it is.
func WithCompression(codec record.Compression) ProducerOption {
	return producerOption(func(c *producerConfig) { c.Compression = codec })
}

// WithCompressionLevel sets the level of gzip, lz4 or zstd, numbered as in Kafka. The default, 0, is the
// codec's own, and a level out of its range counts as the nearest.
func WithCompressionLevel(level int) ProducerOption {
	return producerOption(func(c *producerConfig) {
		for codec := range c.levels {
			c.levels[codec] = level
		}
	})
}

// WithRetries bounds how often a batch is sent again. By default only the delivery time-out does. With 0, a
// change of leader fails the records that were on their way.
func WithRetries(n int) ProducerOption {
	return producerOption(func(c *producerConfig) { c.Retries = n })
}

// WithRetryBackoff sets the pause after a failed try, which doubles from first up to most and varies by a
// fifth. The defaults are 100 ms and 1 s. News from the cluster, such as a new leader, ends a pause at once.
func WithRetryBackoff(first, most time.Duration) ProducerOption {
	return producerOption(func(c *producerConfig) { c.Backoff = cluster.Backoff{First: first, Max: most} })
}

// WithRequestTimeout sets how long one try may go unanswered. The default is 30 s. Failover does not depend
// on it: a try is given up as soon as its partition has a new leader.
func WithRequestTimeout(d time.Duration) ProducerOption {
	return producerOption(func(c *producerConfig) { c.RequestTimeout = d })
}

// WithDeliveryTimeout bounds the time from a record's entry into the buffer to its result, lingering and all
// retries included. The default is two minutes. While a broker holds the producer back for a quota, neither this
// timeout nor the request timeout runs: both count from the end of that.
func WithDeliveryTimeout(d time.Duration) ProducerOption {
	return producerOption(func(c *producerConfig) { c.DeliveryTimeout = d })
}

// WithAutoCreate says whether sending to a missing topic creates it, on a cluster that has
// auto.create.topics.enable. The default is true.
func WithAutoCreate(on bool) ProducerOption {
	return producerOption(func(c *producerConfig) { c.AutoCreate = on })
}

// WithPartitioner sets who chooses the partition of a record that names none. The default is the zero
// [KeyPartitioner], which places keys as Kafka's Java client does.
func WithPartitioner(p Partitioner) ProducerOption {
	return producerOption(func(c *producerConfig) { c.partitioner = p })
}

// WithInterceptors adds interceptors to the end of the chain, which by default is empty.
func WithInterceptors(interceptors ...Interceptor) ProducerOption {
	interceptors = slices.Clone(interceptors)
	return producerOption(func(c *producerConfig) { c.interceptors = append(c.interceptors, interceptors...) })
}

// WithFailureHandler is called, as a callback would be, for each record that [Producer.Post] took and that
// then failed. By default such failures are summed up in the error of the next Flush or Close.
func WithFailureHandler(handle func(*ProduceError)) ProducerOption {
	return producerOption(func(c *producerConfig) { c.onFailure = handle })
}

// WithFailureJournal appends every record that fails to the file at path, and syncs it, before the failure is
// reported. [ReadJournal] and `sluice produce --replay` read the file. By default there is none. A record that
// fails in an interceptor or a serializer is not kept, since it is not yet what would have been sent.
func WithFailureJournal(path string) ProducerOption {
	return producerOption(func(c *producerConfig) { c.journal = path })
}

// WithTransactionTimeout sets how long a transaction of a [TransactionalProducer] may stay open after its first
// write, before the cluster aborts it. The default is one minute. A producer that crashes and has no successor
// holds the readers of its partitions back for that long.
func WithTransactionTimeout(d time.Duration) ProducerOption {
	return producerOption(func(c *producerConfig) { c.transactionTimeout = d })
}

func producerConfigOf(options []ProducerOption) (producerConfig, error) {
	config := defaultProducerConfig()
	for _, o := range options {
		if err := o.applyToProducer(&config); err != nil {
			return config, err
		}
	}
	err := config.resolve()
	return config, err
}

// resolve checks the settings, and derives from them what the pipeline needs.
func (c *producerConfig) resolve() error {
	for _, s := range settings {
		if s.check != nil {
			if err := s.check(c); err != nil {
				return errcode.New(errcode.InvalidConfig, "%s %v", s.name, err)
			}
		}
	}
	var err error
	if c.Acks, err = c.acks.onWire(); err != nil {
		return err
	}
	switch {
	case c.Compression < record.None || c.Compression > record.Zstd:
		return errcode.New(errcode.InvalidConfig, "%s is unknown: use none, gzip, snappy, lz4 or zstd", c.Compression)
	case c.partitioner == nil:
		return errcode.New(errcode.InvalidConfig, "the partitioner is nil")
	case c.Linger >= c.DeliveryTimeout-produce.LastCall(c.DeliveryTimeout):
		return errcode.New(errcode.InvalidConfig, "delivery.timeout.ms (%v) leaves no time to send after linger.ms (%v)", c.DeliveryTimeout, c.Linger)
	}
	c.CompressionLevel = c.levels[c.Compression]
	c.BatchSize = min(c.BatchSize, c.BufferMemory)

	conflict := c.againstIdempotence()
	if conflict != nil && c.idempotence != nil && *c.idempotence {
		return conflict
	}
	c.Idempotent = conflict == nil && (c.idempotence == nil || *c.idempotence)
	return nil
}

func (c *producerConfig) againstIdempotence() error {
	const needs = "enable.idempotence needs "
	switch {
	case c.acks != AcksAll:
		return errcode.New(errcode.InvalidConfig, needs+"acks=all, and acks is %v: change one of the two", c.acks)
	case c.Retries == 0:
		return errcode.New(errcode.InvalidConfig, needs+"retries above 0: change one of the two")
	case c.MaxInFlight > rememberedBatches:
		return errcode.New(errcode.InvalidConfig, needs+"max.in.flight.requests.per.connection of at most %d, and it is %d: change one of the two",
			rememberedBatches, c.MaxInFlight)
	}
	return nil
}

func (a Acks) onWire() (sluicev1.Acks, error) {
	switch a {
	case AcksAll:
		return sluicev1.Acks_ACKS_ALL, nil
	case AcksLeader:
		return sluicev1.Acks_ACKS_LEADER, nil
	case AcksNone:
		return sluicev1.Acks_ACKS_NONE, nil
	}
	return 0, errcode.New(errcode.InvalidConfig, "acks is %v: use 0, 1 or all", a)
}
