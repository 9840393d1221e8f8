package gateway

import (
	"errors"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Callers keep ids across upgrades of the brokers, so the format cannot change.
const storedID = "AQAAAAAAAAPoAQAAAAAAAAAAAAAAAAAAAgAAAAOj7XQi"

func TestPublisherIDKeepsItsFormat(t *testing.T) {
	want := publisher{Version: 1, Producer: 1000, Topic: client.TopicID{0: 1, 15: 2}, Partitions: 3}
	got, err := parsePublisher(&sluicev1.Publisher{Id: storedID, Sequence: lastSequence})
	if err != nil || got != want || want.String() != storedID {
		t.Errorf("read %+v with error %v, and wrote %s", got, err, want)
	}
}

func TestBadPublisherIsRefused(t *testing.T) {
	bad := []*sluicev1.Publisher{
		{Id: storedID},
		{Id: storedID, Sequence: lastSequence + 1},
		{Sequence: 1},
		{Id: "my-service", Sequence: 1},
		{Id: storedID + "AAAA", Sequence: 1},
		{Id: publisher{Version: 1}.String(), Sequence: 1},
		{Id: publisher{Version: 2, Partitions: 1}.String(), Sequence: 1},
		{Id: publisher{Version: 1, Producer: -1, Partitions: 1}.String(), Sequence: 1},
	}
	for i := range storedID {
		bad = append(bad, &sluicev1.Publisher{Id: storedID[:i] + "9" + storedID[i+1:], Sequence: 1})
	}
	for _, given := range bad {
		if _, err := parsePublisher(given); !errors.Is(err, errcode.InvalidRequest) {
			t.Errorf("%v: got %v", given, err)
		}
	}
}

func TestOwnProducerIsRetiredBeforeItsEpochWraps(t *testing.T) {
	a := new(agent)
	a.giveBack(producer{id: 1, epoch: lastSequence})
	a.giveBack(producer{id: 2, epoch: lastSequence - 1})
	if got, _ := a.takeSpare(); got != (producer{id: 2, epoch: lastSequence}) || len(a.spare) != 0 {
		t.Errorf("kept %+v and %d more", got, len(a.spare))
	}
}
