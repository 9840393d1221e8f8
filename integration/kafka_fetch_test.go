package integration

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
)

func TestKafkaFetchWaitsForMinBytes(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	p := newKafkaTopic(t, c)
	p.write("a")
	req := p.fetchRequest(17, 0)
	req.MinBytes, req.MaxWaitMillis = int32(3*len(kafkaBatch("a"))), 100_000
	waiting := kafkaDial(t, c, p.leader)
	waiting.send(req)
	p.write("b")
	p.write("c")
	got := kafkaReceive[*kmsg.FetchResponse](waiting, req).Topics[0].Partitions[0]
	kafkaEqual(t, "values", kafkaValues(t, got.RecordBatches), []string{"a", "b", "c"})

	req.Topics[0].Partitions[0].PartitionMaxBytes = req.MinBytes - 1
	kafkaEqual(t, "all that fits, at once", kafkaValues(t, p.fetch(req).RecordBatches), []string{"a", "b"})
}

func TestKafkaFetchPassesItsLimitOnlyForTheFirstBatch(t *testing.T) {
	t.Parallel()
	p := newKafkaTopic(t, sharedCluster(t))
	large := strings.Repeat("x", 900_000)
	p.write(large)
	req := p.fetchRequest(12, 0)
	req.MaxBytes, req.Topics = 1000, append(req.Topics, req.Topics[0])
	got := kafkaCall[*kmsg.FetchResponse](p.kafkaConn, req).Topics
	kafkaEqual(t, "the first is whole", kafkaValues(t, got[0].Partitions[0].RecordBatches)[0] == large, true)
	kafkaEqual(t, "bytes of the second", len(got[1].Partitions[0].RecordBatches), 0)
}

func TestKafkaFetchEndsWhenItsTopicIsDeleted(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	p := newKafkaTopic(t, c)
	req := p.fetchRequest(17, 0)
	req.MinBytes, req.MaxWaitMillis = 1, 100_000
	p.send(req)
	kafkaCall[*kmsg.DeleteTopicsResponse](kafkaDial(t, c, p.leader), &kmsg.DeleteTopicsRequest{TopicNames: []string{p.name}})
	got := kafkaReceive[*kmsg.FetchResponse](p.kafkaConn, req).Topics[0].Partitions[0]
	kafkaEqual(t, "told to look again", errcode.Code(got.ErrorCode).Retriable(), true)
	kafkaWantCode(t, p.fetch(req).ErrorCode, errcode.UnknownTopicID)
	kafkaWantCode(t, p.fetch(p.fetchRequest(12, 0)).ErrorCode, errcode.UnknownTopicOrPartition)
}

func TestKafkaFetchSessionsAreDeclined(t *testing.T) {
	t.Parallel()
	p := newKafkaTopic(t, sharedCluster(t))
	req := p.fetchRequest(12, 0)
	req.SessionEpoch = 0
	got := kafkaCall[*kmsg.FetchResponse](p.kafkaConn, req)
	kafkaEqual(t, "code, session and topics", []int{int(got.ErrorCode), int(got.SessionID), len(got.Topics)}, []int{0, 0, 1})
	req.SessionID, req.SessionEpoch = 5, 1
	kafkaWantCode(t, kafkaCall[*kmsg.FetchResponse](p.kafkaConn, req).ErrorCode, errcode.FetchSessionIDNotFound)
}

func TestKafkaFetchTellsWhereAHistoryDiverges(t *testing.T) {
	t.Parallel()
	p := newKafkaTopic(t, sharedCluster(t))
	p.write("a", "b")
	req := p.fetchRequest(12, 5)
	req.Topics[0].Partitions[0].LastFetchedEpoch = p.epoch
	got := p.fetch(req)
	kafkaWantCode(t, got.ErrorCode, errcode.None)
	kafkaEqual(t, "divergence", got.DivergingEpoch, kmsg.FetchResponseTopicPartitionDivergingEpoch{Epoch: p.epoch, EndOffset: 2})
	req.Topics[0].Partitions[0].FetchOffset = 1
	kafkaEqual(t, "values", kafkaValues(t, p.fetch(req).RecordBatches), []string{"a", "b"})
}
