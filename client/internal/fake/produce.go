package fake

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// Try is one batch as it reached its leader.
type Try struct {
	// Number counts the cluster's tries from 0.
	Number    int
	Broker    int32
	Request   uint64
	Partition int32
	Batch     record.Batch
}

// Verdict is what becomes of a try. The zero value writes and answers it.
type Verdict struct {
	// Skip leaves the batch unwritten. Late does so until [Cluster.Release].
	Skip, Late bool
	// Answer replaces the answer with an error.
	Answer error
	// Hold keeps the answer back until [Cluster.Release], and Cut ends the stream instead of answering.
	Hold, Cut bool
	// AppendTime is given as the log-append time, unless it is 0.
	AppendTime record.Timestamp
}

// Refuse is the verdict of a broker that writes nothing, and says why.
func Refuse(err error) Verdict { return Verdict{Skip: true, Answer: err} }

// Script sets who judges each try from now on, or nobody for nil. It runs under the cluster's lock.
func (c *Cluster) Script(judge func(Try) Verdict) { c.change(func() { c.script = judge }) }

// Throttle has the stream that took the last try announce a pause for a quota.
func (c *Cluster) Throttle(pause time.Duration) { c.change(func() { c.lastStream.throttle = pause }) }

// Tries returns every try so far.
func (c *Cluster) Tries() []Try {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.tries)
}

// Release makes the writes that are late, and sends the answers that are held.
func (c *Cluster) Release() {
	c.change(func() {
		for _, release := range c.held {
			release()
		}
		c.held = nil
	})
}

// produceStream is guarded by the cluster's lock.
type produceStream struct {
	results []*sluicev1.ProduceResult
	pending int
	ended   error
	// throttle is a notice that is due.
	throttle time.Duration
}

func (b *broker) Produce(stream sluicev1.LogService_ProduceServer) error {
	c, s := b.cluster, new(produceStream)
	go func() {
		for {
			request, err := stream.Recv()
			if err == nil {
				err = b.thaw(stream.Context())
			}
			c.change(func() {
				for i := range request.GetBatches() {
					if s.ended == nil && err == nil {
						b.take(s, request, i)
					}
				}
				s.ended = errors.Join(s.ended, err)
			})
			if err != nil {
				return
			}
		}
	}()
	for {
		var results []*sluicev1.ProduceResult
		var ended error
		var throttle time.Duration
		err := c.await(stream.Context(), func() bool {
			if b.frozen {
				return false
			}
			if results, s.results, ended = s.results, nil, s.ended; errors.Is(ended, io.EOF) && s.pending > 0 {
				ended = nil
			}
			throttle, s.throttle = s.throttle, 0
			return len(results) > 0 || ended != nil || throttle > 0
		})
		if len(results) > 0 || throttle > 0 {
			err = stream.Send(&sluicev1.ProduceResponse{Results: results, ThrottleTimeMs: int32(throttle.Milliseconds())})
		}
		switch {
		case errors.Is(ended, io.EOF):
			return nil
		case err != nil || ended != nil:
			return errors.Join(err, ended)
		}
	}
}

func (b *broker) take(s *produceStream, request *sluicev1.ProduceRequest, index int) {
	c, item := b.cluster, request.GetBatches()[index]
	result := &sluicev1.ProduceResult{RequestId: request.GetRequestId(), Index: int32(index), AppendTimeMs: -1}
	answer := func() {
		if s.pending--; result.GetError() != nil || request.GetAcks() != sluicev1.Acks_ACKS_NONE {
			s.results = append(s.results, result)
		}
	}
	s.pending++
	t, p, refusal := b.lead(item.GetTopicId(), item.GetPartition())
	if result.Error = refusal; refusal != nil {
		answer()
		return
	}

	try := Try{len(c.tries), b.id, request.GetRequestId(), item.GetPartition(), item.GetBatch()}
	c.tries, c.lastStream = append(c.tries, try), s
	var v Verdict
	if c.script != nil {
		v = c.script(try)
	}
	write := func() {
		offset, err := t.write(p, try.Batch)
		if v.Answer == nil {
			result.BaseOffset, result.Error = int64(offset), wire.NewError(err)
		}
	}
	if result.Error = wire.NewError(v.Answer); v.AppendTime != 0 {
		result.AppendTimeMs = int64(v.AppendTime)
	}
	if v.Late {
		c.held = append(c.held, write)
	} else if !v.Skip {
		write()
	}
	switch {
	case v.Cut:
		s.ended = errors.New("the test has cut the stream")
	case v.Hold:
		c.held = append(c.held, answer)
	default:
		answer()
	}
}

func (t *topic) write(p *partition, b record.Batch) (record.Offset, error) {
	if len(b) > t.maxBatch {
		return 0, errcode.New(errcode.MessageTooLarge, "the batch has %d bytes, and max.message.bytes is %d", len(b), t.maxBatch)
	}
	if err := b.Validate(record.Rules{}); err != nil {
		return 0, err
	}
	return p.write(b)
}
