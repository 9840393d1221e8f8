package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

func TestCleaning(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withSetting("log.retention.check.interval.ms", "50"))
	cleaningEmptiesAnIdlePartition(t, c)
	cleaningCompactsThroughAFailover(t, c)
}

// awaitCleaned waits until the brokers' files hold just these records of a topic's first partition.
func (c *cluster) awaitCleaned(topic, want string, brokers ...id.Node) {
	c.t.Helper()
	for _, broker := range brokers {
		eventually(c.t, func() error {
			data, _, err := c.storedBatches(broker, topic, 0)
			if err != nil {
				return err
			}
			var records []record.Record
			for b, rest, err := record.Next(data); err == nil; b, rest, err = record.Next(rest) {
				for r, err := range b.Records() {
					must(c.t, err)
					records = append(records, r)
				}
			}
			if got := cleaningText(records); got != want {
				return fmt.Errorf("broker %d holds %q, want %q", broker, got, want)
			}
			return nil
		})
	}
}

func cleaningText(records []record.Record) string {
	var texts []string
	for _, r := range records {
		texts = append(texts, fmt.Sprintf("%d:%s=%s", r.Offset, r.Key, r.Value))
	}
	return strings.Join(texts, " ")
}

func cleaningEmptiesAnIdlePartition(t *testing.T, c *cluster) {
	topic, p := c.createTopic(1, 3, "retention.ms=300"), c.producer()
	c.send(p, topic, "a", "b")
	c.awaitCleaned(topic, "", c.ids(id.RoleBroker)...)
	c.awaitPartitions(topic, func(p client.PartitionDescription) bool { return p.StartOffset == 2 && p.EndOffset == 2 })
	if next := c.send(p, topic, "c"); next.Offset != 2 {
		t.Fatalf("the next record has offset %d, want 2", next.Offset)
	}
}

func cleaningCompactsThroughAFailover(t *testing.T, c *cluster) {
	topic := c.createTopic(1, 3, "cleanup.policy=compact", "max.compaction.lag.ms=100", "delete.retention.ms=0", "compression.type=zstd")
	p := c.producer()
	put := func(key string, value []byte) {
		_, err := p.Send(testContext(t), client.Record{Topic: topic, Key: []byte(key), Value: value})
		must(t, err)
	}
	for i := range 30 {
		put(string(rune('a'+i%3)), fmt.Append(nil, i))
	}
	c.awaitCleaned(topic, "27:a=27 28:b=28 29:c=29", c.ids(id.RoleBroker)...)

	away, others := c.roles(topic)
	c.kill(away)
	put("a", nil)
	put("b", []byte("new"))
	c.awaitCleaned(topic, "29:c=29 30:a= 31:b=new", others...)

	const want = "29:c=29 31:b=new"
	c.start(away)
	c.awaitCleaned(topic, want, c.ids(id.RoleBroker)...)
	c.awaitISR(topic, 3)
	for reader, got := range map[string][]record.Record{"the SDK": kafkaReadBySDK(c, topic), "franz-go": kafkaReadByFranz(t, c, topic, 2)} {
		if cleaningText(got) != want {
			t.Errorf("%s reads %q, want %q", reader, cleaningText(got), want)
		}
	}

	c.stop(away)
	runSluice(t, "log", "verify", c.node(away).Dir).expect(t, 0)
}
