package kafkaapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// The first version of each request that knows PRODUCER_FENCED (KIP-588), and that belongs to
// the protocol in which each end bumps the epoch (KIP-890).
const (
	initFenced, addFenced, endFenced = 4, 2, 2

	produceBumping, endBumping, txnOffsetsBumping = 12, 5, 5
)

func producerOf(producer int64, epoch int16) txn.Producer {
	return txn.Producer{ID: record.ProducerID(producer), Epoch: record.ProducerEpoch(epoch)}
}

func protocolOf(version, bumpingFrom int16) txn.Protocol {
	if version >= bumpingFrom {
		return txn.Bumping
	}
	return txn.Classic
}

// txnCode is codeOf for a client that may not know PRODUCER_FENCED.
func txnCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errcode.Of(err) == errcode.ProducerFenced {
		return int16(errcode.InvalidProducerEpoch)
	}
	return codeOf(err)
}

// txnWriteCode rewords a coordinator's refusal of a write. In an answer to Produce, clients expect none of a
// coordinator's codes, and Kafka uses NOT_ENOUGH_REPLICAS to have them try again.
func txnWriteCode(code errcode.Code) errcode.Code {
	switch code {
	case errcode.CoordinatorNotAvailable, errcode.ConcurrentTransactions:
		return errcode.NotEnoughReplicas
	case errcode.ProducerFenced:
		return errcode.InvalidProducerEpoch
	default:
		return code
	}
}

func (c *conn) initTransactions(req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	producer, err := c.broker.InitTransactions(c.ctx, txn.Init{
		ID: *req.TransactionalID, Timeout: millis(req.TransactionTimeoutMillis), Current: producerOf(req.ProducerID, req.ProducerEpoch),
	})
	if err != nil {
		producer = txn.NoProducer
	}
	return &kmsg.InitProducerIDResponse{
		ErrorCode: txnCode(err, req.Version >= initFenced), ProducerID: int64(producer.ID), ProducerEpoch: int16(producer.Epoch),
	}
}

// addPartitionsToTxn adds all partitions or none.
func (c *conn) addPartitionsToTxn(req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	view := c.view()
	var partitions []id.TopicPartition
	var refusals []error
	denied := c.broker.CheckTransactionalID(c.ctx, req.TransactionalID)
	var overall error
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			tp, err := partitionNamed(view, auth.Write, t.Topic, p)
			if err == nil {
				err = byName(c.broker.CheckTransactionPartition(c.ctx, tp))
			}
			if partitions, refusals = append(partitions, tp), append(refusals, err); err != nil {
				overall = errcode.OperationNotAttempted
			}
		}
	}
	if denied == nil && overall == nil {
		overall = c.broker.AddPartitions(c.ctx, req.TransactionalID, producerOf(req.ProducerID, req.ProducerEpoch), partitions)
	}
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	for _, t := range req.Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{
				Partition: p, ErrorCode: txnCode(cmp.Or(denied, refusals[i], overall), req.Version >= addFenced),
			})
		}
		resp.Topics, refusals = append(resp.Topics, topic), refusals[len(t.Partitions):]
	}
	return resp
}

func (c *conn) addOffsetsToTxn(req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	err := c.broker.AddGroup(c.ctx, req.TransactionalID, producerOf(req.ProducerID, req.ProducerEpoch), req.Group)
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: txnCode(err, req.Version >= addFenced)}
}

func (c *conn) endTxn(req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	ended, err := c.broker.EndTransaction(c.ctx, txn.End{
		ID: req.TransactionalID, Producer: producerOf(req.ProducerID, req.ProducerEpoch),
		Protocol: protocolOf(req.Version, endBumping), Commit: req.Commit,
	})
	if err != nil {
		ended.Next = txn.NoProducer
	}
	return &kmsg.EndTxnResponse{
		ErrorCode: txnCode(err, req.Version >= endFenced), ProducerID: int64(ended.Next.ID), ProducerEpoch: int16(ended.Next.Epoch),
	}
}

func (c *conn) txnOffsetCommit(req *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	commit := group.Commit{Identity: identity(req.Group, req.MemberID, req.InstanceID), Epoch: group.Epoch(req.Generation)}
	topics := offsetTopics{view: c.view(), op: auth.Read}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			commit.Offsets = append(commit.Offsets, group.Offset{
				Partition: topics.partition(t.Topic, p.Partition), Next: record.Offset(p.Offset),
				LeaderEpoch: record.LeaderEpoch(p.LeaderEpoch), Metadata: orEmpty(p.Metadata),
			})
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, defaultTimeout)
	defer cancel()
	claim := txn.Claim{ID: req.TransactionalID, Producer: producerOf(req.ProducerID, req.ProducerEpoch), Protocol: protocolOf(req.Version, txnOffsetsBumping)}
	results, err := c.broker.CommitInTransaction(ctx, claim, commit)

	if err != nil {
		err = txnOffsetsCode(err)
	}
	resp, code := kmsg.NewPtrTxnOffsetCommitResponse(), topics.codes(results, err)
	for _, t := range req.Topics {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code()})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// txnOffsetsCode gives the codes that clients expect of TxnOffsetCommit, whichever kind of group it is for.
func txnOffsetsCode(err error) errcode.Code {
	switch code := kafkaCode(err); code {
	case errcode.StaleMemberEpoch, errcode.FencedMemberEpoch:
		return errcode.IllegalGeneration
	case errcode.ProducerFenced:
		return errcode.InvalidProducerEpoch
	case errcode.ConcurrentTransactions:
		return errcode.CoordinatorLoadInProgress
	case errcode.NotLeaderOrFollower:
		return errcode.NotCoordinator
	default:
		return code
	}
}
