package integration

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// These are entries of kafkaChecks. Each has a transactional id of its own.

func (p kafkaTopic) openTransaction(t *testing.T, addVersion int16) *kafkaTxn {
	x := newKafkaTxn(t, sharedCluster(t), topicName(t))
	kafkaEqual(t, "add", x.add(addVersion, p.name, 0), []errcode.Code{errcode.None})
	return x
}

func (x *kafkaTxn) describe(version int16) kmsg.DescribeTransactionsResponseTransactionState {
	req := &kmsg.DescribeTransactionsRequest{Version: version, TransactionalIDs: []string{x.name}}
	return kafkaCall[*kmsg.DescribeTransactionsResponse](x.kafkaConn, req).TransactionStates[0]
}

func (x *kafkaTxn) addOffsets(version int16) {
	kafkaWantCode(x.t, kafkaCall[*kmsg.AddOffsetsToTxnResponse](x.kafkaConn, &kmsg.AddOffsetsToTxnRequest{
		Version: version, TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: x.name,
	}).ErrorCode, errcode.None)
}

func checkAddPartitionsToTxn(t *testing.T, p kafkaTopic, v int16) {
	kafkaEqual(t, "topic", p.openTransaction(t, v).describe(0).Topics[0].Topic, p.name)
}

func checkAddOffsetsToTxn(t *testing.T, _ kafkaTopic, v int16) {
	x := newKafkaTxn(t, sharedCluster(t), topicName(t))
	x.addOffsets(v)
	kafkaEqual(t, "topic", x.describe(0).Topics[0].Topic, "__consumer_offsets")
}

func checkEndTxn(t *testing.T, p kafkaTopic, v int16) {
	x := p.openTransaction(t, 3)
	kafkaWantCode(t, x.end(v, true), errcode.None)
	kafkaEqual(t, "the epoch is bumped", x.describe(0).ProducerEpoch > x.epoch, v >= 5)
}

func checkTxnOffsetCommit(t *testing.T, p kafkaTopic, v int16) {
	c := sharedCluster(t)
	x := newKafkaTxn(t, c, topicName(t))
	k := kafkaDial(t, c, c.grpcCoordinator(sluicev1.CoordinatorKind_COORDINATOR_KIND_GROUP, x.name))
	expect := func(want errcode.Code) {
		eventually(t, func() error {
			got := kafkaCall[*kmsg.TxnOffsetCommitResponse](k, &kmsg.TxnOffsetCommitRequest{
				Version: v, TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: x.name, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 3}}}},
			}).Topics[0].Partitions[0].ErrorCode
			if errcode.Code(got) != want {
				return errcode.Code(got)
			}
			return nil
		})
	}
	if v < 5 {
		expect(errcode.InvalidTxnState)
		x.addOffsets(3)
	}
	expect(errcode.None)
}

func checkDescribeTransactions(t *testing.T, p kafkaTopic, v int16) {
	kafkaEqual(t, "state", p.openTransaction(t, 3).describe(v).State, "Ongoing")
}

func checkListTransactions(t *testing.T, p kafkaTopic, v int16) {
	x := p.openTransaction(t, 3)
	req := &kmsg.ListTransactionsRequest{Version: v, ProducerIDFilters: []int64{x.producer}, DurationFilterMillis: -1}
	kafkaEqual(t, "listed", kafkaCall[*kmsg.ListTransactionsResponse](x.kafkaConn, req).TransactionStates,
		[]kmsg.ListTransactionsResponseTransactionState{{TransactionalID: x.name, ProducerID: x.producer, TransactionState: "Ongoing"}})
}
