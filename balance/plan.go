// Package balance plans where replicas and preferred leaders should go. It changes nothing: a [Plan] is carried
// out by reassignment. The same image always gives the same plan, and the package does no I/O.
//
// In order of weight, a plan:
//   - spreads each partition over the racks;
//   - evens out the brokers' counts of replicas, and then of preferred leaders;
//   - copies as few replicas as it can, and changes leaders by reordering replicas, which copies nothing;
//   - spreads each topic, and each of its lanes, with the moves that are needed anyway.
//
// Only active brokers that are not being decommissioned gain anything. A partition that is being moved counts
// as being where it is going.
package balance

import (
	"github.com/sluicemq/sluice/internal/id"
)

// Move gives a partition other replicas, or the same in another order.
type Move struct {
	Partition id.TopicPartition
	// From is where the partition is, or where a move under way would leave it.
	From, To []id.Node
}

// Share is what a broker holds.
type Share struct {
	// Leaders counts the partitions of which it is the preferred leader.
	Replicas, Leaders int
}

// Shift is what a plan means for one broker.
type Shift struct {
	Node          id.Node
	Before, After Share
}

// Plan is a set of moves that may all run at once.
type Plan struct {
	// Moves is in order of topic name and partition.
	Moves []Move
	// Brokers has every broker of the cluster, in order of id.
	Brokers []Shift
}
