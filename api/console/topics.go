package console

import (
	"cmp"
	"context"
	"sync"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

func (c *Console) topics(ctx context.Context, q *query) (any, error) {
	view, internal := topicsView{page: q.page(usualRows, maxRows)}, q.flag("internal")
	if q.err != nil {
		return nil, q.err
	}
	err := c.walk(ctx, func(v broker.View) {
		view.Topics = each(onPage(&view.page, topicsByName(v, q.matcher(), internal)), summarize)
	})
	return view, err
}

func summarize(t *metadata.Topic) topicSummary {
	s := topicSummary{Name: t.Name, Internal: t.Internal(), Lanes: laneNames(t), Counts: counts{Topics: 1}}
	for _, p := range t.Partitions {
		s.Counts.add(p)
		s.Replicas = max(s.Replicas, len(p.Origin()))
	}
	return s
}

func (c *Console) topic(ctx context.Context, q *query) (any, error) {
	name, rows := q.required("name"), q.page(usualRows, maxRows)
	if q.err != nil {
		return nil, q.err
	}
	v := c.view(ctx)
	t, err := v.Topic(auth.Describe, name)
	if err != nil {
		return nil, err
	}
	sdk, giveBack, err := c.lend(ctx)
	if err != nil {
		return nil, err
	}
	defer giveBack()

	settings, _ := v.Settings(t)
	view := topicView{
		topicSummary: summarize(t), ID: t.ID.String(), page: rows,
		Readable: c.broker.Guard().Allows(auth.CallerOf(ctx), auth.Read, auth.Topic(name)),
		Settings: each(settings, func(s metadata.SettingValue) settingView {
			return settingView{Name: s.Name, Value: s.Value, Source: s.Source.String(), Doc: s.Doc}
		}),
	}
	shown := onPage(&view.page, partitionsOf(t))
	view.Partitions = each(measure(ctx, sdk.Admin().WithIsolation(client.ReadUncommitted), t, shown, client.Earliest()), func(e extent) partitionView {
		p := t.Partitions[e.partition]
		return partitionView{
			Partition: int32(e.partition), Lane: t.Config.Lanes.Name(int(e.partition)), placement: placementOf(p),
			LeaderEpoch: int32(p.LeaderEpoch), Start: long(e.start), End: long(e.end), Error: problemOf(e.err),
		}
	})
	return view, nil
}

func partitionsOf(t *metadata.Topic) []client.Partition {
	all := make([]client.Partition, len(t.Partitions))
	for i := range all {
		all[i] = client.Partition(i)
	}
	return all
}

// extent is the offsets that a partition has, and one between them. After an error they are [client.NoOffset].
type extent struct {
	partition      client.Partition
	start, at, end client.Offset
	err            error
}

// measure returns the extents of partitions, each at a position or, if no record has reached that, at its end. It does
// not wait for a partition that has no leader.
func measure(ctx context.Context, admin *client.Admin, t *metadata.Topic, partitions []client.Partition, at client.Position) []extent {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	extents := make([]extent, len(partitions))
	var led []client.Partition
	for i, p := range partitions {
		extents[i] = extent{partition: p, start: client.NoOffset, at: client.NoOffset, end: client.NoOffset}
		if t.Partitions[p].Leader == id.NoNode {
			extents[i].err = errcode.New(errcode.LeaderNotAvailable, "%s/%d has no leader", t.Name, p)
		} else {
			led = append(led, p)
		}
	}
	if len(led) == 0 {
		return extents
	}
	find := func(position client.Position) []client.PartitionOffset {
		found, err := admin.Offsets(ctx, t.Name, position, led...)
		if found == nil {
			return each(led, func(p client.Partition) client.PartitionOffset { return client.PartitionOffset{Partition: p, Err: err} })
		}
		return found
	}
	var starts, ends, ats []client.PartitionOffset
	var asking sync.WaitGroup
	asking.Go(func() { starts = find(client.Earliest()) })
	asking.Go(func() { ends = find(client.Latest()) })
	if at != client.Earliest() && at != client.Latest() {
		ats = find(at)
	}
	asking.Wait()
	if at == client.Earliest() {
		ats = starts
	} else if at == client.Latest() {
		ats = ends
	}
	next := 0
	for i := range extents {
		e := &extents[i]
		if e.err != nil {
			continue
		}
		start, found, end := starts[next], ats[next], ends[next]
		next++
		if e.err = cmp.Or(start.Err, end.Err, found.Err); e.err == nil {
			e.start, e.end = start.Offset, max(start.Offset, end.Offset)
			if e.at = e.clamp(found.Offset); found.Offset == client.NoOffset {
				e.at = e.end
			}
		}
	}
	return extents
}

func (e extent) clamp(o client.Offset) client.Offset { return min(max(o, e.start), e.end) }
