package kafkaapi

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/record"
)

// producerIDWait is how long a request waits for the broker to get more producer ids from the controller.
const producerIDWait = 5 * time.Second

// initProducerID gives a producer that is not transactional a new id at epoch 0, even if it names its old one, as
// Kafka does.
func (c *conn) initProducerID(req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	refuse := func(code errcode.Code) *kmsg.InitProducerIDResponse {
		return &kmsg.InitProducerIDResponse{
			ErrorCode: int16(code), ProducerID: int64(record.NoProducerID), ProducerEpoch: int16(record.NoProducerEpoch),
		}
	}
	halfNamed := (req.ProducerID == int64(record.NoProducerID)) != (req.ProducerEpoch == int16(record.NoProducerEpoch))
	switch {
	case halfNamed, req.TransactionalID != nil && *req.TransactionalID == "":
		return refuse(errcode.InvalidRequest)
	case req.TransactionalID != nil:
		return c.initTransactions(req)
	}
	ctx, cancel := context.WithTimeout(c.ctx, producerIDWait)
	defer cancel()
	producer, err := c.broker.NewProducerID(ctx)
	if errors.Is(err, errcode.ClusterAuthorizationFailed) {
		return refuse(errcode.ClusterAuthorizationFailed)
	} else if err != nil {
		return refuse(errcode.CoordinatorLoadInProgress) // the one code here on which every client tries again
	}
	return &kmsg.InitProducerIDResponse{ProducerID: int64(producer)}
}

func (c *conn) describeProducers(req *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	view, resp := c.view(), kmsg.NewPtrDescribeProducersResponse()
	answered := make(map[namedPartition]bool)
	for _, t := range req.Topics {
		topic := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			if key := (namedPartition{t.Topic, p}); !answered[key] {
				answered[key] = true
				producers, err := c.producersOf(view, key)
				topic.Partitions = append(topic.Partitions,
					kmsg.DescribeProducersResponseTopicPartition{Partition: p, ErrorCode: codeOf(byName(err)), ActiveProducers: producers})
			}
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *conn) producersOf(view broker.View, p namedPartition) ([]kmsg.DescribeProducersResponseTopicPartitionActiveProducer, error) {
	tp, err := partitionNamed(view, auth.Read, p.topic, p.partition)
	if err != nil {
		return nil, err
	}
	states, err := c.broker.Producers(c.caller, tp)
	var producers []kmsg.DescribeProducersResponseTopicPartitionActiveProducer
	for _, s := range states {
		producers = append(producers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: int64(s.ID), ProducerEpoch: int32(s.Epoch),
			LastSequence: int32(s.LastSequence), LastTimestamp: int64(s.LastTimestamp),
			CoordinatorEpoch: int32(s.CoordinatorEpoch), CurrentTxnStartOffset: int64(s.TxnFirst),
		})
	}
	return producers, err
}
