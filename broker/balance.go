package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/balance"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// The results and options of planning, so that doors need not know the planner.
type (
	// Plan is a set of moves, and what they mean for each broker.
	Plan = balance.Plan
	// PlannedMove is one of them.
	PlannedMove = balance.Move
	// RebalanceOptions narrows a rebalance.
	RebalanceOptions = balance.Options
)

// Rebalance starts the moves that even out the cluster. It neither waits for them nor elects leaders.
func (b *Broker) Rebalance(ctx context.Context, options RebalanceOptions, validateOnly bool) (_ Plan, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return Plan{}, err
	}
	defer b.audit(ctx, "rebalance", auth.Cluster(), validateOnly, &err)
	if err := b.catchUp(ctx); err != nil {
		return Plan{}, err
	}
	plan := balance.Rebalance(b.image(), options)
	return plan, b.start(ctx, plan, validateOnly)
}

// SetReplicaCount starts the moves that give each partition of a topic that many replicas.
func (b *Broker) SetReplicaCount(ctx context.Context, topic id.Topic, replicas int, validateOnly bool) (_ Plan, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return Plan{}, err
	}
	if t := b.image().TopicByID(topic); t != nil {
		defer b.audit(ctx, fmt.Sprintf("set the replica count to %d", replicas), auth.Topic(t.Name), validateOnly, &err)
	}
	if err := b.catchUp(ctx); err != nil {
		return Plan{}, err
	}
	plan, err := balance.Resize(b.image(), topic, replicas)
	if err != nil {
		return Plan{}, err
	}
	return plan, b.start(ctx, plan, validateOnly)
}

// Decommission keeps new replicas from a broker, and starts the moves that empty it. The controller removes it
// when they are done. A repeat starts whatever moves are missing.
func (b *Broker) Decommission(ctx context.Context, node id.Node, validateOnly bool) (_ Plan, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return Plan{}, err
	}
	defer b.audit(ctx, fmt.Sprintf("decommission broker %d", node), auth.Cluster(), validateOnly, &err)
	if err := b.catchUp(ctx); err != nil {
		return Plan{}, err
	}
	// A broker that cannot be emptied is not marked.
	plan, err := balance.Empty(b.image(), node)
	if err != nil {
		return Plan{}, err
	}
	if err := b.decommission(ctx, &clusterv1.Decommission{Node: int32(node)}, validateOnly); err != nil {
		return Plan{}, err
	}
	if !validateOnly { // it may have been given more before the mark
		if plan, err = balance.Empty(b.image(), node); err != nil {
			return Plan{}, err
		}
	}
	return plan, b.start(ctx, plan, validateOnly)
}

// Unregister removes a broker that has no replicas, and refuses one that has some.
func (b *Broker) Unregister(ctx context.Context, node id.Node) (err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return err
	}
	defer b.audit(ctx, fmt.Sprintf("unregister broker %d", node), auth.Cluster(), false, &err)
	if err := b.catchUp(ctx); err != nil {
		return err
	}
	if known := b.image().Broker(node); known != nil && known.Standing == metadata.Removed {
		return errcode.New(errcode.BrokerIDNotRegistered, "broker %d has been removed already", node)
	}
	return b.decommission(ctx, &clusterv1.Decommission{Node: int32(node), OnlyIfEmpty: true}, false)
}

func (b *Broker) decommission(ctx context.Context, change *clusterv1.Decommission, validateOnly bool) error {
	_, err := b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_Decommission{Decommission: change}})
	return err
}

// Recommission lets a broker take replicas again. If it was being emptied, the moves that take replicas off it
// are cancelled, and returned.
func (b *Broker) Recommission(ctx context.Context, node id.Node, validateOnly bool) (_ []PlannedMove, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return nil, err
	}
	defer b.audit(ctx, fmt.Sprintf("recommission broker %d", node), auth.Cluster(), validateOnly, &err)
	if err := b.catchUp(ctx); err != nil {
		return nil, err
	}
	var cancelled []PlannedMove
	var cancels []Reassignment
	image := b.image()
	if known := image.Broker(node); known != nil && known.Standing == metadata.Leaving {
		for tp, p := range image.Partitions() {
			if slices.Contains(p.Origin(), node) && !slices.Contains(p.Target(), node) {
				cancelled, cancels = append(cancelled, PlannedMove{Partition: tp, From: p.Origin(), To: p.Target()}), append(cancels, Reassignment{Partition: tp})
			}
		}
	}
	// The mark goes last, so that a repeat after a failure finds it and cancels the rest.
	if err := b.reassignAll(ctx, cancels, validateOnly); err != nil {
		return nil, err
	}
	_, err = b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_Recommission{
		Recommission: &clusterv1.Recommission{Node: int32(node)},
	}})
	return cancelled, err
}

// catchUp waits until the image has all that the controller had committed at the call. A plan from an older one
// could undo what an operator has just done through another broker.
func (b *Broker) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	nothing := &clusterv1.ChangeRequest_Reassign{Reassign: &clusterv1.Reassign{}}
	resp, err := b.link.Change(ctx, &clusterv1.ChangeRequest{ValidateOnly: true, Change: nothing})
	if err != nil {
		return err
	}
	if !b.awaitImage(ctx, func(image *metadata.Image) bool { return image.Version() >= id.ImageVersion(resp.GetImageVersion()) }) {
		return errcode.New(errcode.BrokerNotAvailable, "broker %d is behind the controller; nothing was changed", b.ID())
	}
	return nil
}

func (b *Broker) start(ctx context.Context, plan Plan, validateOnly bool) error {
	moves := make([]Reassignment, len(plan.Moves))
	for i, move := range plan.Moves {
		moves[i] = Reassignment{Partition: move.Partition, Replicas: move.To}
	}
	return b.reassignAll(ctx, moves, validateOnly)
}

// reassignAll takes any number of moves. One whose topic has been deleted, or a cancel of one that has just
// ended, is no failure.
func (b *Broker) reassignAll(ctx context.Context, moves []Reassignment, validateOnly bool) error {
	for some := range slices.Chunk(moves, metadata.MaxMovesInRequest) {
		errs, err := b.reassign(ctx, some, validateOnly)
		for _, e := range errs {
			if err == nil && !errors.Is(e, errcode.UnknownTopicID) && !errors.Is(e, errcode.NoReassignmentInProgress) {
				err = e
			}
		}
		if err != nil && !validateOnly && (len(errs) > 1 || len(some) < len(moves)) {
			return fmt.Errorf("%w; other moves may have begun, and a repeat carries on from there", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
