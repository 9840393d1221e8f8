package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// gatewayRecords reads records as grpcurl would.
func gatewayRecords(t testing.TB, texts ...string) (records []*sluicev1.Record) {
	t.Helper()
	for _, text := range texts {
		r := new(sluicev1.Record)
		must(t, protojson.Unmarshal([]byte(text), r))
		records = append(records, r)
	}
	return records
}

// gatewayPlaces writes each result as "partition@offset", or as its outcome and error.
func gatewayPlaces(response *sluicev1.PublishResponse) (places []string) {
	for _, r := range response.GetResults() {
		place := fmt.Sprintf("%d@%d", r.GetPartition(), r.GetOffset())
		if r.GetOutcome() != sluicev1.Outcome_OUTCOME_WRITTEN || r.GetOffsetPresence() == nil {
			place = strings.TrimSpace(fmt.Sprint(r.GetPartition(), " ", r.GetOutcome(), " ", r.GetError().GetName()))
		}
		places = append(places, place)
	}
	return places
}

func (s grpcStubs) publish(t testing.TB, request *sluicev1.PublishRequest) *sluicev1.PublishResponse {
	t.Helper()
	response, err := s.Publish(testContext(t), request)
	must(t, err)
	return response
}

// tryRead reads to the end, and returns the records by partition.
func (s grpcStubs) tryRead(ctx context.Context, request *sluicev1.ReadRequest) (records []*sluicev1.Record, err error) {
	request.UntilEnd = true
	stream, err := s.Read(ctx, request)
	for err == nil {
		var response *sluicev1.ReadResponse
		response, err = stream.Recv()
		records = append(records, response.GetRecords()...)
	}
	slices.SortStableFunc(records, func(a, b *sluicev1.Record) int { return int(a.GetPartition() - b.GetPartition()) })
	if errors.Is(err, io.EOF) {
		return records, nil
	}
	return records, err
}

func (s grpcStubs) readValues(t testing.TB, request *sluicev1.ReadRequest) (values []string) {
	t.Helper()
	records, err := s.tryRead(testContext(t), request)
	must(t, err)
	for _, r := range records {
		values = append(values, fmt.Sprintf("%.20s", r.GetValue()))
	}
	return values
}

func TestGatewayKeepsEveryKindOfField(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	name := c.grpcTopic(nil, []int32{1, 2, 3}).GetName()
	want := gatewayRecords(t,
		`{"offset": 0, "partition": 0, "timestampMs": 0}`,
		`{"offset": 1, "partition": 0, "timestampMs": 1700000000000, "keyText": "", "valueText": ""}`,
		`{"offset": 2, "partition": 0, "timestampMs": 5, "key": "/wA=", "valueText": "größe\u0000", "headers": [
			{"name": "h"}, {"name": "h", "valueText": ""}, {"name": "", "value": "/g=="}]}`,
	)
	grpcWantEqual(t, gatewayPlaces(c.grpcStubs(2).publish(t, &sluicev1.PublishRequest{Topic: name, Records: want})), "0@0", "0@1", "0@2")

	got, err := c.grpcStubs(3).tryRead(testContext(t), &sluicev1.ReadRequest{Topic: name, Text: true})
	must(t, err)
	if !slices.EqualFunc(got, want, func(a, b *sluicev1.Record) bool { return proto.Equal(a, b) }) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	got, err = c.grpcStubs(3).tryRead(testContext(t), &sluicev1.ReadRequest{Topic: name})
	must(t, err)
	if asBytes := gatewayRecords(t, `{"offset": 1, "partition": 0, "timestampMs": 1700000000000, "key": "", "value": ""}`)[0]; !proto.Equal(got[1], asBytes) {
		t.Errorf("got %v", got[1])
	}
}

func TestGatewayPartitionsAsTheSDKAtEveryAcks(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	name := c.grpcTopic(nil, []int32{1, 2, 3}, []int32{2, 3, 1}, []int32{3, 1, 2}).GetName()
	request := &sluicev1.PublishRequest{Topic: name}
	for i := range 30 {
		request.Records = append(request.Records, gatewayRecords(t, fmt.Sprintf(`{"keyText": "key %d"}`, i))...)
	}
	for _, acks := range []sluicev1.Acks{sluicev1.Acks_ACKS_ALL, sluicev1.Acks_ACKS_LEADER, sluicev1.Acks_ACKS_NONE} {
		request.Acks = acks
		for i, r := range c.grpcStubs(1).publish(t, request).GetResults() {
			want := client.Murmur2([]byte(request.GetRecords()[i].GetKeyText()), 3)
			if r.GetPartition() != int32(want) || (r.GetOffsetPresence() == nil) != (acks == sluicev1.Acks_ACKS_NONE) {
				t.Errorf("with %v, record %d belongs in partition %d: %v", acks, i, want, r)
			}
		}
	}
	stubs := c.grpcStubs(2)
	eventually(t, func() error {
		if n := len(stubs.readValues(t, &sluicev1.ReadRequest{Topic: name})); n != 90 {
			return fmt.Errorf("%d records", n)
		}
		return nil
	})
}

func TestGatewayReadStartsWhereAsked(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	name, stubs := c.grpcTopic(nil, []int32{1, 2, 3}, []int32{2, 3, 1}).GetName(), c.grpcStubs(3)
	grpcWantEqual(t, stubs.readValues(t, &sluicev1.ReadRequest{Topic: name}))
	stubs.publish(t, &sluicev1.PublishRequest{Topic: name, Records: gatewayRecords(t,
		`{"partition": 0, "timestampMs": 10, "valueText": "a"}`, `{"partition": 0, "timestampMs": 30, "valueText": "b"}`,
		`{"partition": 1, "timestampMs": 10, "valueText": "x"}`, `{"partition": 1, "timestampMs": 15, "valueText": "y"}`,
	)})
	for text, want := range map[string]string{
		`{}`:                                  "a b x y",
		`{"edge": "EDGE_LATEST"}`:             "",
		`{"offset": 1}`:                       "b y",
		`{"timestampMs": 20}`:                 "b",
		`{"partitions": [1, 1]}`:              "x y",
		`{"offset": 2, "resume": {"1": "1"}}`: "y",
	} {
		request := new(sluicev1.ReadRequest)
		must(t, protojson.Unmarshal([]byte(text), request))
		request.Topic = name
		if got := strings.Join(stubs.readValues(t, request), " "); got != want {
			t.Errorf("%s gave %q, want %q", text, got, want)
		}
	}

	_, err := stubs.tryRead(ctx, &sluicev1.ReadRequest{Topic: name + "-missing"})
	grpcWantStatus(t, err, codes.NotFound, errcode.UnknownTopicOrPartition, "-missing")
	_, err = stubs.tryRead(ctx, &sluicev1.ReadRequest{Topic: name, Partitions: []int32{2}})
	grpcWantStatus(t, err, codes.NotFound, errcode.UnknownTopicOrPartition, "2")
	_, err = stubs.tryRead(ctx, &sluicev1.ReadRequest{Topic: name, Start: &sluicev1.ReadRequest_Offset{Offset: 99}})
	grpcWantStatus(t, err, codes.OutOfRange, errcode.OffsetOutOfRange, "99")

	live, err := stubs.Read(ctx, &sluicev1.ReadRequest{Topic: name, Start: &sluicev1.ReadRequest_Edge{Edge: sluicev1.Edge_EDGE_LATEST}})
	must(t, err)
	_, err = live.Header()
	must(t, err)
	stubs.publish(t, &sluicev1.PublishRequest{Topic: name, Records: gatewayRecords(t, `{"valueText": "live"}`)})
	response, err := live.Recv()
	if err != nil || string(response.GetRecords()[0].GetValue()) != "live" {
		t.Errorf("got %v, %v", response, err)
	}
}

func TestGatewayRefusesBadRequestsAndWritesNothing(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	name, stubs := c.grpcTopic(map[string]string{"max.message.bytes": "1000"}, []int32{1, 2, 3}).GetName(), c.grpcStubs(2)
	own, foreign := stubs.newPublisher(t, name), stubs.newPublisher(t, c.grpcTopic(nil, []int32{1}).GetName())
	good := gatewayRecords(t, `{"valueText": "good"}`)
	sized := func(n int) []*sluicev1.Record {
		return gatewayRecords(t, `{"valueText": "`+strings.Repeat("x", n)+`"}`)
	}
	for _, bad := range []struct {
		request *sluicev1.PublishRequest
		code    errcode.Code
		text    string
	}{
		{&sluicev1.PublishRequest{}, errcode.InvalidRequest, "0 records"},
		{&sluicev1.PublishRequest{Records: slices.Repeat(good, 10_001)}, errcode.InvalidRequest, "10001 records"},
		{&sluicev1.PublishRequest{Records: slices.Concat(good, sized(1000))}, errcode.MessageTooLarge, "record 1"},
		{&sluicev1.PublishRequest{Records: good, Acks: 9}, errcode.InvalidRequiredAcks, "9"},
		{&sluicev1.PublishRequest{Records: good, Publisher: own, Acks: sluicev1.Acks_ACKS_LEADER}, errcode.InvalidRequiredAcks, "ACKS_ALL"},
		{&sluicev1.PublishRequest{Records: good, Publisher: &sluicev1.Publisher{Id: own.GetId()}}, errcode.InvalidRequest, "sequence is 0"},
		{&sluicev1.PublishRequest{Records: good, Publisher: &sluicev1.Publisher{Id: "me", Sequence: 1}}, errcode.InvalidRequest, "NewPublisher"},
		{&sluicev1.PublishRequest{Records: good, Publisher: foreign}, errcode.InvalidRequest, "another topic"},
		{&sluicev1.PublishRequest{Records: slices.Repeat(sized(900), 6), Publisher: own}, errcode.MessageTooLarge, "6 batches"},
	} {
		bad.request.Topic = name
		_, err := stubs.Publish(testContext(t), bad.request)
		if grpcWantStatus(t, err, codes.InvalidArgument, bad.code, bad.text).GetOutcomeUnknown() {
			t.Errorf("%s: the outcome is unknown", bad.text)
		}
	}
	_, err := stubs.Publish(testContext(t), &sluicev1.PublishRequest{Topic: name, Records: gatewayRecords(t, `{}`, `{"partition": 1}`)})
	grpcWantStatus(t, err, codes.NotFound, errcode.UnknownTopicOrPartition, "record 1 is for partition 1")
	_, err = stubs.Publish(testContext(t), &sluicev1.PublishRequest{Topic: "no spaces", Records: good})
	grpcWantStatus(t, err, codes.InvalidArgument, errcode.InvalidTopic, "no spaces")

	got := gatewayPlaces(stubs.publish(t, &sluicev1.PublishRequest{Topic: name, Records: slices.Repeat(sized(900), 7)}))
	grpcWantEqual(t, got, "0@0", "0@1", "0@2", "0@3", "0@4", "0@5", "0@6")
}

func TestGatewayReadOutlivesALeaderButNotItsBroker(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	name, stubs := c.grpcTopic(nil, []int32{1, 2, 3}).GetName(), c.grpcStubs(2)
	stream, err := c.grpcStubs(3).Read(testContext(t), &sluicev1.ReadRequest{Topic: name})
	must(t, err)
	roundTrip := func(offset int64) {
		t.Helper()
		stubs.publish(t, &sluicev1.PublishRequest{Topic: name, Records: gatewayRecords(t, `{}`)})
		response, err := stream.Recv()
		if err != nil || len(response.GetRecords()) != 1 || response.GetRecords()[0].GetOffset() != offset {
			t.Fatalf("want offset %d alone, got %v, %v", offset, response, err)
		}
	}
	roundTrip(0)
	c.kill(1)
	roundTrip(1)
	c.stop(3)
	_, err = stream.Recv()
	grpcWantStatus(t, err, codes.Unavailable, errcode.BrokerNotAvailable, "broker 3 is stopping")
}
