package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker/lag"
	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
)

const (
	// lagFreshness is how long one measurement of the groups' lag serves all who ask.
	lagFreshness = 2 * time.Second
	// shardPatience is how long a survey waits for the shards of a coordinator. It goes on without those that are late.
	shardPatience = 1500 * time.Millisecond
)

// LagList is how far behind the groups are that one broker coordinates.
type LagList struct {
	Groups []lag.Group
	// Covered and Total are as in [GroupList].
	Covered []id.Partition
	Total   int
}

// Lag returns the lag of the groups that [Groups.List] would, in the topics that the caller may see. It may be a few
// seconds old, and must not be changed.
func (g Groups) Lag(ctx context.Context) (LagList, error) {
	all, ok := g.b.stats.groups.get(ctx)
	if !ok {
		return LagList{}, errcode.New(errcode.CoordinatorNotAvailable, "broker %d has not measured its groups' lag within %s; check its disk", g.b.ID(), measuringPatience)
	}
	view, list := g.b.viewOf(ctx), LagList{Covered: all.Covered, Total: all.Total}
	for _, measured := range all.Groups {
		if view.listsGroup(measured.Name) {
			measured.Lanes = slices.DeleteFunc(slices.Clone(measured.Lanes), func(l lag.Lane) bool { return !view.sees(l.Topic) })
			list.Groups = append(list.Groups, measured)
		}
	}
	return list, nil
}

// listsGroup reports whether a list of groups has this one. As in Kafka, whoever may describe the cluster sees them all.
func (v View) listsGroup(name string) bool {
	return v.allows(auth.Describe, auth.Cluster()) || v.allows(auth.Describe, auth.Group(name))
}

func (b *Broker) measureGroups(ctx context.Context) (list LagList) {
	var progress [][]group.Progress
	progress, list.Covered, list.Total = surveyShards(ctx, b.groups, (*group.Machine).Progress)
	meter := lag.Meter{Node: b.ID(), Local: b.stats.leader, Dial: b.dialler(peer.Lag)}
	list.Groups = meter.Measure(ctx, b.image(), slices.Concat(progress...))
	return list
}

func (b *Broker) lagLog(tp id.TopicPartition) (lag.Log, error) {
	r, err := b.replica(tp)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// surveyShards looks at each machine of a runtime, and returns the results of those that answer in time.
func surveyShards[M coordinator.Machine, T any](
	ctx context.Context, runtime *coordinator.Runtime[M], look func(M, *coordinator.Step) T,
) (results []T, covered []id.Partition, total int) {
	ctx, cancel := context.WithTimeout(ctx, shardPatience)
	defer cancel()
	led, total := runtime.Led(time.Now())
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, p := range led {
		asking.Go(func() {
			result, err := ask(ctx, runtime.View, p, func(m M, step *coordinator.Step) (T, error) { return look(m, step), nil })
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				results, covered = append(results, result), append(covered, p)
			}
		})
	}
	asking.Wait()
	slices.Sort(covered)
	return results, covered, total
}
