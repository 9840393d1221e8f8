package integration

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

func TestGRPCProducePipelinesInOrder(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.grpcTopic(nil, []int32{1, 2, 3}, []int32{1, 3, 2})
	p := c.grpcProducer(1, topic)
	const requests = 200
	for i := range uint64(requests) {
		must(t, p.Send(&sluicev1.ProduceRequest{
			RequestId: i, Acks: sluicev1.Acks(i % 2),
			Batches: []*sluicev1.ProduceBatch{p.batch(0, grpcBatch("a")), p.batch(1, grpcBatch("b", "c"))},
		}))
	}
	must(t, p.CloseSend())
	answered := make(map[[2]int64]bool)
	for _, r := range p.results(2 * requests) {
		request, index := int64(r.GetRequestId()), int64(r.GetIndex())
		if r.GetError() != nil || r.GetBaseOffset() != request*(index+1) || r.GetAppendTimeMs() != -1 {
			t.Errorf("got %v", r)
		}
		answered[[2]int64{request, index}] = true
	}
	if _, err := p.Recv(); !errors.Is(err, io.EOF) || len(answered) != 2*requests {
		t.Errorf("%d batches were answered, and the stream ended with %v", len(answered), err)
	}
}

func TestGRPCAcksNoneAnswersOnlyFailures(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.grpcTopic(nil, []int32{1, 2, 3}, []int32{2, 3, 1})
	p := c.grpcProducer(1, topic)
	must(t, p.Send(&sluicev1.ProduceRequest{
		Acks:    sluicev1.Acks_ACKS_NONE,
		Batches: []*sluicev1.ProduceBatch{p.batch(0, grpcBatch("taken")), p.batch(1, grpcBatch("misdirected"))},
	}))
	must(t, p.CloseSend())
	results := p.results(1)
	grpcWantError(t, results[0].GetError(), errcode.NotLeaderOrFollower, "")
	if hint := results[0].GetError().GetLeader(); hint.GetBroker() != 2 || hint.GetAddress() != c.node(2).GRPC {
		t.Errorf("the hint is %v", hint)
	}
	if _, err := p.Recv(); !errors.Is(err, io.EOF) || len(results) != 1 || results[0].GetIndex() != 1 {
		t.Errorf("got %v, and then %v", results, err)
	}
	c.grpcProducer(1, topic).writeAt(1, 0, grpcBatch("next"))
}

// grpcReseal mends the length and checksum of a batch that was tampered with.
func grpcReseal(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func TestGRPCBadBatchesAreRefusedAndNotWritten(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.grpcTopic(nil, []int32{1, 2, 3})
	p := c.grpcProducer(1, topic)

	flipped := grpcBatch("value")
	flipped[len(flipped)-2] ^= 1
	miscounted := grpcBatch("one", "two")
	miscounted[26], miscounted[60] = 2, 3 // the last offset delta and the count agree with each other
	var megabyte bytes.Buffer
	zipper := gzip.NewWriter(&megabyte)
	_, _ = zipper.Write(make([]byte, 1<<20))
	must(t, zipper.Close())
	bomb := slices.Concat([]byte(grpcBatch("x")[:record.HeaderSize]), bytes.Repeat(megabyte.Bytes(), 500))
	bomb[22] = byte(record.Gzip)

	for _, bad := range []struct {
		name  string
		batch *sluicev1.ProduceBatch
		code  errcode.Code
		text  string
	}{
		{"flipped bit", p.batch(0, flipped), errcode.CorruptMessage, "checksum"},
		{"cut off", p.batch(0, grpcBatch("value")[:64]), errcode.CorruptMessage, "cut short"},
		{"empty", p.batch(0, nil), errcode.InvalidRecord, "no batch"},
		{"two batches", p.batch(0, slices.Concat(grpcBatch("a"), grpcBatch("b"))), errcode.InvalidRecord, "one batch"},
		{"miscounted", p.batch(0, grpcReseal(miscounted)), errcode.InvalidRecord, "counts 3 records"},
		{"oversized", p.batch(0, grpcBatch(strings.Repeat("x", 2<<20))), errcode.MessageTooLarge, "max.message.bytes"},
		{"bomb", p.batch(0, grpcReseal(bomb)), errcode.MessageTooLarge, "compress"},
		{"no such partition", p.batch(9, grpcBatch("a")), errcode.UnknownTopicOrPartition, ""},
		{"negative partition", p.batch(-1, grpcBatch("a")), errcode.UnknownTopicOrPartition, ""},
		{"no such topic", &sluicev1.ProduceBatch{TopicId: []byte("orders"), Batch: grpcBatch("a")}, errcode.UnknownTopicID, ""},
	} {
		must(t, p.Send(&sluicev1.ProduceRequest{Batches: []*sluicev1.ProduceBatch{bad.batch}}))
		got := p.results(1)[0].GetError()
		if grpcWantError(t, got, bad.code, bad.text); got.GetOutcomeUnknown() {
			t.Errorf("%s: the outcome is unknown", bad.name)
		}
	}

	for text, request := range map[string]*sluicev1.ProduceRequest{
		"acks 7":       {Acks: 7, Batches: []*sluicev1.ProduceBatch{p.batch(0, grpcBatch("a"))}},
		"4096 batches": {Batches: slices.Repeat([]*sluicev1.ProduceBatch{p.batch(0, grpcBatch("a"))}, 4097)},
	} {
		other, code := c.grpcProducer(1, topic), errcode.InvalidRequest
		if request.GetAcks() != 0 {
			code = errcode.InvalidRequiredAcks
		}
		must(t, other.Send(request))
		_, err := other.Recv()
		grpcWantStatus(t, err, codes.InvalidArgument, code, text)
	}
	p.writeAt(0, 0, grpcBatch("the first to be written"))
}

func TestGRPCSequencesSurviveFailoverAndRestart(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1), withSetting("auto.leader.rebalance.enable", "false"))
	topic := c.grpcTopic(nil, []int32{1, 2, 3})
	given, err := c.grpcStubs(3).NewProducerID(testContext(t), &sluicev1.NewProducerIDRequest{})
	must(t, err)
	pair := func(sequence record.Sequence) record.Batch {
		batch := grpcBatch("a", "b")
		batch.SetProducer(record.ProducerID(given.GetProducerId()), 0, sequence, false)
		return batch
	}
	var next record.Sequence
	check := func(leader id.Node) {
		t.Helper()
		p := c.grpcProducer(leader, topic)
		for sequence := record.Sequence(0); sequence <= next; sequence += 2 {
			p.writeAt(int64(sequence), 0, pair(sequence))
		}
		next += 2
		grpcWantError(t, p.write(0, pair(next+1)).GetError(), errcode.OutOfOrderSequenceNumber, "")
		if end := c.grpcEnd(leader, topic, 0); end != int64(next) {
			t.Fatalf("the log ends at %d, want %d", end, next)
		}
	}
	check(1)
	check(1)
	c.kill(1)
	check(c.grpcLeader(2, topic, 2, 1))
	c.kill(2, 3)
	c.start(1, 2, 3)
	check(c.grpcLeader(1, topic, 3))
}

func TestGRPCStuckPartitionHoldsUpNoOtherAndIsAnsweredAtShutdown(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(4), withControllers(1), // the paused broker must stay in sync
		withSetting("broker.session.timeout.ms", "60000"), withSetting("replica.lag.time.max.ms", "60000"))
	topic := c.grpcTopic(nil, []int32{1, 2, 3}, []int32{1, 2, 4})
	p := c.grpcProducer(1, topic)
	p.writeAt(0, 0, grpcBatch("settled"))
	c.pause(3)
	defer c.resume(3)

	both := []*sluicev1.ProduceBatch{p.batch(0, grpcBatch("stuck")), p.batch(1, grpcBatch("free"))}
	must(t, p.Send(&sluicev1.ProduceRequest{RequestId: 1, TimeoutMs: 80_000, Batches: both}))
	if got := p.results(1); len(got) != 1 || got[0].GetIndex() != 1 || got[0].GetError() != nil {
		t.Fatalf("want the free partition's result alone, got %v", got)
	}
	must(t, p.Send(&sluicev1.ProduceRequest{RequestId: 2, TimeoutMs: 1, Batches: both[:1]}))
	grpcWantError(t, p.results(1)[0].GetError(), errcode.RequestTimedOut, "")

	// A Kafka write waits too. It has been taken once the one behind it, to the free partition, is in the log.
	kafka := kafkaTopic{kafkaConn: kafkaDial(t, c, 1), name: topic.GetName()}
	stuck, free := kafka.produceRequest(12, -1, kafkaBatch("stuck")), kafka.produceRequest(12, -1, kafkaBatch("free"))
	free.Topics[0].Partitions[0].Partition = 1
	kafka.send(stuck, free)
	eventually(t, func() error {
		if end := c.grpcEnd(1, topic, 1); end != 2 {
			return fmt.Errorf("the free partition ends at %d", end)
		}
		return nil
	})

	c.stop(1)
	refused := kafkaReceive[*kmsg.ProduceResponse](kafka.kafkaConn, stuck).Topics[0].Partitions[0]
	kafkaWantCode(t, refused.ErrorCode, errcode.NotLeaderOrFollower)
	kafkaEqual(t, "the hint's leader", refused.CurrentLeader.LeaderID, 2)
	last := p.results(1)[0]
	grpcWantError(t, last.GetError(), errcode.LeaderEpochEnded, "")
	if e := last.GetError(); last.GetRequestId() != 1 || !e.GetOutcomeUnknown() || e.GetLeader().GetAddress() != c.node(2).GRPC {
		t.Errorf("got %v", last)
	}
	_, err := p.Recv()
	grpcWantStatus(t, err, codes.Unavailable, errcode.BrokerNotAvailable, "stopping")
}
