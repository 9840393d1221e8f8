package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

func (c *conn) createTopics(req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	name := func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }
	create := func(ctx context.Context, t kmsg.CreateTopicsRequestTopic) (*metadata.Topic, error) {
		topic, err := newTopic(t)
		if err != nil {
			return nil, err
		}
		topic.ValidateOnly = req.ValidateOnly
		return c.broker.CreateTopic(ctx, topic)
	}
	resp := kmsg.NewPtrCreateTopicsResponse()
	for _, result := range applyEach(c.ctx, timeoutOf(req.TimeoutMillis), req.Topics, name, create) {
		out := kmsg.NewCreateTopicsResponseTopic()
		out.Topic = result.item.Topic
		out.ErrorCode, out.ErrorMessage = outcome(result.err)
		if t := result.topic; result.err == nil {
			out.TopicID, out.NumPartitions = t.ID, int32(len(t.Partitions))
			out.ReplicationFactor = int16(len(t.Partitions[0].Replicas))
			settings, allowed := c.view().Settings(t)
			if !allowed {
				out.ConfigErrorCode = int16(errcode.TopicAuthorizationFailed)
			}
			for _, s := range settings {
				out.Configs = append(out.Configs,
					kmsg.CreateTopicsResponseTopicConfig{Name: s.Name, Value: new(s.Value), Source: int8(configSources[s.Source])})
			}
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func newTopic(t kmsg.CreateTopicsRequestTopic) (broker.NewTopic, error) {
	topic := broker.NewTopic{
		Name: t.Topic, Partitions: t.NumPartitions, Replicas: int32(t.ReplicationFactor),
		Placement: make([][]id.Node, len(t.ReplicaAssignment)), Settings: make(map[string]string),
	}
	for _, a := range t.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(topic.Placement) || topic.Placement[a.Partition] != nil {
			return topic, errcode.New(errcode.InvalidReplicaAssignment,
				"the assignment must name each of partitions 0 to %d once, and it names %d", len(topic.Placement)-1, a.Partition)
		}
		topic.Placement[a.Partition] = convert[id.Node](a.Replicas)
	}
	for _, setting := range t.Configs {
		if setting.Value == nil {
			return topic, errcode.New(errcode.InvalidConfig, "the setting %.80q has a null value", setting.Name)
		}
		topic.Settings[setting.Name] = *setting.Value
	}
	return topic, nil
}

func (c *conn) deleteTopics(req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	ref := func(t kmsg.DeleteTopicsRequestTopic) topicRef { return refTo(t.Topic, t.TopicID) }
	view := c.view()
	remove := func(ctx context.Context, t kmsg.DeleteTopicsRequestTopic) (*metadata.Topic, error) {
		if (t.Topic == nil) == id.Topic(t.TopicID).IsZero() {
			return nil, errcode.New(errcode.InvalidRequest, "give either the topic's name or its id")
		}
		topic, err := ref(t).find(view, auth.Delete)
		if err != nil {
			return nil, err
		}
		if err = c.broker.DeleteTopic(ctx, topic.ID); t.Topic != nil {
			err = byName(err)
		}
		return topic, err
	}
	resp := kmsg.NewPtrDeleteTopicsResponse()
	for _, result := range applyEach(c.ctx, timeoutOf(req.TimeoutMillis), req.Topics, ref, remove) {
		out := kmsg.DeleteTopicsResponseTopic{Topic: result.item.Topic, TopicID: result.item.TopicID}
		if t := result.topic; t != nil {
			out.Topic, out.TopicID = &t.Name, t.ID
		}
		out.ErrorCode, out.ErrorMessage = outcome(result.err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (c *conn) createPartitions(req *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	name := func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }
	grow := func(ctx context.Context, t kmsg.CreatePartitionsRequestTopic) (*metadata.Topic, error) {
		topic, err := c.view().Topic(auth.Alter, t.Topic)
		if err != nil {
			return nil, err
		}
		var placement [][]id.Node
		for _, a := range t.Assignment {
			placement = append(placement, convert[id.Node](a.Replicas))
		}
		return topic, byName(c.broker.GrowTopic(ctx, topic.ID, t.Count, placement, req.ValidateOnly))
	}
	resp := kmsg.NewPtrCreatePartitionsResponse()
	for _, result := range applyEach(c.ctx, timeoutOf(req.TimeoutMillis), req.Topics, name, grow) {
		out := kmsg.CreatePartitionsResponseTopic{Topic: result.item.Topic}
		out.ErrorCode, out.ErrorMessage = outcome(result.err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}
