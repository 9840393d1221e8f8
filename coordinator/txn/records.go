package txn

import (
	"bytes"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// Replay applies one stored record.
func (m *Machine) Replay(entry coordinator.Entry) error {
	var key clusterv1.TxnKey
	if err := entry.Key(&key); err != nil {
		return err
	}
	name := key.GetTransactionalId()
	if entry.Deleted() {
		delete(m.ids, name)
		return nil
	}
	var value clusterv1.TxnValue
	if err := entry.Value(&value); err != nil {
		return err
	}
	if state := value.GetState(); state < 0 || int(state) >= len(stateNames) {
		return fmt.Errorf("%q is in state %d, which this release does not know; run the release that wrote it", name, state)
	}
	m.ids[name] = decodeTransaction(name, &value)
	return nil
}

// store logs all of an id's state.
func (m *Machine) store(step *coordinator.Step, t *transaction) {
	t.updated = step.Now
	step.Put(&clusterv1.TxnKey{TransactionalId: t.id}, t.encode())
	if t.synced {
		step.Sync()
	}
	m.schedule(step, t)
}

func (m *Machine) forget(step *coordinator.Step, t *transaction) {
	delete(m.ids, t.id)
	step.Delete(&clusterv1.TxnKey{TransactionalId: t.id})
}

func (t *transaction) encode() *clusterv1.TxnValue {
	v := &clusterv1.TxnValue{
		State: int32(t.state), Producer: t.producer.encode(), Previous: t.previous.encode(), PreviousCommitted: t.previousCommitted,
		TimeoutMs: t.timeout.Milliseconds(), UpdatedMs: t.updated.UnixMilli(),
	}
	if t.state.Unfinished() {
		v.StartedMs, v.ImageVersion, v.Synced = t.started.UnixMilli(), uint64(t.known), t.synced
	}
	if t.state.prepared() {
		v.Marker, v.Bumped = t.marker.encode(), t.bumped
	}
	var topic *clusterv1.TxnTopic
	for _, tp := range t.partitions {
		if !bytes.Equal(topic.GetTopicId(), tp.Topic[:]) {
			topic = &clusterv1.TxnTopic{TopicId: tp.Topic.Bytes()}
			v.Topics = append(v.Topics, topic)
		}
		topic.Partitions = append(topic.Partitions, int32(tp.Partition))
	}
	return v
}

func decodeTransaction(name string, v *clusterv1.TxnValue) *transaction {
	t := &transaction{
		id: name, state: State(v.GetState()), producer: decodeProducer(v.GetProducer()),
		previous: decodeProducer(v.GetPrevious()), previousCommitted: v.GetPreviousCommitted(),
		timeout: time.Duration(v.GetTimeoutMs()) * time.Millisecond, updated: time.UnixMilli(v.GetUpdatedMs()),
	}
	if t.state.Unfinished() {
		t.unfinished = unfinished{
			started: time.UnixMilli(v.GetStartedMs()), known: id.ImageVersion(v.GetImageVersion()), synced: v.GetSynced(),
			marker: decodeProducer(v.GetMarker()), bumped: v.GetBumped(),
		}
	}
	for _, topic := range v.GetTopics() {
		for _, p := range topic.GetPartitions() {
			t.partitions = append(t.partitions, partitionOf(topic.GetTopicId(), p))
		}
	}
	return t
}

func (p Producer) encode() *clusterv1.TxnProducer {
	if p == NoProducer {
		return nil
	}
	return &clusterv1.TxnProducer{Id: int64(p.ID), Epoch: int32(p.Epoch)}
}

func decodeProducer(p *clusterv1.TxnProducer) Producer {
	if p == nil {
		return NoProducer
	}
	return Producer{record.ProducerID(p.GetId()), record.ProducerEpoch(p.GetEpoch())}
}

func partitionOf(topic []byte, partition int32) id.TopicPartition {
	return id.TopicPartition{Topic: id.FromBytes[id.Topic](topic), Partition: id.Partition(partition)}
}
