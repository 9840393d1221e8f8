package grpcapi

import (
	"cmp"
	"context"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

type adminService struct {
	sluicev1.UnimplementedAdminServiceServer
	broker *broker.Broker
}

// version is that of an image which has every change that the broker has confirmed.
func (s *adminService) version() uint64 { return uint64(s.broker.Version()) }

func (s *adminService) CreateTopic(ctx context.Context, request *sluicev1.CreateTopicRequest) (*sluicev1.CreateTopicResponse, error) {
	topic, err := s.broker.CreateTopic(ctx, broker.NewTopic{
		Name:         request.GetTopic(),
		Partitions:   cmp.Or(request.GetPartitions(), broker.UseDefault),
		InSlots:      true,
		Replicas:     cmp.Or(request.GetReplicas(), broker.UseDefault),
		Placement:    placementOf(request.GetPlacement()),
		Settings:     request.GetSettings(),
		ValidateOnly: request.GetDryRun(),
	})
	if err != nil {
		return nil, err
	}
	return &sluicev1.CreateTopicResponse{Topic: topicMessage(topic), Version: s.version()}, nil
}

func placementOf(placement []*sluicev1.Placement) [][]id.Node {
	var nodes [][]id.Node
	for _, p := range placement {
		nodes = append(nodes, convert[id.Node](p.GetReplicas()))
	}
	return nodes
}

func (s *adminService) ListTopics(ctx context.Context, _ *sluicev1.ListTopicsRequest) (*sluicev1.ListTopicsResponse, error) {
	response := new(sluicev1.ListTopicsResponse)
	for _, topic := range topicsByName(viewOf(ctx, s.broker)) {
		counts := new(sluicev1.PartitionCounts)
		for _, p := range topic.Partitions {
			count(counts, p)
		}
		response.Topics = append(response.Topics, &sluicev1.TopicSummary{
			Name: topic.Name, Id: topic.ID.Bytes(), Replicas: int32(len(topic.Partitions[0].Origin())), Partitions: counts,
		})
	}
	return response, nil
}

var settingSources = map[metadata.Source]sluicev1.SettingSource{
	metadata.SourceDefault: sluicev1.SettingSource_SETTING_SOURCE_DEFAULT,
	metadata.SourceBroker:  sluicev1.SettingSource_SETTING_SOURCE_BROKER,
	metadata.SourceCluster: sluicev1.SettingSource_SETTING_SOURCE_CLUSTER,
	metadata.SourceTopic:   sluicev1.SettingSource_SETTING_SOURCE_TOPIC,
}

func (s *adminService) DescribeTopic(ctx context.Context, request *sluicev1.DescribeTopicRequest) (*sluicev1.DescribeTopicResponse, error) {
	view := viewOf(ctx, s.broker)
	topic, err := findTopic(view, auth.Describe, request.GetTopic())
	if err != nil {
		return nil, err
	}
	response := &sluicev1.DescribeTopicResponse{Topic: topicMessage(topic)}
	settings, _ := view.Settings(topic)
	for _, setting := range settings {
		response.Settings = append(response.Settings, settingMessage(setting))
	}
	return response, nil
}

func settingMessage[C metadata.Config](s metadata.Value[C]) *sluicev1.Setting {
	return &sluicev1.Setting{Name: s.Name, Value: s.Value, Source: settingSources[s.Source], Doc: s.Doc}
}

var settingOps = map[sluicev1.SettingOp]broker.SettingOp{
	sluicev1.SettingOp_SETTING_OP_SET:      broker.Set,
	sluicev1.SettingOp_SETTING_OP_RESET:    broker.Reset,
	sluicev1.SettingOp_SETTING_OP_APPEND:   broker.Append,
	sluicev1.SettingOp_SETTING_OP_SUBTRACT: broker.Subtract,
}

func editsOf(messages []*sluicev1.SettingEdit) ([]broker.SettingEdit, error) {
	var edits []broker.SettingEdit
	for _, edit := range messages {
		op, ok := settingOps[edit.GetOp()]
		if !ok {
			return nil, errcode.New(errcode.InvalidRequest, "the edit of %.80q has op %d, which this broker does not know", edit.GetName(), edit.GetOp())
		}
		edits = append(edits, broker.SettingEdit{Op: op, Key: edit.GetName(), Value: edit.GetValue()})
	}
	return edits, nil
}

func (s *adminService) AlterTopic(ctx context.Context, request *sluicev1.AlterTopicRequest) (*sluicev1.AlterTopicResponse, error) {
	topic, err := findTopic(viewOf(ctx, s.broker), auth.AlterConfigs, request.GetTopic())
	if err != nil {
		return nil, err
	}
	edits, err := editsOf(request.GetEdits())
	if err != nil {
		return nil, err
	}
	change := broker.SettingsChange{Replace: request.GetReplace(), ValidateOnly: request.GetDryRun(), Edits: edits}
	effects, err := s.broker.ConfigureTopic(ctx, topic.ID, change)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.AlterTopicResponse{Version: s.version(), KeepsLess: effects.KeepsLess, UnderMinIsr: effects.UnderMinISR}
	for _, c := range effects.Changes {
		response.Changes = append(response.Changes, &sluicev1.ChangedTopicSetting{Setting: settingMessage(c.Is), PreviousValue: c.Was.Value})
	}
	return response, nil
}

func (s *adminService) AddPartitions(ctx context.Context, request *sluicev1.AddPartitionsRequest) (*sluicev1.AddPartitionsResponse, error) {
	topic, err := findTopic(viewOf(ctx, s.broker), auth.Alter, request.GetTopic())
	if err != nil {
		return nil, err
	}
	total := metadata.PartitionsIn(request.GetTotal(), topic.Config.Lanes)
	if err := s.broker.GrowTopic(ctx, topic.ID, total, placementOf(request.GetPlacement()), request.GetDryRun()); err != nil {
		return nil, err
	}
	return &sluicev1.AddPartitionsResponse{Version: s.version()}, nil
}

func (s *adminService) DeleteTopic(ctx context.Context, request *sluicev1.DeleteTopicRequest) (*sluicev1.DeleteTopicResponse, error) {
	topic, err := findTopic(viewOf(ctx, s.broker), auth.Delete, request.GetTopic())
	if err != nil {
		return nil, err
	}
	if want := request.GetTopicId(); len(want) > 0 && id.FromBytes[id.Topic](want) != topic.ID {
		return nil, errcode.New(errcode.UnknownTopicID, "topic %q has id %s, not the one given, and was not deleted", topic.Name, topic.ID)
	}
	if err := s.broker.DeleteTopic(ctx, topic.ID); err != nil {
		return nil, err
	}
	return &sluicev1.DeleteTopicResponse{Version: s.version()}, nil
}

func (s *adminService) DeleteRecords(ctx context.Context, request *sluicev1.DeleteRecordsRequest) (*sluicev1.DeleteRecordsResponse, error) {
	topic, err := findTopic(viewOf(ctx, s.broker), auth.Delete, request.GetTopic())
	if err != nil {
		return nil, err
	}
	tp, err := partitionIn(topic, request.GetPartition())
	if err != nil {
		return nil, err
	}
	start, err := s.broker.DeleteRecords(ctx, tp, record.Offset(request.GetBeforeOffset()))
	if err != nil {
		return nil, wire.Status(partitionError(viewOf(ctx, s.broker), reachOf(ctx, s.broker), tp, err))
	}
	return &sluicev1.DeleteRecordsResponse{StartOffset: int64(start)}, nil
}

func partitionIn(topic *metadata.Topic, number int32) (id.TopicPartition, error) {
	tp := id.TopicPartition{Topic: topic.ID, Partition: id.Partition(number)}
	_, err := findPartition(topic, tp.Partition)
	return tp, err
}
