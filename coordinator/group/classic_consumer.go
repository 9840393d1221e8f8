package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// ConsumerProtocol is the protocol type of Kafka's consumers. It is the only one whose bytes the coordinator reads.
const ConsumerProtocol = "consumer"

// topicsOf returns the topics that a classic member reads, sorted, or nil if that cannot be told.
func (c *classicGroup) topicsOf(m *classicMember) []string {
	var subscription kmsg.ConsumerMemberMetadata
	if c.protocolType != ConsumerProtocol || subscription.ReadFrom(m.protocols[0].Metadata) != nil {
		return nil
	}
	slices.Sort(subscription.Topics)
	return append([]string{}, subscription.Topics...)
}

// topics returns the topics that any classic member reads, and whether that could be told of each.
func (c *classicGroup) topics() (read map[string]bool, known bool) {
	read = map[string]bool{}
	for _, m := range c.members {
		topics := c.topicsOf(m)
		if topics == nil {
			return nil, false
		}
		for _, topic := range topics {
			read[topic] = true
		}
	}
	return read, true
}

// partitionsOf returns the partitions that a classic member was last given, as far as that can be told.
func (c *classicGroup) partitionsOf(image *metadata.Image, m *classicMember) (partitions []id.TopicPartition) {
	var assignment kmsg.ConsumerMemberAssignment
	if c.protocolType != ConsumerProtocol || assignment.ReadFrom(m.assignment) != nil {
		return nil
	}
	for _, t := range assignment.Topics {
		if topic := image.Topic(t.Topic); topic != nil {
			for _, p := range t.Partitions {
				partitions = append(partitions, id.TopicPartition{Topic: topic.ID, Partition: id.Partition(p)})
			}
		}
	}
	slices.SortFunc(partitions, id.TopicPartition.Compare)
	return partitions
}
