package gateway

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func topicLedBy(leaders ...client.BrokerID) client.Topic {
	topic := client.Topic{Name: "orders", MaxMessageBytes: 1000}
	for i, leader := range leaders {
		topic.Partitions = append(topic.Partitions, client.PartitionInfo{Partition: client.Partition(i), Leader: leader})
	}
	return topic
}

func sized(sizes ...int) (records []*sluicev1.Record) {
	for _, size := range sizes {
		records = append(records, &sluicev1.Record{ValueForm: &sluicev1.Record_Value{Value: make([]byte, size)}})
	}
	return records
}

func mustPlan(t *testing.T, records []*sluicev1.Record, route routing) []*share {
	t.Helper()
	shares, err := plan(records, route, 1)
	if err != nil {
		t.Fatal(err)
	}
	return shares
}

func TestRepeatIsRoutedTheSameWhateverBecameOfTheTopic(t *testing.T) {
	records := sized(1, 1)
	for i := range 50 {
		records = append(records, &sluicev1.Record{KeyForm: &sluicev1.Record_KeyText{KeyText: fmt.Sprint(i)}})
	}
	p := publisher{Producer: 7, Partitions: 3}
	for sequence := range int32(10) {
		before := mustPlan(t, records, fixedRouting(topicLedBy(1, 2, 3), p, sequence))
		after := mustPlan(t, records, fixedRouting(topicLedBy(client.NoBroker, 3, 3, 1, 2), p, sequence))
		same := func(a, b *share) bool { return a.partition == b.partition && slices.Equal(a.places, b.places) }
		if len(before) != 3 || !slices.EqualFunc(before, after, same) {
			t.Errorf("sequence %d went another way", sequence)
		}
		if want := client.Partition((7 + sequence) % 3); before[0].partition != want {
			t.Errorf("sequence %d put keyless records in partition %d, want %d", sequence, before[0].partition, want)
		}
	}
}

func TestKeylessRecordsAvoidPartitionsWithoutALeader(t *testing.T) {
	chosen := make(map[client.Partition]bool)
	for range 200 {
		chosen[client.Partition(freeRouting(topicLedBy(client.NoBroker, 1, client.NoBroker, 2)).keyless[0])] = true
	}
	if len(chosen) != 2 || !chosen[1] || !chosen[3] {
		t.Errorf("chose %v, want 1 and 3", chosen)
	}
}

func TestBatchesFitTheTopicAndNumberTheirRecords(t *testing.T) {
	topic := topicLedBy(1)
	shares := mustPlan(t, sized(400, 400, 400, 900, 10), freeRouting(topic))
	shares[0].sign(producer{id: 7, epoch: 12})
	var got []string
	for _, b := range shares[0].batches {
		if b.Size() > topic.MaxMessageBytes || b.Verify() != nil {
			t.Errorf("a batch has %d bytes and checks as %v", b.Size(), b.Verify())
		}
		got = append(got, fmt.Sprintf("%d/%d %d-%d", b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LastSequence()))
	}
	if want := []string{"7/12 0-1", "7/12 2-2", "7/12 3-4"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRequestThatCouldNotBeRecognisedAgainIsRefused(t *testing.T) {
	topic := topicLedBy(1)
	if err := checkRepeatable(mustPlan(t, sized(900, 900, 900, 900, 900), freeRouting(topic)), topic); err != nil {
		t.Errorf("five batches: %v", err)
	}
	if err := checkRepeatable(mustPlan(t, sized(900, 900, 900, 900, 900, 900), freeRouting(topic)), topic); !errors.Is(err, errcode.MessageTooLarge) {
		t.Errorf("six batches: %v", err)
	}
}
