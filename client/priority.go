package client

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/fetch"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/priority"
)

// defaultStrictWait is how long strict priority leaves a level unserved, unless it is told otherwise.
const defaultStrictWait = 5 * time.Second

// WithStrictPriority hands out the records of the highest lane or topic that has any, except that one which has
// waited for maxWait gets a record in. A maxWait of 0 means 5 s. By default, those that have records are served in
// the ratio of their weights.
func WithStrictPriority(maxWait time.Duration) ReadOption {
	return readerOption(func(c *readerConfig) { c.strict = &fetch.Strict{MaxWait: cmp.Or(maxWait, defaultStrictWait)} })
}

// WithTopicPriorities ranks topics as if they were lanes, highest first. Any other topic comes last, with weight 1.
// A group then gives partitions with equal numbers to one member, and [Consumer.Run] handles them one at a time.
// By default topics are equals.
func WithTopicPriorities(topics ...priority.Level) ReadOption {
	topics = slices.Clone(topics)
	return readerOption(func(c *readerConfig) { c.Topics = topics })
}

// WithTimeAlignment holds back each partition whose next record is more than gap later, by its timestamp, than that
// of the slowest. A partition that has no more records holds the others only for idle after its last. This takes
// the place of priorities. In a group, partitions with equal numbers go to one member, and each member aligns its own.
func WithTimeAlignment(gap, idle time.Duration) ReadOption {
	return readerOption(func(c *readerConfig) { c.aligned = &fetch.Aligned{Gap: gap, Idle: idle} })
}

// WithBucket has the group give this member only partitions of the named bucket, and of buckets that no member
// reads. With an empty name it reads any. All members and each [BucketPartitioner] must have the same buckets.
func WithBucket(buckets priority.Levels, name string) ConsumerOption {
	buckets = slices.Clone(buckets)
	return bucketOption{buckets, name}
}

type bucketOption struct {
	buckets priority.Levels
	name    string
}

func (o bucketOption) applyToConsumer(c *consumerConfig) error {
	if _, err := priority.Parse(o.buckets.String()); err != nil {
		return errcode.New(errcode.InvalidConfig, "the buckets cannot be used: %v", err)
	}
	if _, _, err := o.buckets.Bucket(o.name, len(o.buckets)); err != nil {
		return errcode.New(errcode.InvalidConfig, "%s", errcode.Message(err))
	}
	c.bucket = o
	return nil
}

// choosePolicy checks the options above, and gives the fetcher the policy that they come to.
func (c *readerConfig) choosePolicy() error {
	switch err := c.Topics.Check(); {
	case err != nil:
		return errcode.New(errcode.InvalidConfig, "the topics' priorities cannot be used: %v", err)
	case c.aligned != nil && (c.strict != nil || len(c.Topics) > 0):
		return errcode.New(errcode.InvalidConfig, "time alignment and priorities both decide which record is next: use one of the two")
	case c.aligned != nil && (c.aligned.Gap < 0 || c.aligned.Idle < 0):
		return errcode.New(errcode.InvalidConfig, "time alignment has the gap %v and the idle time %v, and neither may be negative", c.aligned.Gap, c.aligned.Idle)
	case c.strict != nil && c.strict.MaxWait < 0:
		return errcode.New(errcode.InvalidConfig, "the maximum wait of strict priority is %v, and must not be negative", c.strict.MaxWait)
	case c.aligned != nil:
		c.Policy = *c.aligned
	case c.strict != nil:
		c.Policy = *c.strict
	}
	return nil
}

// assignorOptions returns what the consumer needs of its group's assignor.
func (c *consumerConfig) assignorOptions() map[string]string {
	options := map[string]string{}
	if len(c.Topics) > 0 || c.aligned != nil {
		options["copartition"] = "true"
	}
	if len(c.bucket.buckets) > 0 {
		options["buckets"] = c.bucket.buckets.String()
	}
	if c.bucket.name != "" {
		options["bucket"] = c.bucket.name
	}
	return options
}

// BucketPartitioner shares a topic's partitions among buckets by their weights, with at least one for each. A
// record's Priority names its bucket, by default the middle one, and its key picks the partition there. See
// [WithBucket] for the consumers.
type BucketPartitioner struct{ Buckets priority.Levels }

// Partition implements [Partitioner].
func (b BucketPartitioner) Partition(r Record, topic Layout) (Partition, error) {
	if len(topic.lanes.Levels) > 0 {
		return NoPartition, errcode.New(errcode.InvalidConfig, "topic %q has lanes, and cannot have buckets too: use the default partitioner", r.Topic)
	}
	first, count, err := b.Buckets.Bucket(r.Priority, topic.Count())
	if err != nil {
		return NoPartition, err
	}
	if r.Key != nil {
		return Partition(first) + Murmur2(r.Key, count), nil
	}
	start := rand.IntN(count)
	for i := range count {
		if p := Partition(first + (start+i)%count); topic.Available(p) {
			return p, nil
		}
	}
	return Partition(first + start), nil
}
