package integration

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/connectivity"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/client"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func TestAThousandStalledClientsLeaveMemoryBoundedAndOthersServed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the broker's memory is read from /proc")
	}
	bound := 1 << 30
	if underRaceDetector() {
		bound = math.MaxInt // most of the memory is the detector's
	}
	c := startCluster(t, withBrokers(1), withControllers(1),
		withSetting("queued.max.request.bytes", "16777216"), withSetting("queued.max.response.bytes", "16777216"))
	broker, backlog, large := c.node(1), newKafkaTopic(t, c), strings.Repeat("x", 200<<10)
	for range 80 {
		backlog.write(large)
	}
	topic := c.createTopic(1, 1)
	checkMemory := func() {
		if peak := peakMemory(t, broker.PID); peak > bound {
			t.Fatalf("the broker has held %d MiB, and the bound is %d", peak>>20, bound>>20)
		}
	}

	fetch := backlog.fetchRequest(12, 0)
	fetch.Topics[0].Partitions[0].PartitionMaxBytes = 8 << 20
	open, err := proto.Marshal(&sluicev1.FetchRequest{Open: []*sluicev1.OpenCursor{{TopicId: backlog.id[:], CreditBytes: 1 << 30}}})
	must(t, err)
	const announced, sent = 8 << 20, 3 << 20
	kafkaHalf := kmsg.NewRequestFormatter().AppendRequest(nil, backlog.produceRequest(12, 1, make([]byte, announced)), 1)[:sent]

	var stalled sync.WaitGroup
	t.Cleanup(stalled.Wait)
	var senders, readers atomic.Int32 // that the broker has closed
	kinds := []struct {
		count   int
		address string
		says    []byte
		closed  *atomic.Int32 // nil for a client that never reads
	}{
		{100, broker.Kafka, nil, nil},
		{100, broker.GRPC, grpcCalls(t, "", 0, 0, nil), nil},
		{200, broker.Kafka, kafkaHalf, &senders},
		{200, broker.GRPC, grpcCalls(t, sluicev1.LogService_Produce_FullMethodName, 1, announced, make([]byte, sent)), &senders},
		{100, broker.Kafka, kmsg.NewRequestFormatter().AppendRequest(nil, fetch, 1), nil},
		// These read their sockets, and never open their streams' windows.
		{300, broker.GRPC, grpcCalls(t, sluicev1.LogService_Fetch_FullMethodName, 2, len(open), open), &readers},
	}
	for i := range 300 {
		for _, kind := range kinds {
			if i >= kind.count {
				continue
			}
			conn, err := net.Dial("tcp", kind.address)
			must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			tcp, _ := conn.(*net.TCPConn)
			must(t, errors.Join(tcp.SetWriteBuffer(64<<10), tcp.SetReadBuffer(64<<10))) // to spare the machine
			stalled.Go(func() {
				if _, _ = conn.Write(kind.says); kind.closed != nil {
					_, _ = io.Copy(io.Discard, conn)
					kind.closed.Add(1)
				}
			})
		}
	}

	// These clients are new, so they too have to get past the crowd.
	ctx, sdk := testContext(t), c.client()
	eventually(t, func() error {
		checkMemory()
		_, err := sdk.Topic(ctx, topic)
		return err
	})
	producer, err := sdk.NewProducer()
	must(t, err)
	c.send(producer, topic, "small", large)
	must(t, producer.Close(ctx))
	kafka := kafkaClient(t, c, kgo.ConsumeTopics(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(t, kafka.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(large)}).FirstErr())
	reader, err := sdk.NewReader(client.UntilEnd())
	must(t, err)
	defer reader.Close()
	eventually(t, func() error { return reader.Assign(ctx, topic, client.Earliest()) }) // it waits only seconds for a leader
	var sizes []int
	for message, err := range reader.Messages(ctx) {
		must(t, err)
		sizes = append(sizes, len(message.Value))
	}
	kafkaEqual(t, "the sizes of the values", sizes, []int{len("small"), len(large), len(large)})
	for read := 0; read < 3; {
		read += kafka.PollFetches(ctx).NumRecords()
		must(t, ctx.Err())
	}

	eventually(t, func() error {
		checkMemory()
		if senders.Load() == 0 || readers.Load() == 0 {
			return fmt.Errorf("the broker has closed %d stalled senders and %d stalled readers", senders.Load(), readers.Load())
		}
		return nil
	})
	t.Logf("the broker has held %d MiB at most", peakMemory(t, broker.PID)>>20)
}

func TestBusyClientsShareTheSmallestBudgets(t *testing.T) {
	t.Parallel()
	const clients, producers, records = 4, 4, 4
	c := startCluster(t, withBrokers(1), withControllers(1),
		withSetting("queued.max.request.bytes", "1048576"), withSetting("queued.max.response.bytes", "1048576"))
	topic, ctx := c.createTopic(4, 1), testContext(t)
	var writers sync.WaitGroup
	for range clients {
		sdk := c.client()
		for range producers { // which share a connection
			producer, err := sdk.NewProducer()
			must(t, err)
			writers.Go(func() {
				var err error
				for i := 0; i < records && err == nil; i++ {
					_, err = producer.Send(ctx, client.Record{Topic: topic, Value: make([]byte, 700<<10)})
				}
				if err := errors.Join(err, producer.Close(ctx)); err != nil {
					t.Error(err)
				}
			})
		}
	}
	writers.Wait()
	kafkaEqual(t, "the records read", len(c.readAll(topic)), clients*producers*records)
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1), withSetting("connections.max.idle.ms", "500"))
	ctx, conn := testContext(t), c.grpcStubs(1).conn
	eventually(t, func() error { // the connection may count as idle before the call is on it
		_, err := healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
		return err
	})
	kafkaDial(t, c, 1).expectClosed()
	for state := conn.GetState(); state != connectivity.Idle; state = conn.GetState() {
		conn.WaitForStateChange(ctx, state)
		must(t, ctx.Err())
	}
}

// grpcCalls returns the bytes of a connection that begins calls, each with a message of the announced size.
func grpcCalls(t *testing.T, method string, calls, announced int, message []byte) []byte {
	t.Helper()
	out := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(out, nil)
	must(t, framer.WriteSettings())
	for i := range calls {
		var block bytes.Buffer
		encoder, stream := hpack.NewEncoder(&block), uint32(2*i+1)
		for _, f := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":path", method}, {":authority", "broker"}, {"content-type", "application/grpc"},
		} {
			must(t, encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1], Sensitive: true}))
		}
		must(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true}))
		for data := range slices.Chunk(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(announced)), message...), 16<<10) {
			must(t, framer.WriteData(stream, false, data))
		}
	}
	return out.Bytes()
}

// peakMemory returns the most bytes that a process has had resident.
func peakMemory(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	must(t, err)
	return kibibytes << 10
}
