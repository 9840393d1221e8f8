package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/priority"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	// The records that a subscriber may have unacknowledged, unless it says otherwise, and at most.
	defaultUnacknowledged, maxUnacknowledged = 1000, 100_000
	// pollRecords bounds what is taken from the consumer at a time.
	pollRecords = 100
	// ackCommitInterval is how soon an acknowledgement is stored, if the stream does not end first.
	ackCommitInterval = time.Second
	// maxPendingSkips bounds the notices that wait for the next response. More are merged by partition.
	maxPendingSkips = 1000
)

type subscribeStream = sluicev1.GatewayService_SubscribeServer

// Subscribe implements [sluicev1.GatewayServiceServer].
func (g *Gateway) Subscribe(stream subscribeStream) (err error) {
	a, end, err := g.begin(stream.Context(), g.reading, 1, errTooManyReads)
	if err != nil {
		return err
	}
	defer end()
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	s := &subscription{stream: stream, request: first.GetStart(), open: map[uint64]client.Message{}, acked: make(chan struct{}, 1)}
	s.rights = g.need(stream.Context(), auth.Read, auth.Group(s.request.GetGroup()))
	for _, topic := range s.request.GetTopics() {
		s.rights.resources = append(s.rights.resources, auth.Topic(topic))
	}
	if s.consumer, err = a.newConsumer(s); err != nil {
		return err
	}
	// Closing commits what was acknowledged, however the stream has ended.
	defer func() { err = cmp.Or(err, s.consumer.Close(), s.flush()) }()

	ctx, stop := context.WithCancelCause(stream.Context())
	defer stop(nil)
	if err := s.join(ctx); err != nil {
		return err
	}
	defer g.watch(ctx, s.rights, stop)()
	go func() { stop(s.receiveAcks()) }() // it ends with the stream, which is when this call returns
	err = s.deliver(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (a *agent) newConsumer(s *subscription) (*client.Consumer, error) {
	r := s.request
	switch {
	case r.GetGroup() == "" || len(r.GetTopics()) == 0:
		return nil, errcode.New(errcode.InvalidRequest, "the first message must have a start with a group and at least one topic")
	case r.GetMaxUnacknowledged() < 0 || r.GetMaxUnacknowledged() > maxUnacknowledged:
		return nil, errcode.New(errcode.InvalidRequest, "max_unacknowledged is %d; it must be from 1 to %d", r.GetMaxUnacknowledged(), maxUnacknowledged)
	}
	s.window = cmp.Or(int(r.GetMaxUnacknowledged()), defaultUnacknowledged)
	start, err := positionOf(r.GetEdge())
	if err != nil {
		return nil, err
	}
	options := []client.ConsumerOption{
		client.WithGroup(r.GetGroup()), client.WithOffsetReset(start), client.OnSkipped(s.skipped),
		client.WithAutoCommitInterval(ackCommitInterval), client.WithPrefetchBytes(readAhead),
		client.WithMaxPollRecords(pollRecords),
	}
	if r.GetUntilEnd() {
		options = append(options, client.UntilEnd())
	}
	if r.GetReadUncommitted() {
		options = append(options, client.WithIsolation(client.ReadUncommitted))
	}
	if ms := r.GetAckTimeoutMs(); ms != 0 {
		options = append(options, client.WithMaxPollInterval(time.Duration(ms)*time.Millisecond))
	}
	ranking, err := priorityOptions(r)
	if err != nil {
		return nil, err
	}
	return a.client.NewConsumer(append(options, ranking...)...)
}

func priorityOptions(r *sluicev1.SubscribeStart) (options []client.ConsumerOption, _ error) {
	weights := r.GetTopicWeights()
	switch {
	case len(weights) > 0 && len(weights) != len(r.GetTopics()):
		return nil, errcode.New(errcode.InvalidRequest, "there are %d topic_weights for %d topics; give one for each, or none", len(weights), len(r.GetTopics()))
	case r.GetStrict():
		options = append(options, client.WithStrictPriority(time.Duration(r.GetMaxWaitMs())*time.Millisecond))
	case r.GetMaxWaitMs() != 0:
		return nil, errcode.New(errcode.InvalidRequest, "max_wait_ms needs strict")
	}
	ranked := make(priority.Levels, len(weights))
	for i, weight := range weights {
		ranked[i] = priority.Level{Name: r.GetTopics()[i], Weight: int(weight)}
	}
	return append(options, client.WithTopicPriorities(ranked...)), nil
}

// subscription is one Subscribe call: a member of a group whose application is at the other end of a stream.
type subscription struct {
	stream   subscribeStream
	request  *sluicev1.SubscribeStart
	rights   need
	consumer *client.Consumer
	window   int
	acked    chan struct{}

	// The next response. Its records are in open already.
	next      []*sluicev1.Delivery
	nextBytes int

	mu    sync.Mutex
	open  map[uint64]client.Message // unacknowledged, by ack id, and without their contents
	last  uint64
	skips []*sluicev1.Skip
}

func (s *subscription) join(ctx context.Context) error {
	if err := s.rights.check(); err != nil {
		return err
	}
	ctx, cancel := withinDeadline(ctx)
	defer cancel()
	if err := s.consumer.Subscribe(ctx, s.request.GetTopics()...); err != nil {
		return unsent(err)
	}
	// The headers tell the caller that it is a member.
	return s.stream.SendHeader(nil)
}

// deliver sends records as the window allows. At the end of a bounded subscription it returns io.EOF, once
// all are acknowledged.
func (s *subscription) deliver(ctx context.Context) error {
	for {
		// No record is taken before there is room for it, so that a more urgent one can still overtake it.
		if err := s.awaitOpen(ctx, s.window-1); err != nil {
			return err
		}
		batch, err := s.consumer.PollUpTo(ctx, s.window-s.unacknowledged())
		for _, m := range batch.Messages() {
			if err := s.add(&m); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) && !errors.As(err, new(*client.ReadError)) {
			return cmp.Or(s.awaitOpen(ctx, 0), io.EOF)
		}
		if err := cmp.Or(s.flush(), err); err != nil {
			return err
		}
	}
}

func (s *subscription) unacknowledged() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open)
}

// awaitOpen waits until at most n records are unacknowledged.
func (s *subscription) awaitOpen(ctx context.Context, n int) error {
	for {
		if s.unacknowledged() <= n {
			return nil
		}
		if err := s.flush(); err != nil {
			return err
		}
		select {
		case <-s.acked:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *subscription) add(m *client.Message) error {
	d := &sluicev1.Delivery{Topic: m.Topic, Record: toAPI(m, s.request.GetText())}
	size := proto.Size(d)
	if s.nextBytes+size > responseBytes {
		if err := s.flush(); err != nil {
			return err
		}
	}
	m.Key, m.Value, m.Headers = nil, nil, nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	d.AckId, s.open[s.last] = s.last, *m
	s.next, s.nextBytes = append(s.next, d), s.nextBytes+size
	return nil
}

func (s *subscription) flush() error {
	s.mu.Lock()
	response := &sluicev1.SubscribeResponse{Deliveries: s.next, Skips: s.skips}
	s.next, s.nextBytes, s.skips = nil, 0, nil
	s.mu.Unlock()
	if len(response.Deliveries)+len(response.Skips) == 0 {
		return nil
	}
	if err := s.rights.check(); err != nil {
		return err
	}
	return s.stream.Send(response)
}

func (s *subscription) skipped(skip client.Skip) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.skips) >= maxPendingSkips {
		for _, earlier := range s.skips {
			if earlier.GetTopic() == skip.Topic && earlier.GetPartition() == int32(skip.Partition) {
				earlier.ToOffset = int64(skip.To)
				return
			}
		}
	}
	s.skips = append(s.skips, &sluicev1.Skip{
		Topic: skip.Topic, Partition: int32(skip.Partition), FromOffset: int64(skip.From), ToOffset: int64(skip.To), Cause: skip.Cause.Error(),
	})
}

// receiveAcks returns io.EOF when the subscriber has closed its side.
func (s *subscription) receiveAcks() error {
	for {
		request, err := s.stream.Recv()
		if err != nil {
			return err
		}
		if request.GetStart() != nil {
			return errcode.New(errcode.InvalidRequest, "only the first message may have a start; open another stream for another subscription")
		}
		if err := s.acknowledge(request.GetAckIds()); err != nil {
			return err
		}
	}
}

func (s *subscription) acknowledge(ids []uint64) error {
	s.mu.Lock()
	var finished []client.Message
	var err error
	for _, ackID := range ids {
		if m, ok := s.open[ackID]; ok {
			finished = append(finished, m)
		} else if ackID == 0 || ackID > s.last {
			err = errcode.New(errcode.InvalidRequest, "this stream has delivered no record with the ack id %d", ackID)
		}
	}
	s.mu.Unlock()
	// Before they leave the window, so that a subscription which ends on an empty one commits them.
	s.consumer.Done(finished...)

	s.mu.Lock()
	for _, ackID := range ids {
		delete(s.open, ackID)
	}
	s.mu.Unlock()
	select {
	case s.acked <- struct{}{}:
	default:
	}
	return err
}
