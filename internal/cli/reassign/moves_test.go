package reassign

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

func TestAThrottleNeedsASensibleRate(t *testing.T) {
	for text, want := range map[string]int64{
		"50MiB": 50 << 20, "1.5 MB/s": 1_500_000, "4096": 4096, "off": unthrottled, "50": 0, "0": 0, "-1MB": 0, "1,5MB": 0, "fast": 0, "9EiB": 0,
	} {
		var flag throttle
		if err := flag.Set(text); (err != nil) != (want == 0) || err == nil && flag.bytesPerSecond != want {
			t.Errorf("%q gave %d and %v, want %d", text, flag.bytesPerSecond, err, want)
		}
	}
}

func TestAJourneyWarnsOnceOfWhatKeepsAMoveFromFinishing(t *testing.T) {
	move := client.Move{TopicPartition: client.TopicPartition{Topic: "orders"}, From: []client.BrokerID{1}, To: []client.BrokerID{2}}
	began := time.Unix(0, 0)
	j := newJourney(began, []client.Move{move})
	for _, look := range []struct {
		second int
		bytes  int64
		state  client.BrokerState
		want   string
	}{
		{0, 900, client.BrokerActive, ""},
		{20, 800, client.BrokerActive, ""},
		{30, 850, client.BrokerActive, ""},
		{40, 990, client.BrokerActive, "not catching up"},
		{50, 999, client.BrokerActive, ""},
		{60, 999, client.BrokerFenced, "orders/0 cannot finish: broker 2 is out of service"},
		{70, 999, client.BrokerFenced, ""},
		{80, 950, client.BrokerActive, ""},
	} {
		status := client.MoveStatus{Move: move, Leader: 1, Targets: []client.MoveTarget{{Broker: 2, State: look.state, BytesLeft: look.bytes}}}
		got := strings.Join(j.see(began.Add(time.Duration(look.second)*time.Second), []client.MoveStatus{status}), "\n")
		if (got == "") != (look.want == "") || !strings.Contains(got, look.want) || j.left != 1 {
			t.Errorf("at %d s: warned %q with %d left, want %q", look.second, got, j.left, look.want)
		}
	}
	if j.see(began.Add(time.Hour), nil); j.left != 0 {
		t.Errorf("%d moves are left of none", j.left)
	}
}
