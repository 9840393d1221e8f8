package metadata

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

var errUnknownField = errors.New("it has a field that this release does not know; run a newer release")

// ErrStale is returned for an entry that was decided from another image than the one it is applied to.
var ErrStale = errors.New("the entry was decided from another image")

// Apply returns the image that an entry makes, with the given version. It applies all records or none.
func (im *Image) Apply(version id.ImageVersion, entry *clusterv1.Entry) (*Image, error) {
	// Before the level is looked at, because a raise that came too late never happened.
	if base := id.ImageVersion(entry.GetBaseVersion()); entry.GetFormat() != 0 && (base != im.version || version <= base) {
		return nil, fmt.Errorf("metadata entry %d follows version %d, but the image is at %d: %w", version, base, im.version, ErrStale)
	}
	if err := im.checkReadable(entry, Level(entry.GetFormat())); err != nil {
		return nil, fmt.Errorf("metadata entry %d: %w", version, err)
	}
	next, err := im.replay(version, Level(entry.GetFormat()), entry.GetRecords())
	if err != nil {
		return nil, fmt.Errorf("metadata entry %d: %w", version, err)
	}
	return next, nil
}

// Unmarshal reads what [Image.Marshal] wrote, in this release or an earlier one.
func Unmarshal(data []byte) (*Image, error) { return UnmarshalFor(Supported(""), data) }

// UnmarshalFor is [Unmarshal] for a node with the given support.
func UnmarshalFor(reader Support, data []byte) (*Image, error) {
	empty := EmptyFor(reader)
	var snapshot clusterv1.Snapshot
	if err := proto.Unmarshal(data, &snapshot); err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	if err := empty.checkReadable(&snapshot, Level(snapshot.GetFormat())); err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	im, err := empty.replay(id.ImageVersion(snapshot.GetVersion()), Level(snapshot.GetFormat()), snapshot.GetRecords())
	if err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	return im, nil
}

// checkReadable refuses an entry or snapshot that might be misread. One below the reader's lowest level is
// history, and is read.
func (im *Image) checkReadable(message proto.Message, level Level) error {
	switch {
	case level == 0:
		return errors.New("it names no format, so it is damaged")
	case level > im.reader.Highest():
		return im.reader.Check(level)
	case !Understood(message):
		return errUnknownField
	}
	return nil
}

func (im *Image) replay(version id.ImageVersion, level Level, records []*clusterv1.Record) (*Image, error) {
	if level < im.level {
		return nil, fmt.Errorf("the metadata version goes back from %d to %d", im.level, level)
	}
	e := im.Edit()
	e.SetLevel(level)
	for i, r := range records {
		if err := e.replay(r); err != nil {
			return nil, fmt.Errorf("record %d: %w", i, err)
		}
	}
	e.version = version
	return e.Image, nil
}

func (e *Edit) replay(r *clusterv1.Record) error {
	switch kind := r.GetKind().(type) {
	case *clusterv1.Record_Cluster:
		if !e.cluster.IsZero() {
			return fmt.Errorf("the cluster already has the id %s", e.cluster)
		}
		e.SetCluster(id.FromBytes[id.Cluster](kind.Cluster.GetClusterId()))
	case *clusterv1.Record_Settings:
		e.SetSettings(kind.Settings.GetSettings())
	case *clusterv1.Record_Recovery:
		e.recovery = id.Recovery(kind.Recovery.GetRecovery())
	case *clusterv1.Record_User:
		return e.replayUser(kind.User)
	case *clusterv1.Record_AdminGeneration:
		return e.replayAdminGeneration(kind.AdminGeneration)
	case *clusterv1.Record_DecoyKey:
		e.SetDecoyKey(string(kind.DecoyKey.GetKey()))
	case *clusterv1.Record_Acls:
		return e.replayACLs(kind.Acls)
	case *clusterv1.Record_Quotas:
		e.replayQuotas(kind.Quotas)
	case *clusterv1.Record_Broker:
		return e.replayBroker(kind.Broker)
	case *clusterv1.Record_Topic:
		return e.replayTopic(kind.Topic)
	case *clusterv1.Record_Partitions:
		return e.replayPartitions(kind.Partitions)
	case *clusterv1.Record_Tombstone:
		e.PutTombstone(Tombstone{
			Topic:   id.FromBytes[id.Topic](kind.Tombstone.GetTopicId()),
			After:   id.ImageVersion(kind.Tombstone.GetAfterVersion()),
			Holders: convert[id.Node](kind.Tombstone.GetHolders()),
		})
	case *clusterv1.Record_ProducerIds:
		next := record.ProducerID(kind.ProducerIds.GetNext())
		if next < e.nextProducerID {
			return fmt.Errorf("the next producer id goes back from %d to %d", e.nextProducerID, next)
		}
		e.SetNextProducerID(next)
	default:
		return errors.New("this release does not know its kind; run a newer release")
	}
	return nil
}

func (e *Edit) replayBroker(r *clusterv1.BrokerRecord) error {
	b := Broker{
		ID:             id.Node(r.GetNode()),
		Epoch:          id.BrokerEpoch(r.GetEpoch()),
		State:          BrokerState(r.GetState()),
		Stopping:       r.GetStopping(),
		Standing:       Standing(r.GetStanding()),
		Rack:           r.GetRack(),
		PeerAddress:    r.GetPeerAddress(),
		GRPCAddress:    r.GetGrpcAddress(),
		KafkaAddress:   r.GetKafkaAddress(),
		HTTPAddress:    r.GetHttpAddress(),
		Disk:           id.FromBytes[id.Disk](r.GetDiskId()),
		Process:        id.FromBytes[id.Process](r.GetProcessId()),
		FirstEpoch:     id.BrokerEpoch(r.GetFirstEpoch()),
		SessionTimeout: time.Duration(r.GetSessionTimeoutMs()) * time.Millisecond,
		TopicDefaults:  r.GetTopicDefaults(),
		Support:        SupportOf(r.GetSupport()),

		ExternalGRPCAddress:  r.GetExternalGrpcAddress(),
		ExternalKafkaAddress: r.GetExternalKafkaAddress(),
	}
	if b.State < Active || b.State > Fenced {
		return fmt.Errorf("broker %d has the unknown state %d", b.ID, r.GetState())
	}
	if r.GetStanding() > uint32(Removed) {
		return fmt.Errorf("broker %d has the unknown standing %d", b.ID, r.GetStanding())
	}
	if was := e.Broker(b.ID); was != nil && (b.Epoch < was.Epoch || b.Epoch == was.Epoch && b.State < was.State) {
		return fmt.Errorf("broker %d goes back from %s in epoch %d to %s in epoch %d", b.ID, was.State, was.Epoch, b.State, b.Epoch)
	}
	e.PutBroker(b)
	return nil
}

func (e *Edit) replayTopic(r *clusterv1.TopicRecord) error {
	topic := id.FromBytes[id.Topic](r.GetTopicId())
	if err := CheckTopicName(r.GetName()); err != nil {
		return err
	}
	if topic.IsZero() || e.Deleted(topic) || e.Topic(r.GetName()) != e.TopicByID(topic) {
		return fmt.Errorf("topic %q cannot have the id %s: one or the other is taken", r.GetName(), topic)
	}
	e.PutTopic(topic, r.GetName(), r.GetSettings())
	return nil
}

func (e *Edit) replayPartitions(r *clusterv1.PartitionsRecord) error {
	topic := id.FromBytes[id.Topic](r.GetTopicId())
	for _, p := range r.GetPartitions() {
		tp := id.TopicPartition{Topic: topic, Partition: id.Partition(p.GetPartition())}
		t, was := e.Partition(tp)
		if t == nil || was == nil && int(tp.Partition) != len(t.Partitions) {
			return fmt.Errorf("partition %s neither exists nor is its topic's next", tp)
		}
		next := Partition{
			Replicas:    convert[id.Node](p.GetReplicas()),
			ISR:         convert[id.Node](p.GetIsr()),
			Eligible:    convert[id.Node](p.GetEligible()),
			LastKnown:   convert[id.Node](p.GetLastKnown()),
			Leader:      id.Node(p.GetLeader()),
			LeaderEpoch: record.LeaderEpoch(p.GetLeaderEpoch()),
			Version:     id.PartitionVersion(p.GetVersion()),
			MinISR:      int(p.GetMinIsr()),
			Move:        moveOf(p.GetMove()),
			Departed:    departuresOf(p.GetDeparted()),
		}
		if len(next.Replicas) == 0 {
			return fmt.Errorf("partition %s has no replicas", tp)
		}
		if was != nil && (next.Version <= was.Version || next.LeaderEpoch < was.LeaderEpoch) {
			return fmt.Errorf("partition %s goes from version %d in leader epoch %d to version %d in leader epoch %d",
				tp, was.Version, was.LeaderEpoch, next.Version, next.LeaderEpoch)
		}
		e.PutPartition(tp, next)
	}
	return nil
}

// convert copies node ids to or from their form on the wire. No ids give nil.
func convert[To, From ~int32](from []From) []To {
	if len(from) == 0 {
		return nil
	}
	to := make([]To, len(from))
	for i, n := range from {
		to[i] = To(n)
	}
	return to
}
