package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/auth"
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
	if err := b.require(ctx, auth.Write, auth.TransactionalID(req.ID)); err != nil {
		return txn.NoProducer, err
	}
	return awaitReply(ctx, func(reply txn.Reply[txn.Producer]) { b.transactions.Init(time.Now(), req, reply) })
}

// CheckTransactionalID says why the caller cannot write under a transactional id, if it cannot.
func (b *Broker) CheckTransactionalID(ctx context.Context, name string) error {
	return b.require(ctx, auth.Write, auth.TransactionalID(name))
}

// CheckTransactionPartition says why a producer cannot add a partition to a transaction, if it cannot.
func (b *Broker) CheckTransactionPartition(ctx context.Context, tp id.TopicPartition) error {
	view := b.viewOf(ctx)
	if _, err := view.TopicByID(auth.Write, tp.Topic); err != nil {
		return err
	}
	topic, partition := view.image.Partition(tp)
	if partition == nil {
		return errcode.New(errcode.UnknownTopicOrPartition, "broker %d knows no partition %s", b.ID(), tp)
	}
	return refuseInternal(topic.Name, "write to")
}

// AddPartitions adds partitions to the transaction of a [txn.Classic] producer, all or none.
func (b *Broker) AddPartitions(ctx context.Context, name string, producer txn.Producer, partitions []id.TopicPartition) error {
	if err := b.require(ctx, auth.Write, auth.TransactionalID(name)); err != nil {
		return err
	}
	for _, tp := range partitions {
		if err := b.CheckTransactionPartition(ctx, tp); err != nil {
			return err
		}
	}
	return b.addPartitions(ctx, name, producer, partitions)
}

// AddGroup lets a [txn.Classic] producer commit a group's offsets in its transaction.
func (b *Broker) AddGroup(ctx context.Context, name string, producer txn.Producer, group string) error {
	if err := b.require(ctx, auth.Write, auth.TransactionalID(name)); err != nil {
		return err
	}
	if err := b.require(ctx, auth.Read, auth.Group(group)); err != nil {
		return err
	}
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
	if err := b.require(ctx, auth.Write, auth.TransactionalID(req.ID)); err != nil {
		return txn.Ended{}, err
	}
	return awaitReply(ctx, func(reply txn.Reply[txn.Ended]) { b.transactions.End(time.Now(), req, reply) })
}

// AbortTransaction aborts an id's open transaction for an operator.
func (b *Broker) AbortTransaction(ctx context.Context, name string) (_ txn.Ended, err error) {
	if err := b.require(ctx, auth.Write, auth.TransactionalID(name)); err != nil {
		return txn.Ended{}, err
	}
	defer b.audit(ctx, "abort transaction", auth.TransactionalID(name), false, &err)
	return awaitReply(ctx, func(reply txn.Reply[txn.Ended]) { b.transactions.Abort(time.Now(), name, reply) })
}

// DescribeTransaction describes a transactional id.
func (b *Broker) DescribeTransaction(ctx context.Context, name string) (txn.Description, error) {
	if err := b.require(ctx, auth.Describe, auth.TransactionalID(name)); err != nil {
		return txn.Description{}, err
	}
	shard, err := b.transactions.Locate(name)
	if err != nil {
		return txn.Description{}, err
	}
	d, err := ask(ctx, b.transactions.Runtime.View, shard, func(m *txn.Machine, _ *coordinator.Step) (txn.Description, error) {
		return m.Describe(name)
	})
	return b.viewOf(ctx).transaction(d), err
}

// TransactionList is the transactional ids that one broker coordinates.
type TransactionList struct {
	// Transactions is in order of id.
	Transactions []txn.Description
	// Covered is the partitions of the internal topic that they come from, out of Total.
	Covered []id.Partition
	Total   int
}

// ListTransactions describes the transactional ids that this broker coordinates and the caller may see.
func (b *Broker) ListTransactions(ctx context.Context) (TransactionList, error) {
	var list TransactionList
	view := b.viewOf(ctx)
	list.Covered, list.Total = b.transactions.Runtime.Led(time.Now())
	for _, shard := range list.Covered {
		part, err := ask(ctx, b.transactions.Runtime.View, shard, func(m *txn.Machine, _ *coordinator.Step) ([]txn.Description, error) {
			return m.List(), nil
		})
		if err != nil {
			return TransactionList{}, err
		}
		for _, d := range part {
			if view.allows(auth.Describe, auth.TransactionalID(d.ID)) {
				list.Transactions = append(list.Transactions, view.transaction(d))
			}
		}
	}
	slices.SortFunc(list.Transactions, func(a, b txn.Description) int { return strings.Compare(a.ID, b.ID) })
	return list, nil
}

// Holds lists the transactions that are open in the partitions that this broker leads and the caller may see.
func (b *Broker) Holds(ctx context.Context) []txn.Hold {
	view := b.viewOf(ctx)
	return slices.DeleteFunc(b.transactions.Holds(time.Now()), func(h txn.Hold) bool { return !view.sees(h.Topic) })
}

// AbortHold aborts a transaction in one partition, without its coordinator.
func (b *Broker) AbortHold(ctx context.Context, tp id.TopicPartition, producer record.ProducerID, first record.Offset) (err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return err
	}
	r, err := b.replica(tp)
	if err != nil {
		return err
	}
	defer b.audit(ctx, fmt.Sprintf("abort the hold of producer %d on partition %d", producer, tp.Partition), auth.Topic(r.Topic()), false, &err)
	done := make(chan error, 1)
	b.transactions.AbortHold(time.Now(), r, producer, first, func(err error) { done <- err })
	return await(ctx, done)
}
