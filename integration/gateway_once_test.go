package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func (s grpcStubs) newPublisher(t testing.TB, topic string) *sluicev1.Publisher {
	t.Helper()
	response, err := s.NewPublisher(testContext(t), &sluicev1.NewPublisherRequest{Topic: topic})
	must(t, err)
	return response.GetPublisher()
}

// gatewayMixed returns records with keys and without, whose values begin with label.
func gatewayMixed(t testing.TB, label string) (records []*sluicev1.Record) {
	for i := range 8 {
		records = append(records, gatewayRecords(t,
			fmt.Sprintf(`{"keyText": "%d", "valueText": "%s keyed %d"}`, i, label, i), fmt.Sprintf(`{"valueText": "%s free %d"}`, label, i))...)
	}
	return records
}

// gatewayWantOnce checks that the topic holds exactly the requests' records.
func gatewayWantOnce(t testing.TB, stubs grpcStubs, requests ...*sluicev1.PublishRequest) {
	t.Helper()
	var want []string
	for _, request := range requests {
		for _, r := range request.GetRecords() {
			want = append(want, fmt.Sprintf("%.20s", r.GetValueText()))
		}
	}
	got := stubs.readValues(t, &sluicev1.ReadRequest{Topic: requests[0].GetTopic()})
	slices.Sort(got)
	slices.Sort(want)
	grpcWantEqual(t, got, want...)
}

func TestGatewayRepeatIsWrittenOnceAfterDeathAndRestart(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	name := c.grpcTopic(map[string]string{"max.message.bytes": "150"}, []int32{1, 2, 3}, []int32{1, 3, 2}, []int32{2, 3, 1}).GetName()
	first := &sluicev1.PublishRequest{Topic: name, Records: gatewayMixed(t, "first"), Publisher: c.grpcStubs(3).newPublisher(t, name)}
	response := c.grpcStubs(1).publish(t, first)
	places := gatewayPlaces(response)

	c.kill(1)
	grpcWantEqual(t, gatewayPlaces(c.grpcStubs(2).publish(t, first)), places...)

	second := &sluicev1.PublishRequest{Topic: name, Records: gatewayMixed(t, "second"), Publisher: response.GetNext()}
	places = gatewayPlaces(c.grpcStubs(3).publish(t, second))
	c.kill(2, 3, 101)
	c.start(101, 1, 2, 3)
	grpcWantEqual(t, gatewayPlaces(c.grpcStubs(1).publish(t, second)), places...)
	gatewayWantOnce(t, c.grpcStubs(2), first, second)
}

func TestGatewayRepeatsThatRaceAreWrittenOnce(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	name := c.grpcTopic(map[string]string{"max.message.bytes": "150"}, []int32{1, 2, 3}, []int32{2, 3, 1}, []int32{3, 1, 2}).GetName()
	brokers := []grpcStubs{c.grpcStubs(1), c.grpcStubs(2), c.grpcStubs(3)}
	publisher := brokers[0].newPublisher(t, name)
	var requests []*sluicev1.PublishRequest
	for i := range 20 {
		// Small requests skip partitions, so that none sees every sequence.
		request := &sluicev1.PublishRequest{Topic: name, Publisher: publisher, Records: gatewayMixed(t, fmt.Sprint(i))[i%16:]}
		var responses [3]*sluicev1.PublishResponse
		var errs [3]error
		var racers sync.WaitGroup
		for b, stubs := range brokers {
			racers.Go(func() { responses[b], errs[b] = stubs.Publish(t.Context(), request) })
		}
		racers.Wait()
		for b := range brokers {
			must(t, errs[b])
			grpcWantEqual(t, gatewayPlaces(responses[b]), gatewayPlaces(responses[0])...)
		}
		publisher, requests = responses[0].GetNext(), append(requests, request)
	}
	gatewayWantOnce(t, brokers[0], requests...)
}

func TestGatewayRepeatAfterTopicGrew(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	name := c.grpcTopic(nil, []int32{1, 2, 3}, []int32{2, 3, 1}).GetName()
	first := &sluicev1.PublishRequest{Topic: name, Records: gatewayMixed(t, "first"), Publisher: c.grpcStubs(1).newPublisher(t, name)}
	places := gatewayPlaces(c.grpcStubs(1).publish(t, first))
	_, err := c.grpcStubs(1).AddPartitions(testContext(t), &sluicev1.AddPartitionsRequest{Topic: name, Total: 7})
	must(t, err)
	c.awaitBrokersAgree()

	second, stubs := &sluicev1.PublishRequest{Topic: name, Records: gatewayMixed(t, "second")}, c.grpcStubs(1)
	eventually(t, func() error {
		response := stubs.publish(t, first)
		grpcWantEqual(t, gatewayPlaces(response), places...)
		if second.Publisher = response.GetNext(); second.GetPublisher().GetId() == first.GetPublisher().GetId() {
			return fmt.Errorf("no new id: %v", second.GetPublisher())
		}
		return nil
	})
	results := c.grpcStubs(2).publish(t, second).GetResults()
	if !slices.ContainsFunc(results, func(r *sluicev1.PublishResult) bool { return r.GetPartition() >= 2 }) {
		t.Errorf("the new id uses no new partition: %v", results)
	}
	gatewayWantOnce(t, stubs, first, second)
}

func TestGatewayLateRepeatAndLastSequence(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	name, stubs := c.grpcTopic(nil, []int32{1, 2, 3}).GetName(), c.grpcStubs(2)
	publisher := stubs.newPublisher(t, name).GetId()
	request := func(sequence int32, values ...string) *sluicev1.PublishRequest {
		r := &sluicev1.PublishRequest{Topic: name, Publisher: &sluicev1.Publisher{Id: publisher, Sequence: sequence}, AllowPartial: true}
		for _, value := range values {
			r.Records = append(r.Records, gatewayRecords(t, `{"valueText": "`+value+`"}`)...)
		}
		return r
	}
	stubs.publish(t, request(1, "one"))
	if next := stubs.publish(t, request(50, "fifty")).GetNext(); next.GetId() != publisher || next.GetSequence() != 51 {
		t.Errorf("next is %v", next)
	}
	grpcWantEqual(t, gatewayPlaces(stubs.publish(t, request(1, "one"))), "0 OUTCOME_UNKNOWN INVALID_PRODUCER_EPOCH")
	grpcWantEqual(t, gatewayPlaces(stubs.publish(t, request(50, "other", "records"))),
		slices.Repeat([]string{"0 OUTCOME_UNKNOWN OUT_OF_ORDER_SEQUENCE_NUMBER"}, 2)...)

	eventually(t, func() error {
		if next := stubs.publish(t, request(32767, "last")).GetNext(); next.GetId() == publisher || next.GetSequence() != 1 {
			return fmt.Errorf("next is %v", next)
		}
		return nil
	})
	_, err := stubs.Publish(testContext(t), request(32768, "beyond"))
	grpcWantStatus(t, err, codes.InvalidArgument, errcode.InvalidRequest, "from 1 to 32767")
	grpcWantEqual(t, stubs.readValues(t, &sluicev1.ReadRequest{Topic: name}), "one", "fifty", "last")
}

func TestGatewayTellsNotWrittenFromUnknown(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	topic := c.grpcTopic(map[string]string{"min.insync.replicas": "2", "max.message.bytes": "200"}, []int32{1, 3}, []int32{1, 2})
	name, stubs := topic.GetName(), c.grpcStubs(1)
	// A call here must run into its deadline. A starved machine may let that pass before the broker has done what it can,
	// or before the answer is back, so the call is repeated with more time.
	hurried := func(request *sluicev1.PublishRequest, want string) (response *sluicev1.PublishResponse, err error) {
		for limit := time.Second; ; limit *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			response, err = stubs.Publish(ctx, request)
			if cancel(); strings.Contains(fmt.Sprint(gatewayPlaces(response), err), want) || limit > patience/4 {
				return response, err
			}
		}
	}
	long := strings.Repeat("x", 100)
	request := &sluicev1.PublishRequest{Topic: name, Publisher: stubs.newPublisher(t, name), AllowPartial: true, Records: gatewayRecords(t,
		`{"partition": 0, "valueText": "a`+long+`"}`, `{"partition": 0, "valueText": "b`+long+`"}`, `{"partition": 1, "valueText": "c"}`)}

	c.pause(3)
	response, err := hurried(request, "REQUEST_TIMED_OUT 0 OUTCOME_NOT_WRITTEN OPERATION_NOT_ATTEMPTED 1@0")
	must(t, err)
	grpcWantEqual(t, gatewayPlaces(response), "0 OUTCOME_UNKNOWN REQUEST_TIMED_OUT", "0 OUTCOME_NOT_WRITTEN OPERATION_NOT_ATTEMPTED", "1@0")
	c.resume(3)
	grpcWantEqual(t, gatewayPlaces(c.grpcStubs(2).publish(t, request)), "0@0", "0@1", "1@0")

	c.stop(3)
	eventually(t, func() error {
		described, err := stubs.DescribeTopic(t.Context(), &sluicev1.DescribeTopicRequest{Topic: name})
		if err == nil && len(described.GetTopic().GetPartitions()[0].GetIsr()) != 1 {
			err = fmt.Errorf("the topic is %v", described.GetTopic())
		}
		return err
	})
	const refused = "0 written, 1 not written, 0 unknown"
	_, err = hurried(&sluicev1.PublishRequest{Topic: name, Records: gatewayRecords(t, `{"partition": 0}`)}, refused)
	if grpcWantStatus(t, err, codes.Unavailable, errcode.NotEnoughReplicas, refused).GetOutcomeUnknown() {
		t.Error("the outcome is unknown")
	}
	gatewayWantOnce(t, stubs, request)
}
