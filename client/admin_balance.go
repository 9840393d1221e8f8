package client

import (
	"context"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Plan is the moves that the cluster has chosen and begun. [Admin.Reassignments] follows them.
type Plan struct {
	// Moves is in order of topic and partition. If a partition was being moved already, From is where that would
	// have left it.
	Moves []Move
	// Brokers is in order of id.
	Brokers []BrokerShift
}

// BrokerShift is what a broker holds before and after a [Plan]. Moves that were under way count as done.
type BrokerShift struct {
	Broker        BrokerID
	Before, After BrokerShare
}

// BrokerShare is what a broker holds.
type BrokerShare struct {
	// Leaders counts the partitions of which it is the preferred leader.
	Replicas, Leaders int
}

func planOf(p *sluicev1.Plan) Plan {
	plan := Plan{Moves: plannedMoves(p.GetMoves())}
	for _, b := range p.GetBrokers() {
		plan.Brokers = append(plan.Brokers, BrokerShift{
			Broker: BrokerID(b.GetBroker()),
			Before: BrokerShare{int(b.GetReplicasBefore()), int(b.GetLeadersBefore())},
			After:  BrokerShare{int(b.GetReplicasAfter()), int(b.GetLeadersAfter())},
		})
	}
	return plan
}

func plannedMoves(messages []*sluicev1.Move) (moves []Move) {
	for _, m := range messages {
		moves = append(moves, moveOf(m))
	}
	return moves
}

// RebalanceOptions changes what [Admin.Rebalance] does.
type RebalanceOptions struct {
	// LeadersOnly reorders replicas, and copies none.
	LeadersOnly bool
	// ValidateOnly plans, and changes nothing.
	ValidateOnly bool
}

// Rebalance starts the moves that even out replicas and preferred leaders over the active brokers, copying as
// little as it can. Once they have ended, [Admin.RestoreLeaders] hands partitions to their new preferred leaders.
func (a *Admin) Rebalance(ctx context.Context, options RebalanceOptions) (Plan, error) {
	answer, err := tellCluster(ctx, a, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.RebalanceResponse, error) {
		return conn.Balance.Rebalance(ctx, &sluicev1.RebalanceRequest{LeadersOnly: options.LeadersOnly, DryRun: options.ValidateOnly})
	})
	return planOf(answer.GetPlan()), err
}

// RestoredLeaders counts the partitions that were not led by their preferred leaders.
type RestoredLeaders struct {
	// Elected now are. NotInSync are not, because their preferred leader is not in sync.
	Elected, NotInSync int
}

// RestoreLeaders gives every partition that is not being moved to its preferred leader, if that is in sync. The
// controller does the same from time to time, unless auto.leader.rebalance.enable is false.
func (a *Admin) RestoreLeaders(ctx context.Context, options ReassignOptions) (done RestoredLeaders, _ error) {
	for {
		answer, err := tellCluster(ctx, a, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.RestoreLeadersResponse, error) {
			return conn.Balance.RestoreLeaders(ctx, &sluicev1.RestoreLeadersRequest{DryRun: options.ValidateOnly})
		})
		done = RestoredLeaders{done.Elected + int(answer.GetElected()), int(answer.GetNotInSync())}
		if err != nil || answer.GetRemaining() == 0 {
			return done, err
		}
	}
}

// DecommissionBroker keeps new replicas from a broker, which may be up or down, and starts the moves that empty it.
// When they are done it is removed, and [Admin.ClusterStatus] no longer lists it. A repeat starts whatever moves
// are missing.
func (a *Admin) DecommissionBroker(ctx context.Context, broker BrokerID, options ReassignOptions) (Plan, error) {
	answer, err := tellCluster(ctx, a, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DecommissionBrokerResponse, error) {
		return conn.Balance.DecommissionBroker(ctx, &sluicev1.DecommissionBrokerRequest{Broker: int32(broker), DryRun: options.ValidateOnly})
	})
	return planOf(answer.GetPlan()), err
}

// RecommissionBroker lets a broker take replicas again, whether it is being decommissioned or has been removed.
// It cancels the moves that were emptying it, and returns them. For any other broker it does nothing.
func (a *Admin) RecommissionBroker(ctx context.Context, broker BrokerID, options ReassignOptions) ([]Move, error) {
	answer, err := tellCluster(ctx, a, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.RecommissionBrokerResponse, error) {
		return conn.Balance.RecommissionBroker(ctx, &sluicev1.RecommissionBrokerRequest{Broker: int32(broker), DryRun: options.ValidateOnly})
	})
	return plannedMoves(answer.GetCancelled()), err
}

// ReplicaCountChange is what [Admin.SetReplicaCount] has begun.
type ReplicaCountChange struct {
	Plan
	// The min.insync.replicas in force before and after. One that the topic inherits follows the replica count.
	MinISRBefore, MinISRAfter int
}

// SetReplicaCount starts the moves that give each partition of a topic that many replicas. It refuses fewer than
// the topic's own min.insync.replicas.
func (a *Admin) SetReplicaCount(ctx context.Context, topic string, replicas int, options ReassignOptions) (ReplicaCountChange, error) {
	n, err := count(replicas, errcode.InvalidReplicationFactor, "replicas")
	if err != nil {
		return ReplicaCountChange{}, err
	}
	answer, err := change(ctx, a, topic, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.SetReplicaCountResponse, error) {
		return conn.Balance.SetReplicaCount(ctx, &sluicev1.SetReplicaCountRequest{Topic: topic, Replicas: n, DryRun: options.ValidateOnly})
	})
	return ReplicaCountChange{planOf(answer.GetPlan()), int(answer.GetMinInsyncReplicasBefore()), int(answer.GetMinInsyncReplicasAfter())}, err
}

// tellCluster makes a change that later calls through this client will see.
func tellCluster[T interface{ GetVersion() uint64 }](ctx context.Context, a *Admin, call cluster.Call[T]) (T, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, call)
	if err == nil {
		a.client.cluster.Confirm(answer.GetVersion())
	}
	return answer, err
}
