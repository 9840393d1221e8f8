package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	// maxReads bounds the Read and Subscribe calls in progress. Each has a stream to every leader that it reads from.
	maxReads = 512
	// readAhead is what the SDK may fetch for a caller that is not reading.
	readAhead = 1 << 20
	// responseBytes is well below the 4 MiB that gRPC clients accept by default. A larger record goes alone.
	responseBytes = 1 << 20
)

var errTooManyReads = errcode.New(errcode.ThrottlingQuotaExceeded,
	"this broker is at its limit of %d Read and Subscribe calls, or this user at three quarters of it; try again, or use another", maxReads)

// Read implements [sluicev1.GatewayServiceServer].
func (g *Gateway) Read(request *sluicev1.ReadRequest, stream sluicev1.GatewayService_ReadServer) error {
	right := g.need(stream.Context(), auth.Read, auth.Topic(request.GetTopic()))
	if err := right.check(); err != nil {
		return err
	}
	a, end, err := g.begin(stream.Context(), g.reading, 1, errTooManyReads)
	if err != nil {
		return err
	}
	defer end()

	options := []client.ReaderOption{client.WithPrefetchBytes(readAhead)}
	if request.GetUntilEnd() {
		options = append(options, client.UntilEnd())
	}
	if request.GetReadUncommitted() {
		options = append(options, client.WithIsolation(client.ReadUncommitted))
	}
	reader, err := a.client.NewReader(options...)
	if err != nil {
		return err
	}
	defer reader.Close()
	if err := a.assign(stream.Context(), reader, request); err != nil {
		return unsent(err)
	}
	// The headers tell the caller that its starting offsets are fixed: what is written from now on is read.
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(stream.Context())
	defer stop(nil)
	defer g.watch(ctx, right, stop)()
	for {
		messages, pollErr := reader.Poll(ctx)
		if err := cmp.Or(context.Cause(ctx), right.check()); err != nil {
			return err
		}
		if err := send(stream, messages, request.GetText()); err != nil {
			return err
		}
		if errors.Is(pollErr, io.EOF) {
			return nil
		} else if pollErr != nil {
			return pollErr
		}
	}
}

func (a *agent) assign(ctx context.Context, reader *client.Reader, request *sluicev1.ReadRequest) error {
	ctx, cancel := withinDeadline(ctx)
	defer cancel()
	start, err := startOf(request)
	if err != nil {
		return err
	}
	partitions, err := a.partitionsOf(ctx, request)
	if err != nil {
		return err
	}
	var fromStart []client.Partition
	for _, p := range partitions {
		if offset, resumed := request.GetResume()[int32(p)]; !resumed {
			fromStart = append(fromStart, p)
		} else if err := reader.Assign(ctx, request.GetTopic(), client.AtOffset(client.Offset(offset)), p); err != nil {
			return err
		}
	}
	if len(fromStart) == 0 {
		return nil
	}
	return reader.Assign(ctx, request.GetTopic(), start, fromStart...)
}

func startOf(request *sluicev1.ReadRequest) (client.Position, error) {
	switch start := request.GetStart().(type) {
	case *sluicev1.ReadRequest_Offset:
		return client.AtOffset(client.Offset(start.Offset)), nil
	case *sluicev1.ReadRequest_TimestampMs:
		return client.AtTime(record.Timestamp(max(start.TimestampMs, 0)).Time()), nil
	}
	return positionOf(request.GetEdge())
}

func positionOf(edge sluicev1.Edge) (client.Position, error) {
	switch edge {
	case sluicev1.Edge_EDGE_UNSPECIFIED, sluicev1.Edge_EDGE_EARLIEST:
		return client.Earliest(), nil
	case sluicev1.Edge_EDGE_LATEST:
		return client.Latest(), nil
	default:
		return client.Position{}, errcode.New(errcode.InvalidRequest, "edge is %d; use EDGE_EARLIEST or EDGE_LATEST", edge)
	}
}

// partitionsOf returns the partitions that the request reads, each once and in order.
func (a *agent) partitionsOf(ctx context.Context, request *sluicev1.ReadRequest) ([]client.Partition, error) {
	var partitions []client.Partition
	for _, p := range request.GetPartitions() {
		partitions = append(partitions, client.Partition(p))
	}
	if len(partitions) == 0 {
		topic, err := a.client.Topic(ctx, request.GetTopic(), client.Fresh())
		if err != nil {
			return nil, err
		}
		for _, p := range topic.Partitions {
			partitions = append(partitions, p.Partition)
		}
	}
	slices.Sort(partitions)
	for p := range request.GetResume() {
		if _, read := slices.BinarySearch(partitions, client.Partition(p)); !read {
			return nil, errcode.New(errcode.InvalidRequest, "resume has an offset for partition %d, which is not among those to be read", p)
		}
	}
	return slices.Compact(partitions), nil
}

func send(stream sluicev1.GatewayService_ReadServer, messages []client.Message, text bool) error {
	var records []*sluicev1.Record
	size := 0
	for i := range messages {
		r := toAPI(&messages[i], text)
		n := proto.Size(r)
		if len(records) > 0 && size+n > responseBytes {
			if err := stream.Send(&sluicev1.ReadResponse{Records: records}); err != nil {
				return err
			}
			records, size = nil, 0
		}
		records, size = append(records, r), size+n
	}
	if len(records) == 0 {
		return nil
	}
	return stream.Send(&sluicev1.ReadResponse{Records: records})
}
