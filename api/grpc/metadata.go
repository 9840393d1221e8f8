package grpcapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	maxMetadataWait = time.Minute
	// maxDescribed bounds the partitions in one answer. It lets a request name every topic both ways.
	maxDescribed = 2 * metadata.MaxPartitions
)

func (s *logService) Metadata(ctx context.Context, request *sluicev1.MetadataRequest) (*sluicev1.MetadataResponse, error) {
	refused := s.autoCreate(ctx, request)
	wait := min(time.Duration(request.GetMaxWaitMs())*time.Millisecond, maxMetadataWait)
	view := s.viewAfter(ctx, id.ImageVersion(request.GetNewerThan()), wait)

	response := &sluicev1.MetadataResponse{
		ClusterId:  view.Cluster().String(),
		Version:    uint64(view.Version()),
		AnsweredBy: int32(s.broker.ID()),
	}
	reach := reachOf(ctx, s.broker)
	for _, b := range view.Brokers() {
		if reach.GRPCAddress(b) != "" {
			response.Brokers = append(response.Brokers, brokerMessage(b, reach))
		}
	}
	if request.GetAllTopics() {
		for _, topic := range topicsByName(view) {
			response.Topics = append(response.Topics, topicMessage(topic))
		}
		return response, nil
	}
	var err error
	response.Topics, err = askedTopics(view, request, refused)
	return response, err
}

// autoCreate creates the missing topics if the request asks for that, and returns why any could not be.
func (s *logService) autoCreate(ctx context.Context, request *sluicev1.MetadataRequest) map[string]error {
	if !request.GetAutoCreate() {
		return nil
	}
	refused := make(map[string]error)
	for _, name := range request.GetTopics() {
		if _, err := findTopic(viewOf(ctx, s.broker), auth.Describe, name); errors.Is(err, errcode.UnknownTopicOrPartition) {
			_, refused[name] = s.broker.AutoCreate(ctx, name)
		}
	}
	return refused
}

// viewAfter returns the first image that is newer than seen, or the present one when the wait is over.
func (s *logService) viewAfter(ctx context.Context, seen id.ImageVersion, wait time.Duration) broker.View {
	if wait <= 0 {
		return viewOf(ctx, s.broker)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		changed := s.broker.ImageChanged()
		view := viewOf(ctx, s.broker)
		if view.Version() > seen || ctx.Err() != nil {
			return view
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-s.stopping.Done():
			cancel()
		}
	}
}

func askedTopics(view broker.View, request *sluicev1.MetadataRequest, refused map[string]error) ([]*sluicev1.Topic, error) {
	var topics []*sluicev1.Topic
	described := 0
	add := func(topic *metadata.Topic) {
		if described += len(topic.Partitions); described <= maxDescribed {
			topics = append(topics, topicMessage(topic))
		}
	}
	for _, name := range request.GetTopics() {
		if topic, err := view.TopicToRoute(name); err != nil {
			err = explainMissing(name, err)
			topics = append(topics, &sluicev1.Topic{Name: name, Error: wire.NewError(cmp.Or(refused[name], err))})
		} else {
			add(topic)
		}
	}
	for _, topicID := range request.GetTopicIds() {
		if topic, err := view.TopicByID(auth.Describe, id.FromBytes[id.Topic](topicID)); err != nil {
			topics = append(topics, &sluicev1.Topic{Id: topicID, Error: wire.NewError(err)})
		} else {
			add(topic)
		}
	}
	if described > maxDescribed {
		return nil, errcode.New(errcode.InvalidRequest,
			"the answer would describe %d partitions, and the limit is %d; name each topic once", described, maxDescribed)
	}
	return topics, nil
}

func topicsByName(view broker.View) []*metadata.Topic {
	return slices.SortedFunc(view.Topics(), func(a, b *metadata.Topic) int { return cmp.Compare(a.Name, b.Name) })
}

var brokerStates = map[metadata.BrokerState]sluicev1.BrokerState{
	metadata.Active:   sluicev1.BrokerState_BROKER_STATE_ACTIVE,
	metadata.Draining: sluicev1.BrokerState_BROKER_STATE_DRAINING,
	metadata.Fenced:   sluicev1.BrokerState_BROKER_STATE_FENCED,
}

func brokerMessage(b *metadata.Broker, reach metadata.Reach) *sluicev1.Broker {
	return &sluicev1.Broker{
		Id:           int32(b.ID),
		Address:      reach.GRPCAddress(b),
		Rack:         b.Rack,
		State:        brokerStates[b.State],
		KafkaAddress: reach.KafkaAddress(b),
		HttpAddress:  b.HTTPAddress,
	}
}

func topicMessage(topic *metadata.Topic) *sluicev1.Topic {
	partitions := make([]*sluicev1.Partition, len(topic.Partitions))
	for i := range partitions {
		partitions[i] = partitionMessage(topic, id.Partition(i))
	}
	var lanes []*sluicev1.Lane
	for i, lane := range topic.Config.Lanes.Levels {
		lanes = append(lanes, &sluicev1.Lane{Name: lane.Name, Weight: int32(lane.Weight), IsDefault: i == topic.Config.Lanes.Default})
	}
	return &sluicev1.Topic{
		Lanes:           lanes,
		Name:            topic.Name,
		Id:              topic.ID.Bytes(),
		Partitions:      partitions,
		MaxMessageBytes: int32(topic.Config.MaxMessageBytes),
	}
}

func partitionMessage(topic *metadata.Topic, number id.Partition) *sluicev1.Partition {
	p := topic.Partitions[number]
	return &sluicev1.Partition{
		Partition:   int32(number),
		Leader:      int32(p.Leader),
		LeaderEpoch: int32(p.LeaderEpoch),
		Replicas:    convert[int32](p.Replicas),
		Isr:         convert[int32](p.ISR),
		Eligible:    convert[int32](p.Eligible),
		MinIsr:      int32(p.MinISR),
		Move:        moveMessage(topic.Name, number, p.Move),
	}
}
