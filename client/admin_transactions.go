package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// TransactionInfo is a transactional id and its latest transaction, as its coordinator knows them.
type TransactionInfo struct {
	TransactionalID string
	// State is "Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit" or "CompleteAbort".
	State         string
	ProducerID    record.ProducerID
	ProducerEpoch record.ProducerEpoch
	Timeout       time.Duration
	// Started is zero unless the transaction is open or being completed. Partitions are then those of its partitions
	// that have no marker yet.
	Started    time.Time
	Partitions []TopicPartition
}

// OpenTransaction is a transaction as one partition knows it. [ReadCommitted] stops at a partition's earliest.
type OpenTransaction struct {
	TopicPartition
	TopicID TopicID
	// ProducerID matches that of a [TransactionInfo].
	ProducerID    record.ProducerID
	ProducerEpoch record.ProducerEpoch
	// FirstOffset is that of its first record here. All from there to the partition's EndOffset is held back.
	FirstOffset, EndOffset Offset
	// LastWrite is the timestamp of its latest record here.
	LastWrite time.Time
}

// ListTransactions returns every transactional id, in order. It fails rather than leave some out.
func (a *Admin) ListTransactions(ctx context.Context) ([]TransactionInfo, error) {
	answers, err := askEachCoordinator(ctx, a.client.cluster, "transactional ids", func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListTransactionsResponse, error) {
		return conn.Transactions.ListTransactions(ctx, &sluicev1.ListTransactionsRequest{})
	})
	found := map[string]TransactionInfo{}
	for _, answer := range answers {
		for _, t := range answer.GetTransactions() {
			found[t.GetTransactionalId()] = transactionOf(t)
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b TransactionInfo) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) }), err
}

// DescribeTransaction returns one transactional id, or fails with [errcode.TransactionalIDNotFound].
func (a *Admin) DescribeTransaction(ctx context.Context, transactionalID string) (TransactionInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, coordinatorPatience)
	defer cancel()
	answer, err := lookAt(ctx, a.client.cluster, transactionsTopic, a.client.transactionCoordinator(transactionalID),
		errcode.New(errcode.TransactionalIDNotFound, "there is no transactional id %q", transactionalID),
		func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DescribeTransactionResponse, error) {
			return conn.Transactions.DescribeTransaction(ctx, &sluicev1.DescribeTransactionRequest{TransactionalId: transactionalID})
		})
	if err != nil {
		return TransactionInfo{}, err
	}
	return transactionOf(answer.GetTransaction()), nil
}

func transactionOf(t *sluicev1.Transaction) TransactionInfo {
	info := TransactionInfo{
		TransactionalID: t.GetTransactionalId(), State: t.GetState(),
		ProducerID: record.ProducerID(t.GetProducer().GetId()), ProducerEpoch: record.ProducerEpoch(t.GetProducer().GetEpoch()),
		Timeout: time.Duration(t.GetTimeoutMs()) * time.Millisecond, Started: record.Timestamp(t.GetStartedMs()).Time(),
	}
	for _, topic := range t.GetPartitions() {
		for _, p := range topic.GetPartitions() {
			info.Partitions = append(info.Partitions, TopicPartition{topic.GetTopic(), Partition(p)})
		}
	}
	return info
}

// AbortTransaction aborts an id's open transaction, as its time-out would. The producer's commit then fails, and it
// may begin another. If none is open, the error is [errcode.InvalidTxnState]. Complete is false if some partition has
// yet to get its marker.
func (a *Admin) AbortTransaction(ctx context.Context, transactionalID string) (complete bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, coordinatorPatience)
	defer cancel()
	answer, err := cluster.AtCoordinator(ctx, a.client.transactionCoordinator(transactionalID),
		func(ctx context.Context, conn *cluster.Conn) (*sluicev1.AbortTransactionResponse, error) {
			return conn.Transactions.AbortTransaction(ctx, &sluicev1.AbortTransactionRequest{TransactionalId: transactionalID})
		})
	return answer.GetComplete(), err
}

// OpenTransactions returns the transactions that are open in the partitions that have a leader, in order of
// partition and offset. It fails if a broker that is not fenced stays silent.
func (a *Admin) OpenTransactions(ctx context.Context) ([]OpenTransaction, error) {
	ctx, cancel := context.WithTimeout(ctx, coordinatorPatience)
	defer cancel()
	for failures := 1; ; failures++ {
		answers, err := askEachBroker(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListHoldsResponse, error) {
			return conn.Transactions.ListHolds(ctx, &sluicev1.ListHoldsRequest{})
		})
		if err == nil {
			return openTransactionsOf(answers), nil
		}
		if len(answers) == 0 || a.client.cluster.Await(ctx, nil, cluster.Brisk.After(failures)) != nil {
			return nil, err
		}
	}
}

func openTransactionsOf(answers []*sluicev1.ListHoldsResponse) (open []OpenTransaction) {
	for _, answer := range answers {
		for _, h := range answer.GetHolds() {
			open = append(open, OpenTransaction{
				TopicPartition: TopicPartition{h.GetTopic(), Partition(h.GetPartition())}, TopicID: id.FromBytes[TopicID](h.GetTopicId()),
				ProducerID: record.ProducerID(h.GetProducer().GetId()), ProducerEpoch: record.ProducerEpoch(h.GetProducer().GetEpoch()),
				FirstOffset: Offset(h.GetFirstOffset()), EndOffset: Offset(h.GetEndOffset()), LastWrite: record.Timestamp(h.GetLastWriteMs()).Time(),
			})
		}
	}
	slices.SortFunc(open, func(a, b OpenTransaction) int {
		return cmp.Or(a.compare(b.TopicPartition), cmp.Compare(a.FirstOffset, b.FirstOffset))
	})
	return slices.CompactFunc(open, OpenTransaction.Same) // a leader and its successor may both have answered
}

// Same reports whether o and other are one transaction in one partition, perhaps seen at different times.
func (o OpenTransaction) Same(other OpenTransaction) bool {
	return o.TopicID == other.TopicID && o.Partition == other.Partition && o.ProducerID == other.ProducerID && o.FirstOffset == other.FirstOffset
}

// AbortInPartition aborts a transaction in one partition, without its coordinator. It is for one that no coordinator
// knows of any more, which would hold the partition back for ever. Used on any other, it can leave a committed
// transaction with some of its records missing.
func (a *Admin) AbortInPartition(ctx context.Context, open OpenTransaction) error {
	ctx, cancel := context.WithTimeout(ctx, coordinatorPatience)
	defer cancel()
	c := a.client.cluster
	t, err := c.TopicWith(ctx, open.Topic, int32(open.Partition))
	if err != nil {
		return err
	}
	request := &sluicev1.AbortHoldRequest{
		TopicId: id.Topic(open.TopicID).Bytes(), Partition: int32(open.Partition),
		ProducerId: int64(open.ProducerID), FirstOffset: int64(open.FirstOffset),
	}
	return c.AtLeader(ctx, t, int32(open.Partition), func(ctx context.Context, address string) error {
		_, err := cluster.At(ctx, c, address, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.AbortHoldResponse, error) {
			return conn.Transactions.AbortHold(ctx, request)
		})
		return err
	})
}
