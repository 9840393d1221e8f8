package kafkaapi

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// view returns the metadata as the connection's caller may see it.
func (c *conn) view() broker.View { return c.broker.View(c.caller) }

// partitionNamed resolves the topic's name. Whether it has such a partition is for the broker to say.
func partitionNamed(view broker.View, op auth.Operation, topic string, partition int32) (id.TopicPartition, error) {
	t, err := view.Topic(op, topic)
	if err != nil {
		return id.TopicPartition{}, err
	}
	return id.TopicPartition{Topic: t.ID, Partition: id.Partition(partition)}, nil
}

// namedPartition is a partition as a request names it.
type namedPartition struct {
	topic     string
	partition int32
}

// topicSpan is a topic of a Produce or a Fetch, whose partitions lie in one list for the whole request.
type topicSpan struct {
	name       string
	id         id.Topic
	partitions int
}

// spanNamed keeps a name that points into a request: the image's copy if there is one, so that none is made.
func spanNamed(view broker.View, op auth.Operation, name string) (topicSpan, error) {
	t, err := view.Topic(op, name)
	if err != nil {
		return topicSpan{name: strings.Clone(name)}, err
	}
	return topicSpan{name: t.Name, id: t.ID}, nil
}

// endpoint is where Kafka clients reach a broker.
type endpoint struct {
	node id.Node
	host string
	port int32
	rack string
}

// endpointOf reports false for a broker that is unknown or has no Kafka listener for such a client.
func endpointOf(b *metadata.Broker, reach metadata.Reach) (endpoint, bool) {
	if b == nil {
		return endpoint{}, false
	}
	host, service, _ := net.SplitHostPort(reach.KafkaAddress(b))
	port, err := strconv.ParseUint(service, 10, 16)
	return endpoint{node: b.ID, host: host, port: int32(port), rack: b.Rack}, err == nil
}

func (e endpoint) nullableRack() *string { return nullable(e.rack) }

// leaderHints tells a client where partitions have moved, so that it need not ask for metadata first (KIP-951).
type leaderHints struct {
	wanted    bool // the reply's version has hints
	view      broker.View
	reach     metadata.Reach
	endpoints []endpoint
}

type leaderHint struct {
	node  id.Node
	epoch record.LeaderEpoch
}

// find returns the hint that goes with a partition's error, if there is one.
func (h *leaderHints) find(tp id.TopicPartition, code errcode.Code) (leaderHint, bool) {
	if !h.wanted || code != errcode.NotLeaderOrFollower && code != errcode.FencedLeaderEpoch {
		return leaderHint{}, false
	}
	node, epoch := h.view.Leader(tp)
	if node == nil {
		return leaderHint{}, false
	}
	leader, ok := endpointOf(node, h.reach)
	if ok && !slices.Contains(h.endpoints, leader) {
		h.endpoints = append(h.endpoints, leader)
	}
	return leaderHint{node.ID, epoch}, ok
}

func (h leaderHint) encode(e *encoder, tag uint32) {
	e.tag(tag, 4+4+1)
	e.int32(int32(h.node))
	e.int32(int32(h.epoch))
	e.tags(0)
}

// encodeEndpoints writes the tagged fields that end the reply: the address of each leader that a hint named.
func (h *leaderHints) encodeEndpoints(e *encoder) {
	if len(h.endpoints) == 0 {
		e.tags(0)
		return
	}
	field := encoder{flexible: true}
	field.length(len(h.endpoints))
	for _, leader := range h.endpoints {
		field.int32(int32(leader.node))
		field.string(leader.host)
		field.int32(leader.port)
		field.nullableString(leader.rack)
		field.tags(0)
	}
	e.tags(1)
	e.tag(0, len(field.data))
	e.data = append(e.data, field.data...)
}
