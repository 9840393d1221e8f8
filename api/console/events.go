package console

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluicemq/sluice/client"
)

// maxEvents is how many of the newest events are asked of each broker. Naming a topic reaches further back.
const maxEvents = 2000

func (c *Console) events(ctx context.Context, q *query) (any, error) {
	view, kind := eventsView{page: q.page(usualRows, maxRows)}, q.oneOf("kind", "election", "isr")
	if err := cmp.Or(c.checkCluster(ctx), q.err); err != nil {
		return nil, err
	}
	sdk, giveBack, err := c.lend(ctx)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	events, err := sdk.Admin().Events(ctx, client.EventFilter{Topic: q.Get("topic"), Limit: maxEvents})
	if err != nil {
		return nil, err
	}
	events = slices.DeleteFunc(events, func(e client.PartitionEvent) bool { return kind != "" && kindOf(e) != kind })
	view.Events = each(onPage(&view.page, events), func(e client.PartitionEvent) eventView {
		return eventView{
			Time: millis(e.Time), Kind: kindOf(e), Topic: e.Topic, Partition: int32(e.Partition),
			OldLeader: int32(e.OldLeader), Leader: int32(e.Leader), OldISR: numbers(e.OldISR), ISR: numbers(e.ISR), Reason: e.Reason,
		}
	})
	return view, nil
}

func kindOf(e client.PartitionEvent) string {
	if e.IsElection() {
		return "election"
	}
	return "isr"
}
