package integration

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// grpcFetcher is one Fetch stream.
type grpcFetcher struct {
	sluicev1.LogService_FetchClient
	t       testing.TB
	topic   *sluicev1.Topic
	results []*sluicev1.FetchResult
}

func (c *cluster) grpcFetcher(broker id.Node, topic *sluicev1.Topic) *grpcFetcher {
	c.t.Helper()
	stream, err := c.grpcStubs(broker).Fetch(testContext(c.t))
	must(c.t, err)
	return &grpcFetcher{LogService_FetchClient: stream, t: c.t, topic: topic}
}

func (f *grpcFetcher) open(cursors ...*sluicev1.OpenCursor) {
	f.t.Helper()
	for _, cursor := range cursors {
		cursor.TopicId = f.topic.GetId()
	}
	must(f.t, f.Send(&sluicev1.FetchRequest{Open: cursors}))
}

func (f *grpcFetcher) credit(cursor uint64, bytes int) {
	f.t.Helper()
	must(f.t, f.Send(&sluicev1.FetchRequest{Credit: []*sluicev1.Credit{{Cursor: cursor, Bytes: int64(bytes)}}}))
}

func (f *grpcFetcher) next() *sluicev1.FetchResult {
	f.t.Helper()
	if len(f.results) == 0 {
		response, err := f.Recv()
		must(f.t, err)
		f.results = response.GetResults()
	}
	result := f.results[0]
	f.results = f.results[1:]
	return result
}

// expect checks the next result, written as "cursor [values] next/high watermark".
func (f *grpcFetcher) expect(want string) {
	f.t.Helper()
	result := f.next()
	var values []string
	for rest := result.GetBatches(); len(rest) > 0; {
		batch, after, err := record.Next(rest)
		must(f.t, err)
		must(f.t, batch.Verify())
		for r, err := range batch.Records() {
			must(f.t, err)
			values = append(values, fmt.Sprintf("%.8s", r.Value))
		}
		rest = after
	}
	got := fmt.Sprintf("%d %v %d/%d", result.GetCursor(), values, result.GetNextOffset(), result.GetHighWatermark())
	if got != want || result.GetError() != nil {
		f.t.Fatalf("got %q with error %v, want %q", got, result.GetError(), want)
	}
}

func TestGRPCFetchKeepsToEachCursorsCredit(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.grpcTopic(nil, []int32{1, 2, 3}, []int32{1, 2, 3})
	p, f := c.grpcProducer(1, topic), c.grpcFetcher(1, topic)
	for i, value := range []string{"a", "b", "c", "d"} {
		p.writeAt(int64(i), 0, grpcBatch(value))
	}
	size := len(grpcBatch("a"))

	f.open(&sluicev1.OpenCursor{Cursor: 1}, &sluicev1.OpenCursor{Cursor: 2, Partition: 1, CreditBytes: 1 << 20})
	f.expect("1 [] 0/4")
	f.expect("2 [] 0/0")
	f.credit(1, 1)
	f.expect("1 [a] 1/4")

	// This only pays off the debt, and the other cursor is not held up.
	f.credit(1, size-1)
	p.writeAt(0, 1, grpcBatch("pushed"))
	f.expect("2 [pushed] 1/1")
	f.credit(1, 2*size)
	f.expect("1 [b c] 3/4")

	seek := &sluicev1.OpenCursor{Cursor: 3, TopicId: topic.GetId(), Offset: 2, CreditBytes: 1 << 20}
	must(t, f.Send(&sluicev1.FetchRequest{Close: []uint64{1, 2, 99}, Open: []*sluicev1.OpenCursor{seek}}))
	f.expect("3 [c d] 4/4")
	f.credit(1, 1<<20)
	p.writeAt(1, 1, grpcBatch("dropped"))
	p.writeAt(4, 0, grpcBatch("e"))
	f.expect("3 [e] 5/5")

	must(t, f.CloseSend())
	if response, err := f.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, %v", response, err)
	}
}

func TestGRPCLargestBatchPassesBothWays(t *testing.T) {
	c := sharedCluster(t)
	topic := c.grpcTopic(map[string]string{"max.message.bytes": fmt.Sprint(record.MaxBatchSize)}, []int32{1})
	batch := grpcBatch(strings.Repeat("x", record.MaxBatchSize-74))
	if len(batch) != record.MaxBatchSize {
		t.Fatalf("the batch has %d bytes", len(batch))
	}
	c.grpcProducer(1, topic).writeAt(0, 0, batch)
	f := c.grpcFetcher(1, topic)
	f.open(&sluicev1.OpenCursor{CreditBytes: 1})
	f.expect("0 [xxxxxxxx] 1/1")
}

func TestGRPCReaderThatStallsHoldsUpNoWriterAndCursorsTakeTurns(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.grpcTopic(nil, []int32{1}, []int32{1})
	p, f := c.grpcProducer(1, topic), c.grpcFetcher(1, topic)
	f.open(&sluicev1.OpenCursor{Cursor: 0, CreditBytes: 1 << 62}, &sluicev1.OpenCursor{Cursor: 1, Partition: 1, CreditBytes: 1 << 62})
	const backlog = 100 // batches, together far more than gRPC buffers
	big := grpcBatch(strings.Repeat("x", 500_000))
	for i := range int64(backlog) {
		p.writeAt(i, 0, big)
	}
	p.writeAt(0, 1, grpcBatch("urgent"))

	var reached [2]int64
	for reached[1] == 0 {
		result := f.next()
		reached[result.GetCursor()] = result.GetNextOffset()
	}
	if reached[0] > backlog/2 {
		t.Errorf("the second partition waited for %d batches of the first", reached[0])
	}
	for reached[0] < backlog {
		result := f.next()
		if reached[0] += int64(len(result.GetBatches()) / len(big)); reached[0] != result.GetNextOffset() {
			t.Fatalf("%d batches came, and the cursor is at %d", reached[0], result.GetNextOffset())
		}
	}
}

func TestGRPCBadCursorEndsOnlyItself(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.grpcTopic(nil, []int32{1, 2}, []int32{2, 1})
	c.grpcProducer(1, topic).writeAt(0, 0, grpcBatch("a"))
	f := c.grpcFetcher(1, topic)
	for cursor, code := range map[*sluicev1.OpenCursor]errcode.Code{
		{Offset: 50}:                  errcode.OffsetOutOfRange,
		{Offset: -5}:                  errcode.OffsetOutOfRange,
		{Partition: 1}:                errcode.NotLeaderOrFollower,
		{Partition: 2}:                errcode.UnknownTopicOrPartition,
		{LeaderEpoch: new(int32(50))}: errcode.UnknownLeaderEpoch,
	} {
		f.open(cursor)
		got := f.next().GetError()
		if grpcWantError(t, got, code, ""); (got.GetLeader().GetBroker() == 2) != (code == errcode.NotLeaderOrFollower) {
			t.Errorf("%v has the hint %v", code, got.GetLeader())
		}
	}
	f.open(&sluicev1.OpenCursor{CreditBytes: 100})
	f.expect("0 [a] 1/1")

	_, err := c.grpcStubs(2).DeleteTopic(testContext(t), &sluicev1.DeleteTopicRequest{Topic: topic.GetName()})
	must(t, err)
	if got := f.next().GetError(); !got.GetRetriable() {
		t.Errorf("after the topic's deletion, got %v", got)
	}

	f.open(&sluicev1.OpenCursor{Cursor: 7}, &sluicev1.OpenCursor{Cursor: 7})
	_, err = f.Recv()
	grpcWantStatus(t, err, codes.InvalidArgument, errcode.InvalidRequest, "cursor 7 is open already")
}

func TestGRPCReaderNoticesUncleanElection(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(2), withControllers(1))
	topic := c.grpcTopic(nil, []int32{1, 2})
	first := topic.GetPartitions()[0].GetLeaderEpoch()
	p := c.grpcProducer(1, topic)
	p.writeAt(0, 0, grpcBatch("kept"))
	c.stop(2)
	p.writeAt(1, 0, grpcBatch("lost", "too"))
	c.kill(1)
	c.start(2)

	stubs := c.grpcStubs(2)
	election := &sluicev1.ElectLeaderRequest{Topic: topic.GetName(), Unclean: true, DryRun: true}
	eventually(t, func() error {
		elected, err := stubs.ElectLeader(t.Context(), election)
		if err == nil && (elected.GetLeader() != 2 || elected.GetEndOffset() != 1) {
			err = fmt.Errorf("the dry run says %v", elected)
		}
		return err
	})
	election.DryRun = false
	_, err := stubs.ElectLeader(testContext(t), election)
	must(t, err)
	c.grpcEnd(2, topic, 0)
	c.grpcProducer(2, topic).writeAt(1, 0, grpcBatch("x", "y", "z"))

	f := c.grpcFetcher(2, topic)
	f.open(&sluicev1.OpenCursor{Offset: 3, LastReadEpoch: &first, CreditBytes: 1000})
	result := f.next()
	grpcWantError(t, result.GetError(), errcode.OffsetOutOfRange, "the log was cut")
	if cut := result.GetTruncation(); cut.GetEndOffset() != 1 || cut.GetLeaderEpoch() != first {
		t.Errorf("got %v", cut)
	}
	f.open(&sluicev1.OpenCursor{Offset: 1, LeaderEpoch: &first})
	grpcWantError(t, f.next().GetError(), errcode.FencedLeaderEpoch, "")
	f.open(&sluicev1.OpenCursor{Offset: 1, LastReadEpoch: &first, CreditBytes: 1000})
	f.expect("0 [x y z] 4/4")
}

func TestGRPCListOffsetsAndDeleteRecords(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.grpcTopic(nil, []int32{1, 2, 3})
	c.grpcProducer(1, topic).writeAt(0, 0, grpcBatch("at 1000", "at 2000", "at 3000", "at 4000"))

	request := &sluicev1.DeleteRecordsRequest{Topic: topic.GetName(), BeforeOffset: 1}
	_, err := c.grpcStubs(2).DeleteRecords(ctx, request)
	if hint := grpcWantStatus(t, err, codes.Unavailable, errcode.NotLeaderOrFollower, "").GetLeader(); hint.GetAddress() != c.node(1).GRPC {
		t.Errorf("the hint is %v", hint)
	}
	deleted, err := c.grpcStubs(1).DeleteRecords(ctx, request)
	must(t, err)

	queries := []*sluicev1.OffsetQuery{
		{Kind: sluicev1.OffsetKind_OFFSET_KIND_EARLIEST},
		{Kind: sluicev1.OffsetKind_OFFSET_KIND_LATEST},
		{Kind: sluicev1.OffsetKind_OFFSET_KIND_AT_TIME, TimestampMs: 2500},
		{Kind: sluicev1.OffsetKind_OFFSET_KIND_AT_TIME, TimestampMs: 4001},
		{Kind: sluicev1.OffsetKind_OFFSET_KIND_NEWEST_TIMESTAMP},
		{},
	}
	for _, query := range queries {
		query.TopicId = topic.GetId()
	}
	response, err := c.grpcStubs(1).ListOffsets(ctx, &sluicev1.ListOffsetsRequest{Queries: queries})
	must(t, err)
	got := []string{fmt.Sprint(deleted.GetStartOffset())}
	for _, r := range response.GetResults() {
		got = append(got, fmt.Sprintf("%d@%d%s", r.GetOffset(), r.GetTimestampMs(), r.GetError().GetName()))
	}
	grpcWantEqual(t, got, "1", "1@-1", "4@-1", "2@3000", "-1@-1", "3@4000", "0@0INVALID_REQUEST")
}
