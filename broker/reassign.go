package broker

import (
	"context"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/replication"
)

// Reassignment says where a partition is to live.
type Reassignment struct {
	Partition id.TopicPartition
	// Replicas begins with the preferred leader. Nil cancels the move that is under way; an empty list is an error.
	Replicas []id.Node
}

// CopyProgress says how far a replica that a move adds has come.
type CopyProgress = replication.CopyProgress

// reassign starts, redirects or cancels up to [metadata.MaxMovesInRequest] moves in one decision, and returns an
// error or nil for each. It does not wait for them to end: a partition moves until its Move in the image is nil.
func (b *Broker) reassign(ctx context.Context, moves []Reassignment, validateOnly bool) ([]error, error) {
	if err := metadata.CheckMoveCount(len(moves)); err != nil || len(moves) == 0 {
		return nil, err
	}
	reassign := &clusterv1.Reassign{}
	for _, move := range moves {
		target := &clusterv1.PartitionTarget{TopicId: move.Partition.Topic.Bytes(), Partition: int32(move.Partition.Partition)}
		if move.Replicas != nil {
			target.Replicas = replicaLists([][]id.Node{move.Replicas})[0]
		}
		reassign.Targets = append(reassign.Targets, target)
	}
	resp, err := b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_Reassign{Reassign: reassign}})
	if err != nil {
		return nil, err
	}
	errs := make([]error, len(moves))
	for i := range errs {
		if e := resp.GetTargetErrors()[int32(i)]; e != nil {
			errs[i] = errcode.New(errcode.Code(e.GetCode()), "%s", e.GetMessage())
		}
	}
	return errs, nil
}

// MoveProgress describes each replica that a move adds to a partition which this broker leads. If the partition is
// not moving there are none.
func (b *Broker) MoveProgress(ctx context.Context, tp id.TopicPartition) ([]CopyProgress, error) {
	r, err := b.replicaFor(auth.CallerOf(ctx), auth.Describe, tp)
	if err != nil {
		return nil, err
	}
	return r.MoveProgress()
}
