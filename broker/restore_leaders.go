package broker

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

const (
	// maxRestoredLeaders bounds the elections of one call, so that it ends well within a client's patience.
	maxRestoredLeaders = 5000
	// restoredAtOnce is how many of them are asked for together, which lets the controller put many in one entry.
	restoredAtOnce = 256
)

// RestoredLeaders counts the partitions that were not led by their preferred leaders: those that now are, those
// whose preferred leader is not in sync, and those that are left for the next call.
type RestoredLeaders struct {
	Elected, NotInSync, Remaining int
}

// RestoreLeaders gives partitions that are not being moved to their preferred leaders.
func (b *Broker) RestoreLeaders(ctx context.Context, validateOnly bool) (done RestoredLeaders, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return done, err
	}
	defer b.audit(ctx, "restore preferred leaders", auth.Cluster(), validateOnly, &err)
	if err := b.catchUp(ctx); err != nil {
		return done, err
	}
	var displaced []id.TopicPartition
	for tp, p := range b.image().Partitions() {
		switch preferred := p.Replicas[0]; {
		case p.Leader == preferred || p.Leader == id.NoNode || p.Move != nil:
		case slices.Contains(p.ISR, preferred):
			displaced = append(displaced, tp)
		default:
			done.NotInSync++
		}
	}
	if validateOnly {
		done.Elected = len(displaced)
		return done, nil
	}
	now := displaced[:min(len(displaced), maxRestoredLeaders)]
	var elected, behind atomic.Int32
	elections, ctx := errgroup.WithContext(ctx)
	elections.SetLimit(restoredAtOnce)
	for _, tp := range now {
		elections.Go(func() error {
			switch _, err := b.electLeader(ctx, tp, Election{}); {
			case err == nil || errors.Is(err, errcode.ElectionNotNeeded):
				elected.Add(1)
			case errors.Is(err, errcode.PreferredLeaderNotAvailable):
				behind.Add(1)
			case !errors.Is(err, errcode.UnknownTopicID):
				return err
			}
			return nil
		})
	}
	err = elections.Wait()
	return RestoredLeaders{int(elected.Load()), done.NotInSync + int(behind.Load()), len(displaced) - len(now)}, err
}
