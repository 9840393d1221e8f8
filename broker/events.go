package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// maxEvents is how many elections and ISR changes a broker remembers.
const maxEvents = 10_000

// Event is a change of a partition's leader, of its ISR, or of both.
type Event struct {
	// Version and Index order events, and name one on every broker.
	Version id.ImageVersion
	Index   int
	// Time is by the controller's clock.
	Time              time.Time
	Topic             string
	Partition         id.Partition
	OldLeader, Leader id.Node
	LeaderEpoch       record.LeaderEpoch
	OldISR, ISR       []id.Node
	// Cause is for programs, and Reason for people.
	Cause, Reason string
}

// Events returns the events that the broker has heard of in the topics that the caller may see, the newest first. A
// topic that is not empty, and a limit above 0, narrow them.
func (b *Broker) Events(ctx context.Context, topic string, limit int) ([]Event, error) {
	view, err := b.ClusterView(ctx)
	if err == nil && topic != "" {
		err = b.require(ctx, auth.Describe, auth.Topic(topic))
	}
	if err != nil {
		return nil, err
	}
	if limit < 0 {
		return nil, errcode.New(errcode.InvalidRequest, "the limit on events is %d; give 0 for all, or more", limit)
	}
	var events []Event
	for _, e := range slices.Backward(b.history.all()) {
		if (topic == "" || e.Topic == topic) && view.sees(e.Topic) {
			if events = append(events, e); len(events) == limit {
				break
			}
		}
	}
	return events, nil
}

// history holds the last [maxEvents] events, the oldest first. An element is never written twice, so readers need no copy.
type history struct {
	mu     sync.Mutex
	events []Event
}

func (h *history) add(entry *clusterv1.Committed) {
	h.mu.Lock()
	defer h.mu.Unlock()
	index, at := 0, time.UnixMilli(entry.GetTimeMs())
	for _, why := range entry.GetExplanations() {
		for _, t := range why.GetTransitions() {
			h.events = append(h.events, Event{
				Version: id.ImageVersion(entry.GetVersion()), Index: index, Time: at, Topic: why.GetTopic(), Partition: id.Partition(t.GetPartition()),
				OldLeader: id.Node(t.GetOldLeader()), Leader: id.Node(t.GetLeader()), LeaderEpoch: record.LeaderEpoch(t.GetLeaderEpoch()),
				OldISR: eventNodes(t.GetOldIsr()), ISR: eventNodes(t.GetIsr()), Cause: why.GetCause(), Reason: why.GetReason(),
			})
			index++
		}
	}
	h.events = h.events[max(len(h.events)-maxEvents, 0):]
}

func (h *history) all() []Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.events
}

func eventNodes(numbers []int32) []id.Node {
	nodes := make([]id.Node, len(numbers))
	for i, n := range numbers {
		nodes[i] = id.Node(n)
	}
	return nodes
}
