package metadata

import (
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	// MaxMovesInRequest is the most partitions that one request may reassign.
	MaxMovesInRequest = 20_000
	// MaxMovingReplicas is the most replicas that a partition may have while it moves.
	MaxMovingReplicas = 2 * MaxReplicas
)

// CheckMoveCount returns the reason why one request cannot reassign that many partitions.
func CheckMoveCount(n int) error {
	if n > MaxMovesInRequest {
		return errcode.New(errcode.InvalidRequest, "one request can reassign at most %d partitions, not %d; send them in several", MaxMovesInRequest, n)
	}
	return nil
}

// Move is a reassignment that is under way. Meanwhile the partition's replicas are To and then
// [Move.Removing], and its MinISR is that of From.
type Move struct {
	// From is the replicas before the move, to which a cancel returns. To is the replicas after it.
	From, To []id.Node
	// Abandoned holds replicas that an earlier target added, and that the partition may still depend on.
	Abandoned []id.Node
}

// Adding returns the replicas that the move adds, caught up or not. A nil move adds none.
func (m *Move) Adding() []id.Node {
	if m == nil {
		return nil
	}
	return except(m.To, m.From)
}

// Adds reports whether node is one of [Move.Adding].
func (m *Move) Adds(node id.Node) bool {
	return m != nil && slices.Contains(m.To, node) && !slices.Contains(m.From, node)
}

// Removing returns the replicas that go when the move ends. A nil move removes none.
func (m *Move) Removing() []id.Node {
	if m == nil {
		return nil
	}
	return append(except(m.From, m.To), m.Abandoned...)
}

// Cancelled reports whether the move only waits until the replicas that it had added can be spared.
func (m *Move) Cancelled() bool { return m != nil && slices.Equal(m.From, m.To) }

func except(nodes, others []id.Node) (rest []id.Node) {
	for _, node := range nodes {
		if !slices.Contains(others, node) {
			rest = append(rest, node)
		}
	}
	return rest
}

// Target returns the replicas that the partition has once it is not moving. Their number is its replica count.
func (p *Partition) Target() []id.Node {
	if p.Move != nil {
		return p.Move.To
	}
	return p.Replicas
}

// Origin returns the replicas that the partition had when it was last not moving.
func (p *Partition) Origin() []id.Node {
	if p.Move != nil {
		return p.Move.From
	}
	return p.Replicas
}

// Copying reports whether node has a replica only because of a move, be that cancelled, and is not known to have
// caught up: it is in none of the ISR, Eligible and LastKnown.
func (p *Partition) Copying(node id.Node) bool {
	return slices.Contains(p.Replicas, node) && !slices.Contains(slices.Concat(p.Origin(), p.ISR, p.Eligible, p.LastKnown), node)
}

// Departure records that a move took a replica from a broker. It is to one replica what a [Tombstone] is to a
// topic: being absent from Replicas is no reason to delete data.
type Departure struct {
	Node id.Node
	// LeaderEpoch is the first epoch without the replica, so all of its batches have lower ones.
	LeaderEpoch record.LeaderEpoch
	// After is the version of the last image with the replica.
	After id.ImageVersion
}

// DepartureOf returns the departure of a broker's replica, if the broker may not have acted on it yet.
func (p *Partition) DepartureOf(node id.Node) (Departure, bool) {
	for _, d := range p.Departed {
		if d.Node == node {
			return d, true
		}
	}
	return Departure{}, false
}

func moveRecord(m *Move) *clusterv1.MoveRecord {
	if m == nil {
		return nil
	}
	return &clusterv1.MoveRecord{From: convert[int32](m.From), To: convert[int32](m.To), Abandoned: convert[int32](m.Abandoned)}
}

func moveOf(r *clusterv1.MoveRecord) *Move {
	if r == nil {
		return nil
	}
	return &Move{From: convert[id.Node](r.GetFrom()), To: convert[id.Node](r.GetTo()), Abandoned: convert[id.Node](r.GetAbandoned())}
}

func departureRecords(departed []Departure) (records []*clusterv1.DepartureRecord) {
	for _, d := range departed {
		records = append(records, &clusterv1.DepartureRecord{Node: int32(d.Node), LeaderEpoch: int32(d.LeaderEpoch), AfterVersion: uint64(d.After)})
	}
	return records
}

func departuresOf(records []*clusterv1.DepartureRecord) (departed []Departure) {
	for _, r := range records {
		departed = append(departed, Departure{
			Node: id.Node(r.GetNode()), LeaderEpoch: record.LeaderEpoch(r.GetLeaderEpoch()), After: id.ImageVersion(r.GetAfterVersion()),
		})
	}
	return departed
}
