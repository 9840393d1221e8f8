package grpcapi

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

const defaultTransactionTimeout = time.Minute

type transactionService struct {
	sluicev1.UnimplementedTransactionServiceServer
	broker *broker.Broker
}

func (s *transactionService) InitTransactions(
	ctx context.Context, request *sluicev1.InitTransactionsRequest,
) (*sluicev1.InitTransactionsResponse, error) {
	timeout := cmp.Or(time.Duration(request.GetTimeoutMs())*time.Millisecond, defaultTransactionTimeout)
	producer, err := s.broker.InitTransactions(ctx, txn.Init{ID: request.GetTransactionalId(), Timeout: timeout, Current: txn.NoProducer})
	if err != nil {
		return nil, err
	}
	return &sluicev1.InitTransactionsResponse{Producer: identityOf(producer)}, nil
}

func (s *transactionService) CommitTransactionOffsets(
	ctx context.Context, request *sluicev1.CommitTransactionOffsetsRequest,
) (*sluicev1.CommitTransactionOffsetsResponse, error) {
	producer, err := producerOf(request.GetProducer())
	if err != nil {
		return nil, err
	}
	c := request.GetCommit()
	commit, err := commitOf(c.GetGroup(), c.GetMemberId(), c.GetMemberEpoch(), c.GetOffsets())
	if err != nil {
		return nil, err
	}
	results, err := s.broker.CommitInTransaction(ctx, txn.Claim{ID: request.GetTransactionalId(), Producer: producer, Protocol: txn.Bumping}, commit)
	if err != nil {
		return nil, err
	}
	return &sluicev1.CommitTransactionOffsetsResponse{Results: offsetOutcomes(results)}, nil
}

func (s *transactionService) EndTransaction(ctx context.Context, request *sluicev1.EndTransactionRequest) (*sluicev1.EndTransactionResponse, error) {
	producer, err := producerOf(request.GetProducer())
	if err != nil {
		return nil, err
	}
	ended, err := s.broker.EndTransaction(ctx, txn.End{
		ID: request.GetTransactionalId(), Producer: producer, Protocol: txn.Bumping,
		Commit: request.GetCommit(), AwaitMarkers: request.GetAwaitMarkers(),
	})
	if err != nil {
		return nil, err
	}
	return &sluicev1.EndTransactionResponse{Next: identityOf(ended.Next), Complete: ended.Complete}, nil
}

func (s *transactionService) ListTransactions(
	ctx context.Context, request *sluicev1.ListTransactionsRequest,
) (*sluicev1.ListTransactionsResponse, error) {
	list, err := s.broker.ListTransactions(ctx)
	if err != nil {
		return nil, err
	}
	view := viewOf(ctx, s.broker)
	response := &sluicev1.ListTransactionsResponse{Partitions: convert[int32](list.Covered), PartitionCount: int32(list.Total)}
	for _, d := range list.Transactions {
		if d.State.Unfinished() || !request.GetUnfinishedOnly() {
			response.Transactions = append(response.Transactions, describeTransaction(view, d))
		}
	}
	return response, nil
}

func (s *transactionService) DescribeTransaction(
	ctx context.Context, request *sluicev1.DescribeTransactionRequest,
) (*sluicev1.DescribeTransactionResponse, error) {
	d, err := s.broker.DescribeTransaction(ctx, request.GetTransactionalId())
	if err != nil {
		return nil, err
	}
	return &sluicev1.DescribeTransactionResponse{Transaction: describeTransaction(viewOf(ctx, s.broker), d)}, nil
}

func (s *transactionService) AbortTransaction(
	ctx context.Context, request *sluicev1.AbortTransactionRequest,
) (*sluicev1.AbortTransactionResponse, error) {
	ended, err := s.broker.AbortTransaction(ctx, request.GetTransactionalId())
	if err != nil {
		return nil, err
	}
	return &sluicev1.AbortTransactionResponse{Complete: ended.Complete}, nil
}

func (s *transactionService) ListHolds(ctx context.Context, _ *sluicev1.ListHoldsRequest) (*sluicev1.ListHoldsResponse, error) {
	response := new(sluicev1.ListHoldsResponse)
	for _, h := range s.broker.Holds(ctx) {
		response.Holds = append(response.Holds, &sluicev1.Hold{
			Topic: h.Topic, TopicId: h.Partition.Topic.Bytes(), Partition: int32(h.Partition.Partition), Producer: identityOf(h.Producer),
			FirstOffset: int64(h.First), EndOffset: int64(h.End), LastWriteMs: int64(h.LastWrite),
		})
	}
	return response, nil
}

func (s *transactionService) AbortHold(ctx context.Context, request *sluicev1.AbortHoldRequest) (*sluicev1.AbortHoldResponse, error) {
	tp := partitionOf(request.GetTopicId(), request.GetPartition())
	if err := s.broker.AbortHold(ctx, tp, record.ProducerID(request.GetProducerId()), record.Offset(request.GetFirstOffset())); err != nil {
		return nil, err
	}
	return new(sluicev1.AbortHoldResponse), nil
}

func describeTransaction(view broker.View, d txn.Description) *sluicev1.Transaction {
	t := &sluicev1.Transaction{
		TransactionalId: d.ID, State: d.State.String(), Producer: identityOf(d.Producer),
		TimeoutMs: int32(d.Timeout.Milliseconds()), StartedMs: int64(d.StartedAt()),
	}
	for topic, partitions := range view.TopicsIn(d) {
		t.Partitions = append(t.Partitions,
			&sluicev1.TopicPartitions{Topic: topic.Name, TopicId: topic.ID.Bytes(), Partitions: convert[int32](partitions)})
	}
	return t
}

func identityOf(p txn.Producer) *sluicev1.ProducerIdentity {
	return &sluicev1.ProducerIdentity{Id: int64(p.ID), Epoch: int32(p.Epoch)}
}

func producerOf(p *sluicev1.ProducerIdentity) (txn.Producer, error) {
	if p == nil || p.GetId() < 0 || p.GetEpoch() < 0 || p.GetEpoch() > math.MaxInt16 {
		return txn.NoProducer, errcode.New(errcode.InvalidRequest, "the request needs a producer, as InitTransactions or EndTransaction gave it")
	}
	return txn.Producer{ID: record.ProducerID(p.GetId()), Epoch: record.ProducerEpoch(p.GetEpoch())}, nil
}

func isolationOf(level sluicev1.Isolation) (broker.Isolation, error) {
	switch level {
	case sluicev1.Isolation_ISOLATION_READ_UNCOMMITTED:
		return broker.ReadUncommitted, nil
	case sluicev1.Isolation_ISOLATION_READ_COMMITTED:
		return broker.ReadCommitted, nil
	default:
		return 0, errcode.New(errcode.InvalidRequest, "the isolation is %d; use ISOLATION_READ_UNCOMMITTED or ISOLATION_READ_COMMITTED", level)
	}
}
