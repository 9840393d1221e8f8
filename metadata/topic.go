package metadata

import (
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// The limits of a cluster.
const (
	// MaxTopicName is Kafka's limit on the length of a topic's name.
	MaxTopicName = 249
	// MaxTopicPartitions is the most partitions that one topic may have.
	MaxTopicPartitions = 50_000
	// MaxPartitions is the most partitions that all topics together may have.
	MaxPartitions = 200_000
	// MaxReplicas is the most replicas that a partition may have.
	MaxReplicas = 16
	// MaxBrokers is the most brokers that may be registered.
	MaxBrokers = 1000
	// MaxEntrySize is above the encoded size of an entry that changes every partition of the largest
	// cluster. A stream that carries entries must allow messages of this size.
	MaxEntrySize = 64 << 20
)

// Topic is one life of a topic.
type Topic struct {
	ID   id.Topic
	Name string
	// Settings are the topic's own.
	Settings map[string]string
	// Config is what its own settings, the brokers' defaults and the built-in ones come to.
	Config *TopicConfig
	// Partitions is indexed by partition number.
	Partitions []*Partition
}

// Partition says where a partition lives and who may lead it. ISR, Eligible and LastKnown have no member in
// common. The first two follow the order of Replicas.
type Partition struct {
	// Replicas begins with the preferred leader.
	Replicas []id.Node
	// ISR holds the replicas that every committed record waits for. It is empty if there is no leader.
	ISR []id.Node
	// Eligible holds replicas that left the ISR as it fell below MinISR. Nothing has been committed since, so
	// they have every committed record (KIP-966).
	Eligible []id.Node
	// LastKnown holds replicas that were among the last in either set, and may have lost records since. An
	// election by comparison of logs waits for all of them. Those that left last come first.
	LastKnown []id.Node
	// Leader is a member of the ISR, or [id.NoNode].
	Leader      id.Node
	LeaderEpoch record.LeaderEpoch
	Version     id.PartitionVersion
	// MinISR is the min.insync.replicas in force, which is at most the length of [Partition.Origin].
	MinISR int
	// Move is nil unless the partition is being reassigned.
	Move *Move
	// Departed holds the replicas that moves have removed, until their brokers have deleted them.
	Departed []Departure
}

// Tombstone records that a topic was deleted.
type Tombstone struct {
	Topic id.Topic
	// After is the version of the last image without the deletion.
	After id.ImageVersion
	// Holders are the brokers that had replicas of the topic.
	Holders []id.Node
}

// CheckTopicName applies Kafka's rules for a topic's name. Its error is [errcode.InvalidTopic].
func CheckTopicName(name string) error {
	switch {
	case name == "":
		return errcode.New(errcode.InvalidTopic, "a topic's name cannot be empty")
	case name == "." || name == "..":
		return errcode.New(errcode.InvalidTopic, "a topic cannot be named %q", name)
	case len(name) > MaxTopicName:
		return errcode.New(errcode.InvalidTopic, "topic name %.40q... is %d bytes long; the limit is %d", name, len(name), MaxTopicName)
	}
	for _, c := range name {
		if !legalInName(c) {
			return errcode.New(errcode.InvalidTopic, "topic name %q contains %q; use only ASCII letters, digits, '.', '_' and '-'", name, c)
		}
	}
	return nil
}

func legalInName(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
}
