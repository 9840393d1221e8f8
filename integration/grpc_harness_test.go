package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// grpcStubs are what a user of generated code has: the stock codec, and nothing of the SDK.
type grpcStubs struct {
	sluicev1.LogServiceClient
	sluicev1.AdminServiceClient
	sluicev1.GatewayServiceClient
	conn *grpc.ClientConn
}

func (c *cluster) grpcStubs(broker id.Node) grpcStubs {
	c.t.Helper()
	conn, err := grpc.NewClient(c.node(broker).GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*record.MaxBatchSize)))
	must(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	return grpcStubs{sluicev1.NewLogServiceClient(conn), sluicev1.NewAdminServiceClient(conn), sluicev1.NewGatewayServiceClient(conn), conn}
}

// grpcTopic makes a topic with one partition for each list of replicas, and waits until those serve it.
func (c *cluster) grpcTopic(settings map[string]string, placement ...[]int32) *sluicev1.Topic {
	c.t.Helper()
	request := &sluicev1.CreateTopicRequest{Topic: topicName(c.t), Settings: settings}
	for _, replicas := range placement {
		request.Placement = append(request.Placement, &sluicev1.Placement{Replicas: replicas})
	}
	created, err := c.grpcStubs(1).CreateTopic(testContext(c.t), request)
	must(c.t, err)
	for _, broker := range c.ids(id.RoleBroker) {
		c.grpcAwaitVersion(broker, created.GetVersion())
	}
	for i, replicas := range placement {
		c.grpcEnd(id.Node(replicas[0]), created.GetTopic(), int32(i))
	}
	return created.GetTopic()
}

func (c *cluster) grpcAwaitVersion(broker id.Node, version uint64) {
	c.t.Helper()
	_, err := c.grpcStubs(broker).Metadata(testContext(c.t), &sluicev1.MetadataRequest{NewerThan: version - 1, MaxWaitMs: 60_000})
	must(c.t, err)
}

// grpcEnd waits until the broker leads the partition, and returns the partition's latest offset.
func (c *cluster) grpcEnd(leader id.Node, topic *sluicev1.Topic, partition int32) (end int64) {
	c.t.Helper()
	stubs := c.grpcStubs(leader)
	eventually(c.t, func() error {
		response, err := stubs.ListOffsets(c.t.Context(), &sluicev1.ListOffsetsRequest{Queries: []*sluicev1.OffsetQuery{
			{TopicId: topic.GetId(), Partition: partition, Kind: sluicev1.OffsetKind_OFFSET_KIND_LATEST},
		}})
		if err != nil {
			return err
		}
		result := response.GetResults()[0]
		if end = result.GetOffset(); result.GetError() != nil {
			return fmt.Errorf("%v", result.GetError())
		}
		return nil
	})
	return end
}

// grpcLeader waits until, as the asked broker sees it, partition 0 has a leader that serves it and at least
// inSync replicas in sync, and its leader is none of the excluded ones.
func (c *cluster) grpcLeader(asked id.Node, topic *sluicev1.Topic, inSync int, excluded ...id.Node) (leader id.Node) {
	c.t.Helper()
	stubs := c.grpcStubs(asked)
	eventually(c.t, func() error {
		response, err := stubs.DescribeTopic(c.t.Context(), &sluicev1.DescribeTopicRequest{Topic: topic.GetName()})
		if err != nil {
			return err
		}
		p := response.GetTopic().GetPartitions()[0]
		if leader = id.Node(p.GetLeader()); leader == id.NoNode || slices.Contains(excluded, leader) || len(p.GetIsr()) < inSync {
			return fmt.Errorf("the partition is %v", p)
		}
		return nil
	})
	c.grpcEnd(leader, topic, 0)
	return leader
}

func grpcBatch(values ...string) record.Batch {
	var records []record.Record
	for i, value := range values {
		records = append(records, record.Record{Timestamp: record.Timestamp(1000 * (i + 1)), Value: []byte(value)})
	}
	return record.Build(records...)
}

// grpcProducer is one Produce stream.
type grpcProducer struct {
	sluicev1.LogService_ProduceClient
	t     testing.TB
	topic *sluicev1.Topic
}

func (c *cluster) grpcProducer(broker id.Node, topic *sluicev1.Topic) grpcProducer {
	c.t.Helper()
	stream, err := c.grpcStubs(broker).Produce(testContext(c.t))
	must(c.t, err)
	return grpcProducer{stream, c.t, topic}
}

func (p grpcProducer) batch(partition int32, batch []byte) *sluicev1.ProduceBatch {
	return &sluicev1.ProduceBatch{TopicId: p.topic.GetId(), Partition: partition, Batch: batch}
}

// results receives until it has n.
func (p grpcProducer) results(n int) (results []*sluicev1.ProduceResult) {
	p.t.Helper()
	for len(results) < n {
		response, err := p.Recv()
		must(p.t, err)
		results = append(results, response.GetResults()...)
	}
	return results
}

// write sends one batch with acks=all and returns its result.
func (p grpcProducer) write(partition int32, batch []byte) *sluicev1.ProduceResult {
	p.t.Helper()
	must(p.t, p.Send(&sluicev1.ProduceRequest{Batches: []*sluicev1.ProduceBatch{p.batch(partition, batch)}}))
	return p.results(1)[0]
}

func (p grpcProducer) writeAt(offset int64, partition int32, batch []byte) {
	p.t.Helper()
	if result := p.write(partition, batch); result.GetError() != nil || result.GetBaseOffset() != offset {
		p.t.Fatalf("want offset %d, got %v", offset, result)
	}
}

func grpcWantError(t testing.TB, got *sluicev1.Error, code errcode.Code, text string) {
	t.Helper()
	if got.GetCode() != int32(code) || got.GetName() != code.String() || !strings.Contains(got.GetMessage(), text) {
		t.Errorf("want %v with %q, got %v", code, text, got)
	}
}

// grpcWantStatus checks how a whole call failed, and returns the Error among its details.
func grpcWantStatus(t testing.TB, err error, want codes.Code, code errcode.Code, text string) *sluicev1.Error {
	t.Helper()
	s := status.Convert(err)
	if s.Code() != want || len(s.Details()) != 1 {
		t.Fatalf("want status %v with %v, got %v", want, code, err)
	}
	detail, _ := s.Details()[0].(*sluicev1.Error)
	grpcWantError(t, detail, code, text)
	return detail
}

func grpcWantEqual[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got  %.2000s\nwant %.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}
