package integration

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/devcluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// bareProducer sends one ready-made request again and again, with one system call each time and no goroutine of its
// own. So what a benchmark measures with it is the door, and not a client library.
type bareProducer interface {
	send() error
	// await returns once the oldest request in flight has been acknowledged.
	await() error
	io.Closer
}

type bareDialer func(t testing.TB, leader devcluster.Node, w bareWrite) bareProducer

type bareWrite struct {
	topic     string
	topicID   []byte
	partition int32
	batch     record.Batch
}

type bareConn struct {
	net.Conn
	in      *bufio.Reader
	request []byte
}

func dialBare(t testing.TB, address string) bareConn {
	conn, err := net.Dial("tcp", address)
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return bareConn{Conn: conn, in: bufio.NewReader(conn)}
}

func (c *bareConn) send() error {
	_, err := c.Write(c.request)
	return err
}

type bareKafka struct {
	bareConn
	reply []byte
}

// bareKafkaVersion is the last version of Produce whose reply has only the correlation id before its body.
const bareKafkaVersion = 8

func dialBareKafka(t testing.TB, leader devcluster.Node, w bareWrite) bareProducer {
	k := &bareKafka{bareConn: dialBare(t, leader.Kafka)}
	k.request = kmsg.NewRequestFormatter(kmsg.FormatterClientID("bare")).AppendRequest(nil, &kmsg.ProduceRequest{
		Version: bareKafkaVersion, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
			{Topic: w.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: w.partition, Records: w.batch}}},
		},
	}, 1)
	return k
}

func (k *bareKafka) await() error {
	const head = 8 // the size and the correlation id
	size, err := k.in.Peek(4)
	if err != nil {
		return err
	}
	n := 4 + int(binary.BigEndian.Uint32(size))
	k.reply = slices.Grow(k.reply[:0], n)[:n]
	if _, err := io.ReadFull(k.in, k.reply); err != nil {
		return err
	}
	response := kmsg.ProduceResponse{Version: bareKafkaVersion}
	if err := response.ReadFrom(k.reply[head:]); err != nil {
		return err
	}
	if code := errcode.Code(response.Topics[0].Partitions[0].ErrorCode); code != errcode.None {
		return code
	}
	return nil
}

// What RFC 9113 gives a connection until its peer says otherwise, and gRPC's prefix to each message.
const (
	http2Window   = 65535
	http2Frame    = 16 << 10
	messagePrefix = 5
)

// bareGRPC is one Produce call, on a connection of its own. It keeps to the broker's windows.
type bareGRPC struct {
	bareConn
	frames  *http2.Framer
	size    int    // of the request, as the windows count it
	windows [2]int // of the connection and of the call, which is stream 1
	unread  bytes.Buffer
	results int // that await has not returned yet
}

func dialBareGRPC(t testing.TB, leader devcluster.Node, w bareWrite) bareProducer {
	g := &bareGRPC{bareConn: dialBare(t, leader.GRPC), windows: [2]int{http2Window, http2Window}}
	g.frames = http2.NewFramer(g.Conn, g.in)
	g.frames.SetReuseFrames()

	message, err := proto.Marshal(&sluicev1.ProduceRequest{Batches: []*sluicev1.ProduceBatch{{TopicId: w.topicID, Partition: w.partition, Batch: w.batch}}})
	must(t, err)
	message = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	var request, headers bytes.Buffer
	for part := range slices.Chunk(message, http2Frame) {
		must(t, http2.NewFramer(&request, nil).WriteData(1, false, part))
	}
	g.request, g.size = request.Bytes(), len(message)

	encoder := hpack.NewEncoder(&headers)
	for _, field := range [][2]string{
		{":method", "POST"}, {":scheme", "http"}, {":path", sluicev1.LogService_Produce_FullMethodName}, {":authority", leader.GRPC},
		{"content-type", "application/grpc"}, {"te", "trailers"},
	} {
		must(t, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
	}
	const ample = 1 << 30 // for all the results that will ever come
	_, err = io.WriteString(g, http2.ClientPreface)
	must(t, errors.Join(err,
		g.frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: ample}),
		g.frames.WriteWindowUpdate(0, ample),
		g.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: headers.Bytes(), EndHeaders: true}),
	))
	return g
}

func (g *bareGRPC) send() error {
	for min(g.windows[0], g.windows[1]) < g.size {
		if err := g.readFrame(); err != nil {
			return err
		}
	}
	g.windows[0] -= g.size
	g.windows[1] -= g.size
	return g.bareConn.send()
}

func (g *bareGRPC) await() error {
	for g.results == 0 {
		if err := g.readFrame(); err != nil {
			return err
		}
	}
	g.results--
	return nil
}

func (g *bareGRPC) readFrame() error {
	frame, err := g.frames.ReadFrame()
	switch f := frame.(type) {
	case *http2.DataFrame:
		g.unread.Write(f.Data())
		return g.readResponses()
	case *http2.WindowUpdateFrame:
		g.windows[f.StreamID] += int(f.Increment)
	case *http2.SettingsFrame:
		if window, ok := f.Value(http2.SettingInitialWindowSize); ok {
			g.windows[1] += int(window) - http2Window
		}
		if !f.IsAck() {
			return g.frames.WriteSettingsAck()
		}
	case *http2.HeadersFrame:
		if f.StreamEnded() {
			return errors.New("the broker ended the call")
		}
	case *http2.RSTStreamFrame, *http2.GoAwayFrame:
		return fmt.Errorf("the broker sent %v", f)
	}
	return err
}

func (g *bareGRPC) readResponses() error {
	for g.unread.Len() >= messagePrefix {
		size := messagePrefix + int(binary.BigEndian.Uint32(g.unread.Bytes()[1:]))
		if g.unread.Len() < size {
			break
		}
		var response sluicev1.ProduceResponse
		if err := proto.Unmarshal(g.unread.Next(size)[messagePrefix:], &response); err != nil {
			return err
		}
		for _, result := range response.GetResults() {
			if result.GetError() != nil {
				return fmt.Errorf("the broker refused a batch: %v", result.GetError())
			}
			g.results++
		}
	}
	return nil
}
