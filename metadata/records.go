package metadata

import (
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Marshal returns the whole image as a snapshot. Equal images give equal bytes.
func (im *Image) Marshal() []byte {
	snapshot := &clusterv1.Snapshot{Format: uint32(im.level), Version: uint64(im.version), Records: recordsBetween(Empty(), im)}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(snapshot)
	if err != nil {
		// Only a string that is not UTF-8 can fail, and every string in an image came out of a protobuf.
		panic("metadata: encoding a snapshot: " + err.Error())
	}
	return data
}

// recordsBetween returns the records that turn one image into another. Tombstones come before topics, since
// a deletion frees a name.
func recordsBetween(from, to *Image) []*clusterv1.Record {
	var records []*clusterv1.Record
	if from.cluster != to.cluster {
		r := &clusterv1.ClusterRecord{ClusterId: to.cluster.Bytes()}
		records = append(records, &clusterv1.Record{Kind: &clusterv1.Record_Cluster{Cluster: r}})
	}
	if from.recovery != to.recovery {
		r := &clusterv1.RecoveryRecord{Recovery: uint64(to.recovery)}
		records = append(records, &clusterv1.Record{Kind: &clusterv1.Record_Recovery{Recovery: r}})
	}
	if from.nextProducerID != to.nextProducerID {
		r := &clusterv1.ProducerIDsRecord{Next: int64(to.nextProducerID)}
		records = append(records, &clusterv1.Record{Kind: &clusterv1.Record_ProducerIds{ProducerIds: r}})
	}
	if !maps.Equal(from.Settings(), to.Settings()) {
		r := &clusterv1.SettingsRecord{Settings: to.Settings()}
		records = append(records, &clusterv1.Record{Kind: &clusterv1.Record_Settings{Settings: r}})
	}
	records = appendUsers(records, from, to)
	records = appendACLs(records, from, to)
	records = appendQuotas(records, from, to)
	for _, b := range to.brokers {
		if from.Broker(b.ID) != b {
			records = append(records, brokerRecord(b))
		}
	}
	from.tombstones.compare(&to.tombstones, func(was, is *Tombstone) {
		if is == nil {
			is = &Tombstone{Topic: was.Topic}
		}
		records = append(records, tombstoneRecord(is))
	})
	from.topics.compare(&to.topics, func(was, is *Topic) {
		if is != nil {
			records = appendTopic(records, was, is)
		}
	})
	return records
}

func brokerRecord(b *Broker) *clusterv1.Record {
	return &clusterv1.Record{Kind: &clusterv1.Record_Broker{Broker: &clusterv1.BrokerRecord{
		Node:             int32(b.ID),
		Epoch:            int64(b.Epoch),
		State:            clusterv1.BrokerRecord_State(b.State),
		Stopping:         b.Stopping,
		Standing:         uint32(b.Standing),
		DiskId:           b.Disk.Bytes(),
		ProcessId:        b.Process.Bytes(),
		FirstEpoch:       int64(b.FirstEpoch),
		PeerAddress:      b.PeerAddress,
		GrpcAddress:      b.GRPCAddress,
		KafkaAddress:     b.KafkaAddress,
		HttpAddress:      b.HTTPAddress,
		Rack:             b.Rack,
		SessionTimeoutMs: b.SessionTimeout.Milliseconds(),
		TopicDefaults:    b.TopicDefaults,
		Support:          b.Support.Message(),

		ExternalGrpcAddress:  b.ExternalGRPCAddress,
		ExternalKafkaAddress: b.ExternalKafkaAddress,
	}}}
}

func tombstoneRecord(stone *Tombstone) *clusterv1.Record {
	return &clusterv1.Record{Kind: &clusterv1.Record_Tombstone{Tombstone: &clusterv1.TombstoneRecord{
		TopicId:      stone.Topic.Bytes(),
		AfterVersion: uint64(stone.After),
		Holders:      convert[int32](stone.Holders),
	}}}
}

func appendTopic(records []*clusterv1.Record, was, is *Topic) []*clusterv1.Record {
	if was == nil || !maps.Equal(was.Settings, is.Settings) {
		r := &clusterv1.TopicRecord{TopicId: is.ID.Bytes(), Name: is.Name, Settings: is.Settings}
		records = append(records, &clusterv1.Record{Kind: &clusterv1.Record_Topic{Topic: r}})
	}
	var changed []*clusterv1.PartitionRecord
	for i, p := range is.Partitions {
		if !was.holds(i, p) {
			changed = append(changed, partitionRecord(id.Partition(i), p))
		}
	}
	if len(changed) == 0 {
		return records
	}
	r := &clusterv1.PartitionsRecord{TopicId: is.ID.Bytes(), Partitions: changed}
	return append(records, &clusterv1.Record{Kind: &clusterv1.Record_Partitions{Partitions: r}})
}

// holds reports whether t, which may be nil, has partition i in the same state as p. Every change to a
// partition raises its version.
func (t *Topic) holds(i int, p *Partition) bool {
	return t != nil && i < len(t.Partitions) && (t.Partitions[i] == p || t.Partitions[i].Version == p.Version)
}

func partitionRecord(number id.Partition, p *Partition) *clusterv1.PartitionRecord {
	return &clusterv1.PartitionRecord{
		Partition:   int32(number),
		Replicas:    convert[int32](p.Replicas),
		Isr:         convert[int32](p.ISR),
		Eligible:    convert[int32](p.Eligible),
		LastKnown:   convert[int32](p.LastKnown),
		Leader:      int32(p.Leader),
		LeaderEpoch: int32(p.LeaderEpoch),
		Version:     int32(p.Version),
		MinIsr:      int32(p.MinISR),
		Move:        moveRecord(p.Move),
		Departed:    departureRecords(p.Departed),
	}
}
