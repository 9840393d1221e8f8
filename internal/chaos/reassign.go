package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/metadata"
)

// requestTimeout is how long a fault tries to get a request through to the controllers, which may be down.
const requestTimeout = 2 * time.Second

// The throttles, in bytes a second. Under the first a move is still there to be cancelled.
const (
	crawl = 4 << 10
	walk  = 512 << 10
)

// reassign makes a blow move partitions off its broker. It takes no part of the cluster, so any fault may overlap it.
func (in *injector) reassign(step schedule.Step, b *blow) {
	view, internal := in.watch.latest()
	random := rand.New(rand.NewPCG(step.Seed, 2))
	brokers := idsOf(withRole(in.cluster.Nodes(), id.RoleBroker))
	moves := movesOff(random, b.nodes[0].ID, slices.Concat(view.Partitions, internal), brokers)

	rate, then := int64(crawl), ""
	var second func(context.Context) ([]client.MoveResult, error)
	switch step.Form {
	case schedule.Cancel:
		partitions := make([]client.TopicPartition, len(moves))
		for i, m := range moves {
			partitions[i] = m.TopicPartition
		}
		then, second = ", then cancel", func(ctx context.Context) ([]client.MoveResult, error) {
			return in.admin.CancelReassignments(ctx, partitions, client.ReassignOptions{})
		}
	case schedule.Retarget:
		elsewhere := slices.Clone(moves)
		for i := range elsewhere {
			elsewhere[i].Replicas = shuffled(random, brokers)[:workload.Replicas]
		}
		then, second = ", then retarget", in.moving(elsewhere)
	default:
		rate = pick(random, []int64{crawl, walk, walk})
	}

	b.text = fmt.Sprintf("move %s at %s/s, off %s%s", terminal.Count(len(moves), "partition"), terminal.Bytes(rate), b.mark.text, then)
	b.parts, b.missed = nil, "no controller confirmed it"
	b.strike = func(ctx context.Context) error {
		throttle := client.ClusterChange{Set: map[string]string{metadata.MoveRateSetting: strconv.FormatInt(rate, 10)}}
		return request(ctx, func(ctx context.Context) ([]client.MoveResult, error) {
			if _, err := in.admin.AlterCluster(ctx, throttle); err != nil {
				return nil, err
			}
			return in.moving(moves)(ctx)
		})
	}
	b.undo = func(ctx context.Context) error {
		if second != nil {
			if err := request(ctx, second); err != nil && !errors.Is(err, errMissed) {
				return err
			}
		}
		_ = in.liftThrottle(ctx) // or else awaitMoves does
		return nil
	}
}

// movesOff takes a broker out of the first partition that it has and of most others, and gives some of the rest
// to all brokers. No target has fewer replicas than the promise rests on.
func movesOff(random *rand.Rand, broker id.Node, partitions []history.Leadership, brokers []id.Node) (moves []client.Reassignment) {
	for _, p := range partitions {
		tp := client.TopicPartition{Topic: p.Partition.Topic, Partition: client.Partition(p.Partition.Number)}
		switch chance := random.IntN(4); {
		case slices.Contains(p.Replicas, broker) && (chance > 0 || len(moves) == 0):
			moves = append(moves, client.Reassignment{TopicPartition: tp, Replicas: shuffled(random, without(brokers, broker))})
		case chance == 1:
			moves = append(moves, client.Reassignment{TopicPartition: tp, Replicas: shuffled(random, brokers)})
		}
	}
	return moves
}

func shuffled(random *rand.Rand, brokers []id.Node) (replicas []client.BrokerID) {
	for _, i := range random.Perm(len(brokers)) {
		replicas = append(replicas, client.BrokerID(brokers[i]))
	}
	return replicas
}

func (in *injector) moving(moves []client.Reassignment) func(context.Context) ([]client.MoveResult, error) {
	return func(ctx context.Context) ([]client.MoveResult, error) {
		return in.admin.Reassign(ctx, moves, client.ReassignOptions{})
	}
}

// request returns [errMissed] if a call was not answered in time, and a refusal that no fault explains.
func request(ctx context.Context, call func(context.Context) ([]client.MoveResult, error)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var results []client.MoveResult
	if workload.Until(ctx, func() (err error) { results, err = call(ctx); return err }) != nil {
		return errMissed
	}
	for _, r := range results {
		// A move may have ended before its cancellation, and a broker may not have heard of a new internal topic.
		if r.Err != nil && !errors.Is(r.Err, errcode.NoReassignmentInProgress) && !errors.Is(r.Err, errcode.UnknownTopicOrPartition) {
			return r.Err
		}
	}
	return nil
}

func (in *injector) liftThrottle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := in.admin.AlterCluster(ctx, client.ClusterChange{Reset: []string{metadata.MoveRateSetting}})
	return err
}

// awaitMoves returns once no partition is moving and no broker keeps one that has left it, and records where the
// partitions then are.
func (in *injector) awaitMoves(ctx context.Context) error {
	brokers := withRole(in.cluster.Nodes(), id.RoleBroker)
	return workload.Until(ctx, func() error {
		// Each time, since a fault's request may arrive late. The answer also makes the list that follows current.
		if err := in.liftThrottle(ctx); err != nil {
			return fmt.Errorf("cannot lift the throttle on moves: %w", err)
		}
		topics, err := in.admin.ListTopics(ctx)
		if err != nil {
			return err
		}
		placement := map[history.Partition][]id.Node{}
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				name := history.Partition{Topic: topic.Name, Number: id.Partition(p.Partition)}
				if p.Move != nil {
					return fmt.Errorf("%s is still moving from %v to %v, with leader %d and ISR %v", name, p.Move.From, p.Move.To, p.Leader, p.ISR)
				}
				for _, n := range brokers {
					if slices.Contains(p.Replicas, client.BrokerID(n.ID)) {
						placement[name] = append(placement[name], n.ID)
					} else if folder := folderOf(n.Dir, name); folder != "" {
						return fmt.Errorf("%s has not deleted %s, though the replicas of %s are %v", n, folder, name, p.Replicas)
					}
				}
			}
		}
		in.recorder.With(func(h *history.History) { h.Placement = placement })
		return nil
	})
}
