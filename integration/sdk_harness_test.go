package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// tryTimeout bounds one try of a call that is repeated, as it may have gone to a broker that is paused.
const tryTimeout = 5 * time.Second

// client returns a new client, which is closed when the test ends.
func (c *cluster) client(options ...client.Option) *client.Client {
	c.t.Helper()
	sdk, err := client.New(append([]client.Option{client.WithBrokers(c.GRPCAddresses()...)}, options...)...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = sdk.Close() })
	return sdk
}

// producer returns a new producer, which gives up what it still holds when the test ends.
func (c *cluster) producer(options ...client.ProducerOption) *client.Producer {
	c.t.Helper()
	p, err := c.client().NewProducer(options...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = p.Close(c.t.Context()) })
	return p
}

// administer repeats a call on a fresh client until it returns nil.
func (c *cluster) administer(call func(context.Context, *client.Admin) error) {
	c.t.Helper()
	admin := c.client().Admin()
	eventually(c.t, func() error {
		ctx, cancel := context.WithTimeout(c.t.Context(), tryTimeout)
		defer cancel()
		return call(ctx, admin)
	})
}

// createTopic returns the name of a new topic. Settings are KEY=VALUE.
func (c *cluster) createTopic(partitions, replicas int, settings ...string) string {
	c.t.Helper()
	topic := client.NewTopic{Name: topicName(c.t), Partitions: partitions, Replicas: replicas, Settings: map[string]string{}}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		topic.Settings[name] = value
	}
	return c.createTopicAs(topic)
}

// createTopicAs outlasts an election among the controllers, and returns the topic's name once the brokers know it.
func (c *cluster) createTopicAs(topic client.NewTopic) string {
	c.t.Helper()
	admin, perhapsMade := c.client().Admin(), false
	eventually(c.t, func() error {
		_, err := admin.CreateTopic(testContext(c.t), topic)
		switch code := errcode.Of(err); {
		case perhapsMade && code == errcode.TopicAlreadyExists:
			return nil
		case code.OutcomeUnknown():
			perhapsMade = true
		case code != errcode.NoController && !errors.Is(err, client.ErrUnreachable):
			must(c.t, err)
		}
		return err
	})
	if len(c.FaultyLinks()) == 0 { // or else some may never hear of it
		c.awaitBrokersAgree()
	}
	return topic.Name
}

// awaitPartitions returns the topic's partitions once each has a leader and passes the check.
func (c *cluster) awaitPartitions(topic string, check func(client.PartitionDescription) bool) (all []client.PartitionDescription) {
	c.t.Helper()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		described, err := admin.DescribeTopic(ctx, topic)
		all = described.Partitions
		for _, p := range all {
			if p.Err != nil || p.Leader == client.NoBroker || !check(p) {
				return fmt.Errorf("%s has %+v", topic, p)
			}
		}
		return err
	})
	return all
}

// partition returns one partition as it is now.
func (c *cluster) partition(topic string, partition int) client.PartitionInfo {
	c.t.Helper()
	return c.awaitPartitions(topic, func(client.PartitionDescription) bool { return true })[partition].PartitionInfo
}

// awaitISR waits until every partition has that many replicas in sync.
func (c *cluster) awaitISR(topic string, size int) {
	c.t.Helper()
	c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return len(p.ISR) == size })
}

// roles returns the leader and the followers of the topic's first partition.
func (c *cluster) roles(topic string) (leader id.Node, followers []id.Node) {
	c.t.Helper()
	p := c.partition(topic, 0)
	for _, replica := range p.Replicas {
		if replica != p.Leader {
			followers = append(followers, id.Node(replica))
		}
	}
	return id.Node(p.Leader), followers
}

// send writes values to the topic's first partition, one at a time.
func (c *cluster) send(p *client.Producer, topic string, values ...string) (last client.Receipt) {
	c.t.Helper()
	for _, value := range values {
		var err error
		last, err = p.Send(testContext(c.t), client.Record{Topic: topic, Partition: client.InPartition(0), Value: []byte(value)})
		must(c.t, err)
	}
	return last
}

// readAll returns every committed record of the topic.
func (c *cluster) readAll(topic string) []client.Message {
	c.t.Helper()
	ctx := testContext(c.t)
	reader, err := c.client().NewReader(client.UntilEnd())
	must(c.t, err)
	defer reader.Close()
	must(c.t, reader.Assign(ctx, topic, client.Earliest()))
	var all []client.Message
	for message, err := range reader.Messages(ctx) {
		must(c.t, err)
		all = append(all, message)
	}
	return all
}

// expectValues checks the committed values of a topic with one partition.
func (c *cluster) expectValues(topic string, want ...string) {
	c.t.Helper()
	var got []string
	for _, message := range c.readAll(topic) {
		got = append(got, string(message.Value))
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("read %q, want %q", got, want)
	}
}

// checkReplicas waits until all replicas of each partition are in sync and hold the same batches, byte for byte,
// up to the partition's end and no further. Nothing may be writing to the topic.
func (c *cluster) checkReplicas(topic string) {
	c.t.Helper()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		described, err := admin.DescribeTopic(ctx, topic)
		for _, p := range described.Partitions {
			err = errors.Join(err, p.Err, c.compareReplicas(topic, p))
		}
		return err
	})
}

func (c *cluster) compareReplicas(topic string, p client.PartitionDescription) error {
	if len(p.ISR) != len(p.Replicas) {
		return fmt.Errorf("%s/%d has only %v of %v in sync", topic, p.Partition, p.ISR, p.Replicas)
	}
	var first []byte
	for i, replica := range p.Replicas {
		batches, end, err := c.storedBatches(id.Node(replica), topic, p.Partition)
		switch {
		case err != nil:
			return err
		case end != p.EndOffset && (len(batches) > 0 || p.StartOffset != p.EndOffset):
			return fmt.Errorf("%s/%d ends at %d, but on broker %d's disk at %d", topic, p.Partition, p.EndOffset, replica, end)
		case i == 0:
			first = batches
		case !bytes.Equal(batches, first):
			return fmt.Errorf("%s/%d differs on brokers %d (%d bytes) and %d (%d bytes)",
				topic, p.Partition, p.Replicas[0], len(first), replica, len(batches))
		}
	}
	return nil
}

// storedBatches reads a replica's files without the storage package, so that it cannot share a mistake with it.
func (c *cluster) storedBatches(broker id.Node, topic string, partition client.Partition) (batches []byte, end record.Offset, err error) {
	dir := c.node(broker).Dir
	paths, err := fs.Glob(os.DirFS(dir), fmt.Sprintf("logs/*/%s-%d/*.log", topic, partition))
	if err != nil {
		return nil, 0, err
	}
	for _, path := range paths {
		segment, err := os.ReadFile(filepath.Join(dir, path))
		if err != nil {
			return nil, 0, err
		}
		batches = append(batches, segment...)
	}
	for rest := batches; len(rest) > 0; {
		var batch record.Batch
		if batch, rest, err = record.Next(rest); err == nil {
			err = batch.Verify()
		}
		if err != nil {
			return nil, 0, fmt.Errorf("%s/%d on broker %d, after offset %d: %w", topic, partition, broker, end, err)
		}
		end = batch.NextOffset()
	}
	return batches, end, nil
}
