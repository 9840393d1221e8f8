package kafkaapi

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// The first version of Metadata that has each feature.
const (
	metadataNullForAll = 1 // before it, an empty list asks for every topic
	metadataCreateFlag = 4 // before it, every request allows topics to be created
)

// One request creates at most maxAutoCreates topics, and holds its answer back for at most autoCreateWait. The
// client asks again for the rest.
const (
	maxAutoCreates = 100
	autoCreateWait = 2 * time.Second
)

// topicRef names a topic by its id or, if that is zero, by its name.
type topicRef struct {
	name string
	id   id.Topic
}

func refTo(name *string, topic id.Topic) topicRef {
	if name == nil || !topic.IsZero() {
		return topicRef{id: topic}
	}
	return topicRef{name: *name}
}

func (r topicRef) find(view broker.View, op auth.Operation) (*metadata.Topic, error) {
	if r.id.IsZero() {
		return view.Topic(op, r.name)
	}
	return view.TopicByID(op, r.id)
}

func (c *conn) metadata(req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	var asked []topicRef
	ref := func(t kmsg.MetadataRequestTopic) topicRef { return refTo(t.Topic, t.TopicID) }
	for t := range distinct(req.Topics, ref) {
		asked = append(asked, ref(t))
	}
	var failures map[topicRef]error
	if req.AllowAutoTopicCreation || req.Version < metadataCreateFlag {
		failures = c.autoCreate(asked)
	}

	view := c.view()
	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID, resp.ControllerID = new(view.Cluster().String()), int32(c.controller(view))
	for _, b := range view.Brokers() {
		if e, ok := endpointOf(b, c.reach); ok && b.State != metadata.Fenced {
			resp.Brokers = append(resp.Brokers,
				kmsg.MetadataResponseBroker{NodeID: int32(e.node), Host: e.host, Port: e.port, Rack: e.nullableRack()})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = int32(view.Operations(auth.Cluster()))
	}
	if req.Topics == nil || len(req.Topics) == 0 && req.Version < metadataNullForAll {
		for t := range view.Topics() {
			asked = append(asked, topicRef{id: t.ID})
		}
	}
	for _, ref := range asked {
		if t, err := ref.find(view, auth.Describe); err != nil {
			resp.Topics = append(resp.Topics, missingTopic(ref, err, failures[ref]))
		} else {
			resp.Topics = append(resp.Topics, describeTopic(view, c.reach, t, req.IncludeTopicAuthorizedOperations))
		}
	}
	return resp
}

// controller returns the broker to which clients should send changes. Any will forward them; naming this one lets
// a client see its change in the next answer from here.
func (c *conn) controller(view broker.View) id.Node {
	candidates := append([]*metadata.Broker{view.Broker(c.broker.ID())}, view.Brokers()...)
	for _, state := range []metadata.BrokerState{metadata.Active, metadata.Draining} {
		for _, b := range candidates {
			if _, ok := endpointOf(b, c.reach); ok && b.State == state && b.Standing != metadata.Removed {
				return b.ID
			}
		}
	}
	return id.NoNode
}

// autoCreate offers the broker the topics that do not exist, and returns what it said of each.
func (c *conn) autoCreate(asked []topicRef) map[topicRef]error {
	var missing []topicRef
	view := c.view()
	for _, ref := range asked {
		if len(missing) == maxAutoCreates || metadata.CheckTopicName(ref.name) != nil {
			continue
		}
		if _, err := view.Topic(auth.Describe, ref.name); errors.Is(err, errcode.UnknownTopicOrPartition) {
			missing = append(missing, ref)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	failures := make(map[topicRef]error)
	create := func(ctx context.Context, ref topicRef) (*metadata.Topic, error) {
		return c.broker.AutoCreate(ctx, ref.name)
	}
	for _, result := range applyEach(c.ctx, autoCreateWait, missing, itself, create) {
		failures[result.item] = result.err
	}
	return failures
}

func missingTopic(ref topicRef, lookup, creation error) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	if !ref.id.IsZero() {
		topic.TopicID, topic.ErrorCode = ref.id, codeOf(lookup)
		return topic
	}
	code := kafkaCode(creation)
	switch {
	case !errors.Is(lookup, errcode.UnknownTopicOrPartition):
		code = kafkaCode(lookup)
	case metadata.CheckTopicName(ref.name) != nil:
		code = errcode.InvalidTopic
	case creation == nil:
		code = errcode.UnknownTopicOrPartition
	case code.Retriable() && code != errcode.UnknownTopicOrPartition:
		code = errcode.LeaderNotAvailable // what clients know as "being created"
	}
	topic.Topic, topic.ErrorCode = &ref.name, int16(code)
	return topic
}

func describeTopic(view broker.View, reach metadata.Reach, t *metadata.Topic, withOperations bool) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.TopicID, topic.IsInternal = &t.Name, t.ID, t.Internal()
	if withOperations {
		topic.AuthorizedOperations = int32(view.Operations(auth.Topic(t.Name)))
	}
	topic.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, p := range t.Partitions {
		out := &topic.Partitions[i]
		out.Partition, out.Leader, out.LeaderEpoch = int32(i), int32(p.Leader), int32(p.LeaderEpoch)
		out.Replicas, out.ISR = convert[int32](p.Replicas), convert[int32](p.ISR)
		for _, node := range p.Replicas {
			if b := view.Broker(node); b == nil || b.State == metadata.Fenced {
				out.OfflineReplicas = append(out.OfflineReplicas, int32(node))
			}
		}
		if b := view.Broker(p.Leader); b == nil {
			out.ErrorCode = int16(errcode.LeaderNotAvailable)
		} else if reach.KafkaAddress(b) == "" {
			out.Leader, out.ErrorCode = int32(id.NoNode), int16(errcode.ListenerNotFound)
		}
	}
	return topic
}

// convert turns node ids into the protocol's numbers, or back.
func convert[To, From ~int32](from []From) []To {
	to := make([]To, len(from))
	for i, n := range from {
		to[i] = To(n)
	}
	return to
}
