package produce

import (
	"context"
	"errors"
	"io"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// Write sends one finished batch to its partition's leader, outside any pipeline, and tries again until ctx ends.
func Write(ctx context.Context, c *cluster.Cluster, t *cluster.Topic, partition int32, b record.Batch, acks sluicev1.Acks) Outcome {
	// A copy, because gRPC may go on reading after a try has been given up.
	owner := buffer.Get(len(b))
	defer owner.Release()
	copy(owner.Bytes(), b)
	request := &wire.ProduceRequest{Acks: acks, Batches: []wire.ProduceBatch{{
		Partition: id.TopicPartition{Topic: t.ID, Partition: id.Partition(partition)},
		Batch:     buffer.Slice{Data: owner.Bytes(), Owner: owner},
	}}}

	o := Outcome{Topic: t.Name, Partition: partition, Base: record.NoOffset, AppendTime: record.NoTimestamp}
	var doubt error
	err := c.AtLeader(ctx, t, partition, func(ctx context.Context, address string) error {
		result, err := exchange(ctx, c, address, request)
		if refusal := result.GetError(); refusal != nil {
			c.Follow(cluster.Hint{Topic: t, Partition: partition, Leader: refusal.GetLeader()})
			err = cluster.ItemError(refusal)
		} else if result != nil {
			o.Base, o.AppendTime = record.Offset(result.GetBaseOffset()), record.Timestamp(result.GetAppendTimeMs())
		}
		if errors.Is(err, errcode.DuplicateSequenceNumber) {
			return nil
		}
		if doubt == nil && errcode.Of(err).OutcomeUnknown() {
			doubt = err
		}
		return err
	})
	if err != nil {
		o.Err, o.MaybeWritten = conclude(doubt, err), doubt != nil
	}
	return o
}

// exchange sends a request on a stream of its own. Under acks=0, a success has no result.
func exchange(ctx context.Context, c *cluster.Cluster, address string, request *wire.ProduceRequest) (*sluicev1.ProduceResult, error) {
	s, err := c.Open(ctx, address, cluster.Produce)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	_ = s.SendMsg(request) // RecvMsg gives the cause of a failure
	_ = s.CloseSend()
	var response sluicev1.ProduceResponse
	err = s.RecvMsg(&response)
	for err == nil && len(response.GetResults()) == 0 && response.GetThrottleTimeMs() > 0 { // the batch waits for its quota
		response.Reset()
		err = s.RecvMsg(&response)
	}
	switch {
	case errors.Is(err, io.EOF) && request.Acks == sluicev1.Acks_ACKS_NONE:
		return nil, nil
	case err != nil:
		return nil, broken(address, request.Acks, s.Explain(err))
	case len(response.GetResults()) != 1:
		return nil, errcode.New(errcode.UnknownServerError, "the broker at %s gave %d results for one batch", address, len(response.GetResults()))
	default:
		return response.GetResults()[0], nil
	}
}

// broken returns the error for the batches that were in flight when their stream ended. A broker that says
// goodbye has answered all that it took. Otherwise they may have been written, whatever the cause says.
func broken(address string, acks sluicev1.Acks, cause error) error {
	code := errcode.Of(cause)
	if code == errcode.BrokerNotAvailable && acks != sluicev1.Acks_ACKS_NONE || code.OutcomeUnknown() && code.Retriable() {
		return cause
	}
	return errcode.New(errcode.NetworkException, "the stream to the broker at %s ended: %s", address, cause.Error())
}
