package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/client/internal/fetch"
	"github.com/sluicemq/sluice/record"
)

// measureLag fills in the ends and the lag of partitions of one topic. As for the brokers, lag begins at the first
// record that is neither a marker nor known to be aborted.
func (a *Admin) measureLag(ctx context.Context, partitions []GroupPartition) {
	c, numbers := a.client, make([]int32, len(partitions))
	for i, p := range partitions {
		numbers[i] = int32(p.Partition)
	}
	t, err := c.cluster.TopicWith(ctx, partitions[0].Topic, numbers...)
	if err != nil {
		for i := range partitions {
			partitions[i].Err = err
		}
		return
	}
	var starts, stables []cluster.Found
	var asking sync.WaitGroup
	asking.Go(func() { starts = c.find(ctx, t, numbers, Earliest(), describePatience) })
	asking.Go(func() { stables = c.find(ctx, t, numbers, Latest().under(ReadCommitted), describePatience) })
	ends := c.find(ctx, t, numbers, Latest().under(ReadUncommitted), describePatience)
	asking.Wait()

	var decided, open []unreadSearch
	for i := range partitions {
		p := &partitions[i]
		p.Lane = t.Lanes.Name(int(p.Partition))
		p.StartOffset, p.EndOffset, p.Err = starts[i].Offset, ends[i].Offset, cmp.Or(p.Err, starts[i].Err, stables[i].Err, ends[i].Err)
		if p.Err != nil {
			continue
		}
		p.Lag, p.LagTime = 0, 0
		search := func(from, end Offset) unreadSearch {
			return unreadSearch{p, fetch.Span{Topic: t, Partition: numbers[i], From: from, Epoch: record.NoLeaderEpoch, End: end}}
		}
		next, stable := max(p.Committed, p.StartOffset), min(stables[i].Offset, p.EndOffset)
		decided, open = append(decided, search(next, stable)), append(open, search(max(next, stable), p.EndOffset))
	}
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	a.findUnread(ctx, ReadCommitted, decided)
	a.findUnread(ctx, ReadUncommitted, open)
}

// unreadSearch is a stretch of a partition in which to look for a group's oldest unconsumed record.
type unreadSearch struct {
	of *GroupPartition
	fetch.Span
}

// fail counts every offset that the search has not ruled out.
func (s unreadSearch) fail(err error) {
	s.of.Lag, s.of.LagTime, s.of.Err = int64(s.of.EndOffset-s.From), UnknownLag, err
}

// findUnread gives each partition that has no lag so far that of the first record in its stretch, if there is one.
func (a *Admin) findUnread(ctx context.Context, isolation Isolation, searches []unreadSearch) {
	var spans []fetch.Span
	pending := map[int32]unreadSearch{}
	for _, s := range searches {
		if s.of.Lag == 0 && s.From < s.End {
			spans, pending[s.Partition] = append(spans, s.Span), s
		}
	}
	if len(spans) == 0 {
		return
	}
	f := fetch.New(a.client.cluster, fetch.Config{
		Prefetch: 1, Patience: describePatience, Isolation: isolation.onWire(), Logger: a.client.logger,
	})
	defer f.Close()
	err := f.Assign(spans...)
	for err == nil && len(pending) > 0 {
		var key fetch.Key
		var stop *fetch.Stop
		stop, err = f.Take(ctx, 1, func(from fetch.Source, _ record.LeaderEpoch, records []record.Record) {
			p := pending[from.Partition].of
			key, p.Lag, p.LagTime = from.Key, int64(p.EndOffset-records[0].Offset), UnknownLag
			if written := records[0].Timestamp; written >= 0 {
				p.LagTime = max(0, time.Since(written.Time()))
			}
		})
		if stop != nil {
			key = stop.Key
			pending[stop.Partition].fail(stop.Err)
		}
		if err == nil {
			f.Unassign(key)
			delete(pending, key.Partition)
		}
	}
	if !errors.Is(err, io.EOF) {
		for _, s := range pending {
			s.fail(err)
		}
	}
}
