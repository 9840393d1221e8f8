package fake

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

type broker struct {
	sluicev1.UnimplementedLogServiceServer
	cluster      *Cluster
	id           int32
	listener     *bufconn.Listener
	server       *grpc.Server
	dead, frozen bool
	stale        *sluicev1.MetadataResponse
}

func (b *broker) thaw(ctx context.Context) error {
	return b.cluster.await(ctx, func() bool { return !b.frozen })
}

func (b *broker) thawed(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if err := b.thaw(ctx); err != nil {
		return nil, err
	}
	answer, err := handle(ctx, request)
	if err == nil {
		err = b.thaw(ctx)
	}
	return answer, err
}

func (c *Cluster) describe() *sluicev1.MetadataResponse {
	all := &sluicev1.MetadataResponse{ClusterId: "fake", Version: c.version}
	for n := int32(1); n <= brokerCount; n++ {
		all.Brokers = append(all.Brokers, &sluicev1.Broker{Id: n, Address: Address(n), State: sluicev1.BrokerState_BROKER_STATE_ACTIVE})
	}
	for _, t := range c.topics {
		described := &sluicev1.Topic{Name: t.name, Id: t.id.Bytes(), MaxMessageBytes: int32(t.advertised), Lanes: t.lanes}
		for i, p := range t.partitions {
			described.Partitions = append(described.Partitions, &sluicev1.Partition{Partition: int32(i), Leader: p.leader, LeaderEpoch: int32(p.epoch)})
		}
		all.Topics = append(all.Topics, described)
	}
	return all
}

func (b *broker) Metadata(ctx context.Context, request *sluicev1.MetadataRequest) (*sluicev1.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.GetMaxWaitMs())*time.Millisecond)
	defer cancel()
	var all *sluicev1.MetadataResponse
	_ = b.cluster.await(ctx, func() bool { // after the wait, it answers with what it has
		if all = b.stale; all == nil {
			all = b.cluster.describe()
		}
		return all.GetVersion() > request.GetNewerThan()
	})
	answer := &sluicev1.MetadataResponse{ClusterId: all.GetClusterId(), Version: all.GetVersion(), Brokers: all.GetBrokers()}
	for _, name := range request.GetTopics() {
		t := &sluicev1.Topic{Name: name, Error: wire.NewError(errcode.New(errcode.UnknownTopicOrPartition, "there is no topic %q", name))}
		if i := slices.IndexFunc(all.GetTopics(), func(t *sluicev1.Topic) bool { return t.GetName() == name }); i >= 0 {
			t = all.GetTopics()[i]
		}
		answer.Topics = append(answer.Topics, t)
	}
	return answer, nil
}

func (b *broker) NewProducerID(context.Context, *sluicev1.NewProducerIDRequest) (*sluicev1.NewProducerIDResponse, error) {
	c := b.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.noIDs != nil {
		return nil, wire.Status(wire.NewError(c.noIDs))
	}
	c.nextID++
	return &sluicev1.NewProducerIDResponse{ProducerId: int64(c.nextID)}, nil
}

// lead returns a partition that this broker leads, or the refusal.
func (b *broker) lead(topicID []byte, index int32) (*topic, *partition, *sluicev1.Error) {
	t, p := b.cluster.find(topicID, index)
	switch {
	case p == nil:
		return nil, nil, wire.NewError(errcode.UnknownTopicID)
	case p.leader != b.id:
		refusal := wire.NewError(errcode.NotLeaderOrFollower)
		if p.leader > 0 {
			refusal.Leader = &sluicev1.LeaderHint{Broker: p.leader, LeaderEpoch: int32(p.epoch), Address: Address(p.leader)}
		}
		return t, nil, refusal
	default:
		return t, p, nil
	}
}

func (b *broker) ListOffsets(_ context.Context, request *sluicev1.ListOffsetsRequest) (*sluicev1.ListOffsetsResponse, error) {
	b.cluster.mu.Lock()
	defer b.cluster.mu.Unlock()
	answer := new(sluicev1.ListOffsetsResponse)
	for _, q := range request.GetQueries() {
		_, p, refusal := b.lead(q.GetTopicId(), q.GetPartition())
		found := record.Record{Timestamp: record.NoTimestamp}
		switch {
		case refusal != nil:
		case q.GetKind() == sluicev1.OffsetKind_OFFSET_KIND_EARLIEST:
			found.Offset = p.start
		case q.GetKind() == sluicev1.OffsetKind_OFFSET_KIND_LATEST:
			found.Offset = p.end
		default:
			found = p.offsetAt(record.Timestamp(q.GetTimestampMs()))
		}
		answer.Results = append(answer.Results, &sluicev1.OffsetResult{Error: refusal, Offset: int64(found.Offset), TimestampMs: int64(found.Timestamp)})
	}
	return answer, nil
}
