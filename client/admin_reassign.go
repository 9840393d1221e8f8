package client

import (
	"context"
	"slices"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Reassignment says where a partition shall be.
type Reassignment struct {
	TopicPartition
	// Replicas has the preferred leader first.
	Replicas []BrokerID
}

// Move is a partition's way from one set of brokers to another.
type Move struct {
	TopicPartition
	// From is its replicas before the move, to which a cancellation returns it, and To those after.
	From, To []BrokerID
}

func moveOf(m *sluicev1.Move) Move {
	return Move{TopicPartition{m.GetTopic(), Partition(m.GetPartition())}, convert[BrokerID](m.GetFromReplicas()), convert[BrokerID](m.GetToReplicas())}
}

// MoveResult is a move that was begun or cancelled or, with Err, a partition to which nothing was done.
type MoveResult struct {
	Move
	Err error
}

// ReassignOptions changes what [Admin.Reassign] and [Admin.CancelReassignments] do.
type ReassignOptions struct {
	// ValidateOnly makes every check, and changes nothing.
	ValidateOnly bool
}

// Reassign starts moves, or gives new targets to moves under way, and returns a result for each in order. A
// partition keeps its old replicas until the new ones are in sync, which [Admin.Reassignments] follows.
//
// They are sent 20,000 at a time. If such a request fails, the results of the earlier ones come with its error.
func (a *Admin) Reassign(ctx context.Context, wanted []Reassignment, options ReassignOptions) ([]MoveResult, error) {
	return changeMoves(ctx, a, wanted, func(ctx context.Context, conn *cluster.Conn, some []Reassignment) (movesAnswer, error) {
		request := &sluicev1.ReassignRequest{DryRun: options.ValidateOnly}
		for _, r := range some {
			request.Reassignments = append(request.Reassignments,
				&sluicev1.Reassignment{Topic: r.Topic, Partition: int32(r.Partition), Replicas: convert[int32](r.Replicas)})
		}
		return conn.Reassignments.Reassign(ctx, request)
	})
}

// CancelReassignments gives partitions back the replicas that they had before their moves, and returns a result
// for each in order. One that is not moving gets [errcode.NoReassignmentInProgress].
func (a *Admin) CancelReassignments(ctx context.Context, partitions []TopicPartition, options ReassignOptions) ([]MoveResult, error) {
	return changeMoves(ctx, a, partitions, func(ctx context.Context, conn *cluster.Conn, some []TopicPartition) (movesAnswer, error) {
		request := &sluicev1.CancelReassignmentsRequest{DryRun: options.ValidateOnly}
		for _, tp := range some {
			request.Partitions = append(request.Partitions, &sluicev1.MovingPartition{Topic: tp.Topic, Partition: int32(tp.Partition)})
		}
		return conn.Reassignments.CancelReassignments(ctx, request)
	})
}

// maxMovesInRequest is as many as a broker takes at once.
const maxMovesInRequest = 20_000

type movesAnswer interface {
	GetResults() []*sluicev1.MoveResult
	GetVersion() uint64
}

// changeMoves sends items in as many requests as they need. If one fails, it returns the results so far too.
func changeMoves[Item any](
	ctx context.Context, a *Admin, items []Item, send func(context.Context, *cluster.Conn, []Item) (movesAnswer, error),
) (results []MoveResult, _ error) {
	c, changed := a.client.cluster, map[string]bool{}
	for some := range slices.Chunk(items, maxMovesInRequest) {
		answer, err := cluster.Tell(ctx, c, func(ctx context.Context, conn *cluster.Conn) (movesAnswer, error) { return send(ctx, conn, some) })
		if err != nil {
			return results, err
		}
		c.Confirm(answer.GetVersion())
		for _, r := range answer.GetResults() {
			results = append(results, MoveResult{moveOf(r.GetMove()), cluster.ItemError(r.GetError())})
			changed[r.GetMove().GetTopic()] = true
		}
	}
	for topic := range changed {
		c.Refresh(ctx, topic)
	}
	return results, nil
}

// MoveStatus is a move under way.
type MoveStatus struct {
	Move
	// Leader is [NoBroker] if there is none, and nothing is copied then.
	Leader BrokerID
	// Targets has the brokers of To, in that order.
	Targets []MoveTarget
}

// MoveTarget is how far one of a move's brokers has come.
type MoveTarget struct {
	Broker BrokerID
	// State must be [BrokerActive] for it to catch up.
	State  BrokerState
	InSync bool
	// RecordsLeft and BytesLeft are what it has yet to copy. They are 0 once it is in sync. They are -1 if the
	// leader has not told, as for a replica that was there before the move.
	RecordsLeft, BytesLeft int64
}

// Reassignments lists the moves under way, in order of topic and partition. A leader that is silent does not fail
// it, but leaves the progress of its partitions unknown.
func (a *Admin) Reassignments(ctx context.Context) ([]MoveStatus, error) {
	c := a.client.cluster
	list := func(ledOnly bool) cluster.Call[*sluicev1.ListReassignmentsResponse] {
		return func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ListReassignmentsResponse, error) {
			return conn.Reassignments.ListReassignments(ctx, &sluicev1.ListReassignmentsRequest{LedOnly: ledOnly})
		}
	}
	all, err := cluster.Tell(ctx, c, list(false))
	if err != nil {
		return nil, err
	}
	c.Confirm(all.GetVersion()) // so that a move which has ended is not listed again by a slower broker
	if len(all.GetMoves()) == 0 {
		return nil, nil
	}

	brief, cancel := context.WithTimeout(ctx, describePatience)
	defer cancel()
	answers, _ := askEachBroker(brief, c, list(true))
	measured := map[TopicPartition]MoveStatus{}
	for _, answer := range answers {
		for _, m := range answer.GetMoves() {
			status := moveStatusOf(m)
			measured[status.TopicPartition] = status
		}
	}
	moves := make([]MoveStatus, len(all.GetMoves()))
	for i, m := range all.GetMoves() {
		moves[i] = moveStatusOf(m)
		if own, ok := measured[moves[i].TopicPartition]; ok && own.Leader == moves[i].Leader && slices.Equal(own.To, moves[i].To) {
			moves[i] = own
		}
	}
	return moves, ctx.Err()
}

func moveStatusOf(m *sluicev1.MoveStatus) MoveStatus {
	status := MoveStatus{Move: moveOf(m.GetMove()), Leader: BrokerID(m.GetLeader())}
	for _, t := range m.GetTargets() {
		status.Targets = append(status.Targets,
			MoveTarget{BrokerID(t.GetBroker()), brokerStates[t.GetState()], t.GetInSync(), t.GetRecordsLeft(), t.GetBytesLeft()})
	}
	return status
}
