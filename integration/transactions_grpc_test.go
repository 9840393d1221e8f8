package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

const transactionKind = sluicev1.CoordinatorKind_COORDINATOR_KIND_TRANSACTION

// grpcTxn is a transactional producer made of generated code, with no retries once it has its id.
type grpcTxn struct {
	sluicev1.TransactionServiceClient
	c           *cluster
	name        string
	coordinator id.Node
	producer    *sluicev1.ProducerIdentity
}

func (c *cluster) grpcCoordinator(kind sluicev1.CoordinatorKind, key string) (broker id.Node) {
	c.t.Helper()
	groups := sluicev1.NewGroupServiceClient(c.grpcStubs(1).conn)
	eventually(c.t, func() error {
		found, err := groups.FindCoordinator(c.t.Context(), &sluicev1.FindCoordinatorRequest{Kind: kind, Key: key})
		broker = id.Node(found.GetBroker())
		return err
	})
	return broker
}

func (c *cluster) grpcTransactions(broker id.Node) sluicev1.TransactionServiceClient {
	return sluicev1.NewTransactionServiceClient(c.grpcStubs(broker).conn)
}

func (c *cluster) grpcTxn(name string) *grpcTxn {
	c.t.Helper()
	x := &grpcTxn{c: c, name: name}
	eventually(c.t, func() error {
		x.coordinator = c.grpcCoordinator(transactionKind, name)
		x.TransactionServiceClient = c.grpcTransactions(x.coordinator)
		response, err := x.InitTransactions(c.t.Context(), &sluicev1.InitTransactionsRequest{TransactionalId: name})
		x.producer = response.GetProducer()
		return err
	})
	c.awaitTransactionCoordinators()
	return x
}

// awaitTransactionCoordinators waits until all have loaded, and every broker can find them. That takes a moment after
// a cluster's first transactional id.
func (c *cluster) awaitTransactionCoordinators() {
	c.t.Helper()
	c.awaitBrokersAgree()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		_, err := admin.ListTransactions(ctx)
		return err
	})
}

func transactionalBatch(producer int64, epoch, sequence int32, values ...string) record.Batch {
	batch := grpcBatch(values...)
	batch.SetProducer(record.ProducerID(producer), record.ProducerEpoch(epoch), record.Sequence(sequence), true)
	return batch
}

func (x *grpcTxn) send(p grpcProducer, partition, sequence int32, value string) {
	x.c.t.Helper()
	must(x.c.t, p.Send(&sluicev1.ProduceRequest{RequestId: uint64(sequence), TransactionalId: x.name, Batches: []*sluicev1.ProduceBatch{
		p.batch(partition, transactionalBatch(x.producer.GetId(), x.producer.GetEpoch(), sequence, value)),
	}}))
}

func (x *grpcTxn) write(p grpcProducer, partition, sequence int32, value string) errcode.Code {
	x.c.t.Helper()
	x.send(p, partition, sequence, value)
	return errcode.Code(p.results(1)[0].GetError().GetCode())
}

// end returns whether the markers are written.
func (x *grpcTxn) end(commit, await bool) (complete bool, code errcode.Code) {
	response, err := x.EndTransaction(testContext(x.c.t),
		&sluicev1.EndTransactionRequest{TransactionalId: x.name, Producer: x.producer, Commit: commit, AwaitMarkers: await})
	if err == nil {
		x.producer = response.GetNext()
	}
	return response.GetComplete(), grpcCodeOf(err)
}

func (x *grpcTxn) finish(commit bool) {
	x.c.t.Helper()
	ending := x.producer
	eventually(x.c.t, func() error {
		began := time.Now()
		x.producer = ending
		complete, code := x.end(commit, true)
		switch {
		case code != errcode.None || !complete && time.Since(began) < txn.MaxHold:
			x.c.t.Fatalf("the end gives %v, and complete is %t", code, complete)
		case !complete:
			return errors.New("the markers are not written")
		}
		return nil
	})
}

func (x *grpcTxn) describe() *sluicev1.Transaction {
	x.c.t.Helper()
	response, err := x.DescribeTransaction(testContext(x.c.t), &sluicev1.DescribeTransactionRequest{TransactionalId: x.name})
	must(x.c.t, err)
	return response.GetTransaction()
}

func grpcCodeOf(err error) errcode.Code {
	for _, detail := range status.Convert(err).Details() {
		if e, ok := detail.(*sluicev1.Error); ok {
			return errcode.Code(e.GetCode())
		}
	}
	return errcode.Of(err)
}

func (c *cluster) grpcHolds(leader id.Node, topic *sluicev1.Topic) []*sluicev1.Hold {
	c.t.Helper()
	response, err := c.grpcTransactions(leader).ListHolds(testContext(c.t), new(sluicev1.ListHoldsRequest))
	must(c.t, err)
	return slices.DeleteFunc(response.GetHolds(), func(h *sluicev1.Hold) bool { return h.GetTopic() != topic.GetName() })
}

func TestTransactionsLateWriteAndLateEndMissTheNextTransaction(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.grpcTopic(nil, []int32{1, 2, 3}, []int32{1, 3, 2})
	x, p := c.grpcTxn(topicName(t)), c.grpcProducer(1, topic)
	late := *x
	kafkaEqual(t, "write", x.write(p, 0, 0, "aborted"), errcode.None)
	x.finish(false)
	kafkaEqual(t, "write", x.write(p, 0, 0, "committed"), errcode.None)

	kafkaEqual(t, "a late write where the marker is", late.write(p, 0, 1, "late"), errcode.InvalidProducerEpoch)
	kafkaEqual(t, "a late write where none is", late.write(p, 1, 0, "late"), errcode.TransactionAbortable)
	_, code := late.end(false, true)
	kafkaEqual(t, "a late abort", code, errcode.None)
	kafkaEqual(t, "state", x.describe().GetState(), "Ongoing")
	x.finish(true)
	c.expectValues(topic.GetName(), "committed")
	kafkaEqual(t, "the end of the other partition", c.grpcEnd(1, topic, 1), 0)
}

// Each transaction's writes are sent at once, while the markers of the last are still on their way.
func TestTransactionsBackToBackKeepTheOrderOfPipelinedWrites(t *testing.T) {
	t.Parallel()
	const transactions, writes = 30, 20
	c := sharedCluster(t)
	topic := c.grpcTopic(nil, []int32{2, 3, 1})
	x, p := c.grpcTxn(topicName(t)), c.grpcProducer(2, topic)
	kafkaEqual(t, "a first batch that is not the first", x.write(p, 0, 1, "gap"), errcode.OutOfOrderSequenceNumber)
	var want []string
	for n := range transactions {
		for sequence := range int32(writes) {
			want = append(want, strconv.Itoa(len(want)))
			x.send(p, 0, sequence, want[len(want)-1])
		}
		for _, result := range p.results(writes) {
			if offset := int64(n*(writes+1)) + int64(result.GetRequestId()); result.GetError() != nil || result.GetBaseOffset() != offset {
				t.Fatalf("transaction %d: want offset %d, got %v", n, offset, result)
			}
		}
		_, code := x.end(true, false)
		kafkaEqual(t, "commit", code, errcode.None)
	}
	c.awaitNothingOpen(topic.GetName())
	c.expectValues(topic.GetName(), want...)
}

func TestTransactionsHoldReadersBackUntilAnOperatorAborts(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.grpcTopic(nil, []int32{3, 1, 2})
	x, p := c.grpcTxn(topicName(t)), c.grpcProducer(3, topic)
	began := time.Now().UnixMilli()
	p.writeAt(0, 0, grpcBatch("before"))
	kafkaEqual(t, "write", x.write(p, 0, 0, "inside"), errcode.None)
	p.writeAt(2, 0, grpcBatch("after"))

	const committed = sluicev1.Isolation_ISOLATION_READ_COMMITTED
	ends, err := c.grpcStubs(3).ListOffsets(ctx, &sluicev1.ListOffsetsRequest{Queries: []*sluicev1.OffsetQuery{
		{TopicId: topic.GetId(), Kind: sluicev1.OffsetKind_OFFSET_KIND_LATEST, Isolation: committed},
		{TopicId: topic.GetId(), Kind: sluicev1.OffsetKind_OFFSET_KIND_LATEST},
	}})
	must(t, err)
	kafkaEqual(t, "ends", []int64{ends.GetResults()[0].GetOffset(), ends.GetResults()[1].GetOffset()}, []int64{1, 3})
	fetch, err := c.grpcStubs(3).Fetch(ctx)
	must(t, err)
	must(t, fetch.Send(&sluicev1.FetchRequest{Open: []*sluicev1.OpenCursor{{TopicId: topic.GetId(), CreditBytes: 1 << 20, Isolation: committed}}}))
	next := func() string {
		response, err := fetch.Recv()
		must(t, err)
		r := response.GetResults()[0]
		text := fmt.Sprintf("to %d, stable %d of %d", r.GetNextOffset(), r.GetLastStableOffset(), r.GetHighWatermark())
		for _, a := range r.GetAborted() {
			text += fmt.Sprintf(", %d aborted from %d", a.GetProducerId(), a.GetFirstOffset())
		}
		return text
	}
	kafkaEqual(t, "while it is open", next(), "to 1, stable 1 of 3")

	d, hold := x.describe(), c.grpcHolds(3, topic)[0]
	kafkaEqual(t, "description", []any{d.GetState(), d.GetPartitions()[0].GetTopic(), d.GetStartedMs() >= began}, []any{"Ongoing", topic.GetName(), true})
	kafkaEqual(t, "hold", []int64{hold.GetProducer().GetId(), hold.GetFirstOffset(), hold.GetEndOffset()}, []int64{x.producer.GetId(), 1, 3})
	list, err := x.ListTransactions(ctx, &sluicev1.ListTransactionsRequest{UnfinishedOnly: true})
	must(t, err)
	kafkaEqual(t, "listed", slices.ContainsFunc(list.GetTransactions(), func(d *sluicev1.Transaction) bool { return d.GetTransactionalId() == x.name }), true)

	_, err = x.AbortTransaction(ctx, &sluicev1.AbortTransactionRequest{TransactionalId: x.name})
	must(t, err)
	kafkaEqual(t, "once it is aborted", next(), fmt.Sprintf("to 4, stable 4 of 4, %d aborted from 1", x.producer.GetId()))
	_, code := x.end(true, false)
	kafkaEqual(t, "commit", code, errcode.TransactionAbortable)
	x.finish(false)

	kafkaEqual(t, "write", x.write(p, 0, 0, "stranded"), errcode.None)
	abortHold := func(first int64) errcode.Code {
		_, err := c.grpcTransactions(3).AbortHold(ctx, &sluicev1.AbortHoldRequest{TopicId: topic.GetId(), ProducerId: x.producer.GetId(), FirstOffset: first})
		return grpcCodeOf(err)
	}
	kafkaEqual(t, "aborts of holds", []errcode.Code{abortHold(1), abortHold(4)}, []errcode.Code{errcode.InvalidTxnState, errcode.None})
	kafkaEqual(t, "holds", len(c.grpcHolds(3, topic)), 0)
	c.expectValues(topic.GetName(), "before", "after")
}

func TestTransactionsCarryOffsetsAndOutliveADeletedTopic(t *testing.T) {
	t.Parallel()
	c, ctx, group := sharedCluster(t), testContext(t), topicName(t)
	input, output := c.grpcTopic(nil, []int32{1, 2, 3}), c.grpcTopic(nil, []int32{1, 2, 3})
	x := c.grpcTxn(topicName(t))
	coordinator := c.grpcStubs(c.grpcCoordinator(sluicev1.CoordinatorKind_COORDINATOR_KIND_GROUP, group)).conn
	commit := func(as *sluicev1.ProducerIdentity, offset int64) error {
		_, err := sluicev1.NewTransactionServiceClient(coordinator).CommitTransactionOffsets(ctx, &sluicev1.CommitTransactionOffsetsRequest{
			TransactionalId: x.name, Producer: as,
			Commit: &sluicev1.CommitOffsetsRequest{Group: group, Offsets: []*sluicev1.OffsetCommit{{TopicId: input.GetId(), Offset: offset}}},
		})
		return err
	}
	stored := func() *sluicev1.GroupOffset {
		response, err := sluicev1.NewGroupServiceClient(coordinator).FetchOffsets(ctx, &sluicev1.FetchOffsetsRequest{Group: group, Stable: true})
		must(t, err)
		return response.GetOffsets()[0]
	}
	first := x.producer
	eventually(t, func() error { return commit(first, 5) })
	grpcWantError(t, stored().GetError(), errcode.UnstableOffsetCommit, "open transaction")
	kafkaEqual(t, "write", x.write(c.grpcProducer(1, output), 0, 0, "gone"), errcode.None)
	_, err := c.grpcStubs(1).DeleteTopic(ctx, &sluicev1.DeleteTopicRequest{Topic: output.GetName()})
	must(t, err)
	x.finish(true)
	kafkaEqual(t, "committed", stored().GetOffset(), 5)

	kafkaEqual(t, "a late commit", grpcCodeOf(commit(first, 7)), errcode.TransactionAbortable)
	must(t, commit(x.producer, 9))
	x.finish(false)
	kafkaEqual(t, "after an abort", stored().GetOffset(), 5)
}

func TestTransactionsGoOnPastAFrozenBroker(t *testing.T) {
	c := startCluster(t, withControllers(1), withoutRebalancing(),
		withSetting("broker.session.timeout.ms", "4000"), withSetting("transaction.state.log.num.partitions", "1"))
	x := c.grpcTxn("x")
	frozen, healthy := x.coordinator%3+1, (x.coordinator+1)%3+1
	topic := c.grpcTopic(nil, []int32{int32(frozen), int32(healthy), int32(x.coordinator)})
	kafkaEqual(t, "write", x.write(c.grpcProducer(frozen, topic), 0, 0, "marked elsewhere"), errcode.None)

	// With the leader frozen, the marker goes to its successor.
	c.pause(frozen)
	eventually(t, func() error {
		if _, code := x.end(true, false); code != errcode.None {
			return code
		}
		return nil
	})
	leader := c.grpcLeader(healthy, topic, 2, frozen)
	c.resume(frozen)
	c.grpcLeader(healthy, topic, 3)
	c.awaitNothingOpen(topic.GetName())
	c.expectValues(topic.GetName(), "marked elsewhere")

	// With the coordinator frozen, a write waits for the next one, and its stream serves other partitions meanwhile.
	other := c.grpcTopic(nil, []int32{int32(leader)})
	p := c.grpcProducer(leader, topic)
	c.pause(x.coordinator)
	x.send(p, 0, 0, "checked elsewhere")
	must(t, p.Send(&sluicev1.ProduceRequest{RequestId: 9, Batches: []*sluicev1.ProduceBatch{{TopicId: other.GetId(), Batch: grpcBatch("plain")}}}))
	results := p.results(2)
	kafkaEqual(t, "order of results", []uint64{results[0].GetRequestId(), results[1].GetRequestId()}, []uint64{9, 0})
	kafkaEqual(t, "the held write", results[1].GetError().GetName(), "")
	c.resume(x.coordinator)
}
