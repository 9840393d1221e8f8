package active

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// maxExplained bounds the events that go to brokers with one entry. It is as many as a broker keeps.
const maxExplained = 10_000

// explain adds an entry's elections and ISR changes to the message that carries it: the last ones, if there are too many.
func explain(message *clusterv1.Committed, now time.Time, notes []decide.Note) {
	events := slices.DeleteFunc(slices.Clone(notes), func(n decide.Note) bool { return !n.IsEvent() })
	var last *clusterv1.Explanation
	for _, n := range events[max(len(events)-maxExplained, 0):] {
		if last == nil || last.GetTopic() != n.Topic || last.GetReason() != n.Reason || last.GetCause() != string(n.Cause) {
			last = &clusterv1.Explanation{Topic: n.Topic, Cause: string(n.Cause), Reason: n.Reason}
			message.Explanations, message.TimeMs = append(message.Explanations, last), now.UnixMilli()
		}
		last.Transitions = append(last.Transitions, &clusterv1.Transition{
			Partition: int32(n.Partition), OldLeader: int32(n.Was.Leader), Leader: int32(n.Is.Leader), LeaderEpoch: int32(n.Is.LeaderEpoch),
			OldIsr: wireNodes(n.Was.ISR), Isr: wireNodes(n.Is.ISR),
		})
	}
}

func wireNodes(nodes []id.Node) []int32 {
	converted := make([]int32, len(nodes))
	for i, n := range nodes {
		converted[i] = int32(n)
	}
	return converted
}
