package broker

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/broker/relay"
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

func (b *Broker) openTransactions() {
	b.transactions = txn.NewService(txn.Config{
		Node: b.ID(), Replicas: b.replicas, Limits: b.config.Transactions, NewProducerID: b.takeProducerID,
		MarkOffsets: b.groups.Mark, Ready: func(node id.Node) { b.relay.Ready(node) },
		Now: time.Now, Spawn: b.tasks.spawn, Logger: b.config.Logger,
	})
	b.relay = relay.New(relay.Config{
		Node: b.ID(), Service: b.transactions, Image: b.replicas.Image, Dial: b.dialler(peer.Transactions), Logger: b.config.Logger,
	})
}

func (b *Broker) runTransactions(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { b.drive(ctx, b.transactions.Runtime) })
	loops.Go(func() { b.drive(ctx, b.transactions.Courier) })
	b.relay.Run(ctx, b.config.Network.Listener(peer.Transactions))
	loops.Wait()
	b.transactions.Courier.Retire(time.Now())
}

// awaitReply starts an operation and waits for its reply. If ctx ends first, it may still take effect.
func awaitReply[T any](ctx context.Context, start func(txn.Reply[T])) (T, error) {
	var result, none T
	done := make(chan error, 1)
	start(func(r T, err error) {
		result = r
		done <- err
	})
	if err := await(ctx, done); err != nil {
		return none, err
	}
	return result, nil
}

// InitTransactions gives a transactional id to a producer. This broker must coordinate the id, as for the other
// methods that name one.
func (b *Broker) InitTransactions(ctx context.Context, req txn.Init) (txn.Producer, error) {
	return awaitReply(ctx, func(reply txn.Reply[txn.Producer]) { b.transactions.Init(time.Now(), req, reply) })
}

// CheckTransactionPartition says why a producer cannot add a partition to a transaction, if it cannot.
func (b *Broker) CheckTransactionPartition(tp id.TopicPartition) error {
	topic, partition := b.Image().Partition(tp)
	if partition == nil {
		return errcode.New(errcode.UnknownTopicOrPartition, "broker %d knows no partition %s", b.ID(), tp)
	}
	return refuseInternal(topic.Name, "write to")
}

// AddPartitions adds partitions to the transaction of a [txn.Classic] producer, all or none.
func (b *Broker) AddPartitions(ctx context.Context, name string, producer txn.Producer, partitions []id.TopicPartition) error {
	for _, tp := range partitions {
		if err := b.CheckTransactionPartition(tp); err != nil {
			return err
		}
	}
	return b.addPartitions(ctx, name, producer, partitions)
}

// AddGroup lets a [txn.Classic] producer commit a group's offsets in its transaction.
func (b *Broker) AddGroup(ctx context.Context, name string, producer txn.Producer, group string) error {
	topic, err := b.internalTopic(ctx, metadata.OffsetsTopic, b.config.OffsetsTopic)
	if err != nil {
		return err
	}
	return b.addPartitions(ctx, name, producer, []id.TopicPartition{{Topic: topic.ID, Partition: coordinator.PartitionOf(topic, group)}})
}

func (b *Broker) addPartitions(ctx context.Context, name string, producer txn.Producer, partitions []id.TopicPartition) error {
	_, err := awaitReply(ctx, func(reply txn.Reply[txn.Included]) { b.transactions.Add(time.Now(), name, producer, partitions, reply) })
	return err
}

// EndTransaction commits or aborts.
func (b *Broker) EndTransaction(ctx context.Context, req txn.End) (txn.Ended, error) {
	return awaitReply(ctx, func(reply txn.Reply[txn.Ended]) { b.transactions.End(time.Now(), req, reply) })
}

// AbortTransaction aborts an id's open transaction for an operator.
func (b *Broker) AbortTransaction(ctx context.Context, name string) (txn.Ended, error) {
	return awaitReply(ctx, func(reply txn.Reply[txn.Ended]) { b.transactions.Abort(time.Now(), name, reply) })
}

// DescribeTransaction describes a transactional id.
func (b *Broker) DescribeTransaction(ctx context.Context, name string) (txn.Description, error) {
	shard, err := b.transactions.Locate(name)
	if err != nil {
		return txn.Description{}, err
	}
	return ask(ctx, b.transactions.Runtime.View, shard, func(m *txn.Machine, _ *coordinator.Step) (txn.Description, error) {
		return m.Describe(name)
	})
}

// TransactionList is the transactional ids that one broker coordinates.
type TransactionList struct {
	// Transactions is in order of id.
	Transactions []txn.Description
	// Covered is the partitions of the internal topic that they come from, out of Total.
	Covered []id.Partition
	Total   int
}

// ListTransactions describes the transactional ids that this broker coordinates.
func (b *Broker) ListTransactions(ctx context.Context) (TransactionList, error) {
	var list TransactionList
	list.Covered, list.Total = b.transactions.Runtime.Led(time.Now())
	for _, shard := range list.Covered {
		part, err := ask(ctx, b.transactions.Runtime.View, shard, func(m *txn.Machine, _ *coordinator.Step) ([]txn.Description, error) {
			return m.List(), nil
		})
		if err != nil {
			return TransactionList{}, err
		}
		list.Transactions = append(list.Transactions, part...)
	}
	slices.SortFunc(list.Transactions, func(a, b txn.Description) int { return strings.Compare(a.ID, b.ID) })
	return list, nil
}

// Holds lists the transactions that are open in the partitions that this broker leads.
func (b *Broker) Holds() []txn.Hold { return b.transactions.Holds(time.Now()) }

// AbortHold aborts a transaction in one partition, without its coordinator.
func (b *Broker) AbortHold(ctx context.Context, tp id.TopicPartition, producer record.ProducerID, first record.Offset) error {
	r, err := b.replica(tp)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	b.transactions.AbortHold(time.Now(), r, producer, first, func(err error) { done <- err })
	return await(ctx, done)
}
