package integration

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// subscriber is a Subscribe stream, as a caller with no client library holds it.
type subscriber struct {
	sluicev1.GatewayService_SubscribeClient
	t      testing.TB
	ackIDs map[string]uint64 // by value
	skips  []*sluicev1.Skip
	crash  context.CancelFunc
}

func (c *cluster) subscribe(broker id.Node, start *sluicev1.SubscribeStart) *subscriber {
	ctx, cancel := context.WithCancel(testContext(c.t))
	c.t.Cleanup(cancel)
	stream, err := c.grpcStubs(broker).Subscribe(ctx)
	must(c.t, err)
	must(c.t, stream.Send(&sluicev1.SubscribeRequest{Start: start}))
	return &subscriber{GatewayService_SubscribeClient: stream, t: c.t, ackIDs: map[string]uint64{}, crash: cancel}
}

func (s *subscriber) expect(want ...string) {
	s.t.Helper()
	var got []string
	for len(got) < len(want) {
		response, err := s.Recv()
		must(s.t, err)
		s.skips = append(s.skips, response.GetSkips()...)
		for _, d := range response.GetDeliveries() {
			value := string(d.GetRecord().GetValue())
			got, s.ackIDs[value] = append(got, value), d.GetAckId()
		}
	}
	grpcWantEqual(s.t, got, want...)
}

func (s *subscriber) ack(values ...string) {
	request := &sluicev1.SubscribeRequest{}
	for _, value := range values {
		request.AckIds = append(request.AckIds, s.ackIDs[value])
	}
	must(s.t, s.Send(request))
}

func (s *subscriber) leave() {
	s.t.Helper()
	must(s.t, s.CloseSend())
	if response, err := s.Recv(); !errors.Is(err, io.EOF) {
		s.t.Fatalf("after the close came %v and %v", response, err)
	}
}

func TestSubscribeDeliversAgainWhatWasNotAcknowledged(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(1, 3)
	c.send(c.producer(), topic, "a", "b", "c", "d", "e", "f")
	start := &sluicev1.SubscribeStart{Group: topic, Topics: []string{topic}, MaxUnacknowledged: 3}

	first := c.subscribe(1, start)
	first.expect("a", "b", "c")
	first.ack("c", "a")
	first.expect("d", "e")
	first.leave() // and "f" has not come, as the window was full

	second := c.subscribe(2, start)
	second.expect("b", "c", "d")
	second.ack("b", "c")
	second.expect("e", "f")
	second.crash()

	c.subscribe(3, start).expect("d", "e", "f")
}

func TestSubscribeReportsWhatItPassesOver(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, p := c.createTopic(1, 3), c.producer()
	c.send(p, topic, "old", "older")
	s := c.subscribe(1, &sluicev1.SubscribeStart{Group: topic, Topics: []string{topic}, Edge: sluicev1.Edge_EDGE_LATEST})
	_, err := s.Header()
	must(t, err)
	c.send(p, topic, "new")
	s.expect("new")
	if len(s.skips) != 1 || s.skips[0].GetFromOffset() != 0 || s.skips[0].GetToOffset() != 2 {
		t.Fatalf("the skips are %v, want offsets 0 up to 2", s.skips)
	}
}

func TestSubscribeRefusals(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topics := []string{c.createTopic(1, 3)}
	for cause, test := range map[string]struct {
		start *sluicev1.SubscribeStart
		then  *sluicev1.SubscribeRequest
	}{
		"a group and at least one topic": {start: &sluicev1.SubscribeStart{Topics: topics}},
		"max_unacknowledged is -1":       {start: &sluicev1.SubscribeStart{Group: "g", Topics: topics, MaxUnacknowledged: -1}},
		"edge is 9":                      {start: &sluicev1.SubscribeStart{Group: "g", Topics: topics, Edge: 9}},
		"max.poll.interval.ms":           {start: &sluicev1.SubscribeStart{Group: "g", Topics: topics, AckTimeoutMs: -5}},
		"no record with the ack id 7":    {&sluicev1.SubscribeStart{Group: topics[0], Topics: topics}, &sluicev1.SubscribeRequest{AckIds: []uint64{7}}},
		"only the first message":         {&sluicev1.SubscribeStart{Group: topics[0], Topics: topics}, &sluicev1.SubscribeRequest{Start: &sluicev1.SubscribeStart{}}},
	} {
		s := c.subscribe(1, test.start)
		if test.then != nil {
			must(t, s.Send(test.then))
		}
		if _, err := s.Recv(); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want INVALID_ARGUMENT that says %q", err, cause)
		}
	}
}
