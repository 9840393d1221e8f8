package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// maxOffsetQueries is the most that a broker takes in one request.
const maxOffsetQueries = 1 << 16

// TopicWith returns a topic that has the given partitions, and asks again if the view's does not.
func (c *Cluster) TopicWith(ctx context.Context, name string, partitions ...int32) (*Topic, error) {
	check := func(t *Topic) error {
		for _, p := range partitions {
			if err := t.Check(p); err != nil {
				return err
			}
		}
		return nil
	}
	if t := c.View().Topics[name]; t != nil && check(t) == nil {
		return t, nil
	}
	t, err := c.LookUp(ctx, name, false)
	if err != nil {
		return nil, err
	}
	return t, check(t)
}

// AtLeader calls try with the address of a partition's leader until it succeeds, its error is not retriable,
// or ctx ends. The context of a try ends when the leadership does. The error is that of the last try that
// ran its course.
func (c *Cluster) AtLeader(ctx context.Context, t *Topic, partition int32, try func(ctx context.Context, address string) error) error {
	var last error
	for failures := 1; ; failures++ {
		changed, view := c.Changed(), c.View()
		now := view.Current(t)
		if now == nil {
			return view.Deleted(t)
		}
		err := now.NoLeader(partition)
		if address := now.Leaders[partition].Address; address != "" {
			leading, stop := c.whileLeading(ctx, now, partition)
			err = try(leading, address)
			if !errcode.Of(err).OutcomeUnknown() {
				err = c.View().Explain(now, err)
			}
			deposed := leading.Err() != nil
			stop()
			if err == nil || !deposed && !errcode.Of(err).Retriable() {
				return err
			}
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if err := c.Await(ctx, changed, Brisk.After(failures)); err != nil || ctx.Err() != nil {
			return interrupted(last, errors.Join(err, ctx.Err()))
		}
	}
}

// interrupted adds to the last error of a series of tries why the series ended.
func interrupted(last, why error) error {
	for _, cause := range []error{ErrClosed, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(why, cause) && !errors.Is(last, cause) {
			return fmt.Errorf("%w (%w)", last, cause)
		}
	}
	return last
}

// OffsetQuery says which offset is wanted of some partitions.
type OffsetQuery struct {
	Kind      sluicev1.OffsetKind
	Time      record.Timestamp
	Isolation sluicev1.Isolation
}

// Found answers an [OffsetQuery] for one partition.
type Found struct {
	Offset record.Offset
	Time   record.Timestamp
	Err    error
}

// Offsets asks the leaders of the given partitions, which t must have, and follows them for as long as
// patience lasts. There is one answer for each partition, in order.
func (c *Cluster) Offsets(ctx context.Context, t *Topic, partitions []int32, q OffsetQuery, patience time.Duration) []Found {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, open := make([]Found, len(partitions)), make([]int, len(partitions))
	for i := range found {
		found[i], open[i] = Found{Offset: record.NoOffset, Time: record.NoTimestamp}, i
	}
	for failures := 1; ; failures++ {
		changed, view := c.Changed(), c.View()
		now, byLeader := view.Current(t), map[string][]int{}
		for _, i := range open {
			if now == nil {
				found[i].Err = view.Deleted(t)
			} else if address := now.Leaders[partitions[i]].Address; address == "" {
				found[i].Err = now.NoLeader(partitions[i])
			} else {
				byLeader[address] = append(byLeader[address], i)
			}
		}
		var calls sync.WaitGroup
		for address, places := range byLeader {
			for places := range slices.Chunk(places, maxOffsetQueries) {
				calls.Go(func() { c.askOffsets(ctx, now, address, q, partitions, places, found) })
			}
		}
		calls.Wait()
		for _, i := range open {
			found[i].Err = c.View().Explain(t, found[i].Err)
		}
		open = slices.DeleteFunc(open, func(i int) bool { return !errcode.Of(found[i].Err).Retriable() })
		if len(open) == 0 || now == nil || c.Await(ctx, changed, Brisk.After(failures)) != nil || ctx.Err() != nil {
			return found
		}
	}
}

// askOffsets fills in those places of found for which one broker leads the partition.
func (c *Cluster) askOffsets(ctx context.Context, t *Topic, address string, q OffsetQuery, partitions []int32, places []int, found []Found) {
	request, led := new(sluicev1.ListOffsetsRequest), make([]int32, len(places))
	for n, i := range places {
		led[n] = partitions[i]
		request.Queries = append(request.Queries, &sluicev1.OffsetQuery{
			TopicId: t.ID.Bytes(), Partition: led[n], Kind: q.Kind, TimestampMs: int64(q.Time), Isolation: q.Isolation,
			LeaderEpoch: new(int32(t.Leaders[led[n]].Epoch)),
		})
	}
	leading, stop := c.whileLeading(ctx, t, led...)
	defer stop()
	answer, err := At(leading, c, address, func(ctx context.Context, conn *Conn) (*sluicev1.ListOffsetsResponse, error) {
		return conn.Log.ListOffsets(ctx, request)
	})
	if err == nil && len(answer.GetResults()) != len(places) {
		err = fmt.Errorf("the broker at %s gave %d offsets for %d partitions", address, len(answer.GetResults()), len(places))
	}
	var hints []Hint
	for n, i := range places {
		switch {
		case err != nil && leading.Err() != nil:
			found[i].Err = errcode.New(errcode.RequestTimedOut, "the broker at %s has not answered for %s/%d", address, t.Name, led[n])
		case err != nil:
			found[i].Err = err
		case answer.GetResults()[n].GetError() != nil:
			refusal := answer.GetResults()[n].GetError()
			found[i].Err, hints = ItemError(refusal), append(hints, Hint{t, led[n], refusal.GetLeader()})
		default:
			result := answer.GetResults()[n]
			found[i] = Found{Offset: record.Offset(result.GetOffset()), Time: record.Timestamp(result.GetTimestampMs())}
		}
	}
	c.Follow(hints...)
}

// whileLeading returns a context that ends once one of t's given partitions has another leader epoch, or t is
// deleted, so that a call to a frozen leader is given up as soon as it has a successor.
func (c *Cluster) whileLeading(ctx context.Context, t *Topic, partitions ...int32) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		for {
			changed := c.Changed()
			now := c.View().Current(t)
			for _, p := range partitions {
				if now == nil || now.Leaders[p].Epoch != t.Leaders[p].Epoch {
					return
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	})
	return ctx, func() { cancel(); watcher.Wait() }
}
