package grpcapi

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/quota"
)

const (
	defaultProduceTimeout = 30 * time.Second

	// A stream is not read further while this many batches, or this many bytes of them, await their results.
	maxPendingBatches = 16384
	maxPendingBytes   = 128 << 20
	// Nor while this many results wait for the caller to take earlier ones.
	maxUnsentResults = 1024
)

var acksLevels = map[sluicev1.Acks]broker.Acks{
	sluicev1.Acks_ACKS_ALL:    broker.AcksAll,
	sluicev1.Acks_ACKS_LEADER: broker.AcksLeader,
	sluicev1.Acks_ACKS_NONE:   broker.AcksNone,
}

func (s *logService) NewProducerID(ctx context.Context, _ *sluicev1.NewProducerIDRequest) (*sluicev1.NewProducerIDResponse, error) {
	producer, err := s.broker.NewProducerID(ctx)
	if err != nil {
		return nil, err
	}
	return &sluicev1.NewProducerIDResponse{ProducerId: int64(producer)}, nil
}

// produceStream is one Produce call. One goroutine receives and appends, so batches keep their order. The
// handler's own sends the results, in the order in which the broker finishes them.
type produceStream struct {
	broker *broker.Broker
	caller *auth.Caller
	reach  metadata.Reach
	stream grpc.ServerStream
	// counter counts each batch as a request.
	counter *metrics.RequestCounter
	// abandoned is closed when the caller has gone.
	abandoned <-chan struct{}
	// wake tells the sender that there are results, or that the stream is closing.
	wake chan struct{}

	mu sync.Mutex
	// room is signalled when results have been sent, and on closing.
	room sync.Cond
	// The batches that have been taken and whose results have not been sent, and their bytes.
	pending, pendingBytes int
	finished              []*write
	// pause is how long the receiver has begun to wait for the quota, until the sender has passed that on.
	pause time.Duration
	// closing is why no more batches are taken: io.EOF, or the error that the call will end with.
	closing error
}

// write is one batch on its way. Each goes to the broker alone, so that it is answered without the others.
type write struct {
	stream  *produceStream
	size    int
	produce broker.Produce
	only    [1]broker.Write
	result  sluicev1.ProduceResult
	// done is the method finish, bound once for all of the write's uses.
	done func()
}

var writes sync.Pool

func (s *logService) Produce(stream sluicev1.LogService_ProduceServer) error {
	p := &produceStream{
		broker: s.broker, caller: auth.CallerOf(stream.Context()), reach: reachOf(stream.Context(), s.broker), stream: stream,
		abandoned: callerGone(stream.Context()), wake: make(chan struct{}, 1), counter: tallyOf(stream.Context()).call.method.counter,
	}
	p.room.L = &p.mu
	defer p.close(context.Canceled)
	defer context.AfterFunc(s.stopping, func() { p.close(s.errStopping()) })()
	// The receiver cannot be interrupted: it ends when the handler has returned.
	s.workers.Go(func() { p.close(s.contain(sluicev1.LogService_Produce_FullMethodName, p.receive)) })
	return p.send()
}

func (p *produceStream) receive() error {
	var request wire.ProduceRequest
	defer request.Release()
	ctx, throttle, announce := p.stream.Context(), p.broker.Throttle(quota.Produce), p.announcePause
	// Or a client that is over its quota could leave a request waiting on each of its streams, outside any budget.
	tally := tallyOf(ctx)
	tally.keeps = true
	for {
		if err := p.stream.RecvMsg(&request); err != nil {
			return err
		}
		size := 0
		for i := range request.Batches {
			size += len(request.Batches[i].Batch.Data)
		}
		waits, err := throttle.Admit(ctx, p.caller, size, announce)
		if tally.release(); err != nil {
			return err
		}
		if err := p.submit(&request); err != nil {
			return err
		}
		if request.Release(); waits.Paid > 0 {
			if err := throttle.AwaitPaid(ctx, p.caller, announce); err != nil {
				return err
			}
		}
	}
}

func (p *produceStream) announcePause(pause time.Duration) {
	p.mu.Lock()
	p.pause = pause
	p.mu.Unlock()
	p.wakeSender()
}

func (p *produceStream) submit(request *wire.ProduceRequest) error {
	acks, ok := acksLevels[request.Acks]
	if !ok {
		return errcode.New(errcode.InvalidRequiredAcks, "request %d has acks %d; use ACKS_ALL, ACKS_LEADER or ACKS_NONE", request.ID, request.Acks)
	}
	if len(request.Batches) > wire.MaxProduceBatches {
		return errcode.New(errcode.InvalidRequest, "request %d has more than %d batches; split it", request.ID, wire.MaxProduceBatches)
	}
	timeout := defaultProduceTimeout
	if request.TimeoutMs > 0 {
		timeout = time.Duration(request.TimeoutMs) * time.Millisecond
	}
	for i, b := range request.Batches {
		if err := p.take(len(b.Batch.Data)); err != nil {
			return err
		}
		w, ok := writes.Get().(*write)
		if !ok {
			w = new(write)
			w.done = w.finish
		}
		w.stream, w.size = p, len(b.Batch.Data)
		w.result.RequestId, w.result.Index = request.ID, int32(i)
		w.only[0] = broker.Write{Partition: b.Partition, Batch: b.Batch.Data}
		w.produce = broker.Produce{
			Caller: p.caller, Acks: acks, Timeout: timeout, TransactionalID: request.TransactionalID, Protocol: txn.Bumping,
			Owner: b.Batch.Owner, Writes: w.only[:], Done: w.done,
		}
		p.broker.Produce(&w.produce)
	}
	return nil
}

// take waits until the stream has room for another batch, and counts it.
func (p *produceStream) take(size int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.closing == nil && (p.pending >= maxPendingBatches || p.pendingBytes >= maxPendingBytes || len(p.finished) >= maxUnsentResults) {
		p.room.Wait()
	}
	if p.closing == nil {
		p.pending++
		p.pendingBytes += size
	}
	return p.closing
}

func (w *write) finish() {
	p := w.stream
	p.counter.Answered(w.produce.Took(), metrics.ErrorsOf(errcode.Of(w.only[0].Err)))
	p.mu.Lock()
	p.finished = append(p.finished, w)
	p.mu.Unlock()
	p.wakeSender()
}

func (p *produceStream) wakeSender() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// close stops the taking of batches. The first reason stands.
func (p *produceStream) close(reason error) {
	p.mu.Lock()
	if p.closing == nil {
		p.closing = reason
	}
	p.mu.Unlock()
	p.room.Signal()
	p.wakeSender()
}

// send passes results on until the stream is closing and every batch that it took has been answered.
func (p *produceStream) send() error {
	var ready []*write
	var response sluicev1.ProduceResponse
	for {
		select {
		case <-p.wake:
		case <-p.abandoned:
			return context.Canceled
		}
		p.mu.Lock()
		ready, p.finished = p.finished, ready[:0]
		response.ThrottleTimeMs, p.pause = broker.ThrottleMillis(p.pause), 0
		p.mu.Unlock()

		response.Results = response.Results[:0]
		for _, w := range ready {
			if w.produce.Acks != broker.AcksNone || w.only[0].Err != nil {
				response.Results = append(response.Results, p.resultOf(w))
			}
		}
		if len(response.Results) > 0 || response.GetThrottleTimeMs() > 0 {
			if err := p.stream.SendMsg(&response); err != nil {
				return err
			}
		}
		if end := p.settle(ready); errors.Is(end, io.EOF) {
			return nil
		} else if end != nil {
			return end
		}
	}
}

func (p *produceStream) resultOf(w *write) *sluicev1.ProduceResult {
	if outcome := &w.only[0]; outcome.Err != nil {
		w.result.Error = partitionError(p.broker.View(p.caller), p.reach, outcome.Partition, outcome.Err)
	} else {
		w.result.BaseOffset = int64(outcome.Offset)
		w.result.StartOffset = int64(outcome.LogStart)
		w.result.AppendTimeMs = int64(outcome.AppendTime)
	}
	return &w.result
}

// settle frees the room of writes that have been answered. It returns why the stream ends, if it is time to.
func (p *produceStream) settle(answered []*write) error {
	size := 0
	for _, w := range answered {
		size += w.size
		*w = write{done: w.done}
		writes.Put(w)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending -= len(answered)
	p.pendingBytes -= size
	p.room.Signal()
	// After a panic, the batch that caused it may never be finished.
	if p.pending > 0 && !errors.Is(p.closing, errcode.UnknownServerError) {
		return nil
	}
	return p.closing
}
