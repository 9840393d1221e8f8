// Package assign decides which member of a group should own which partitions. It is pure.
//
// Partitions are first gathered into units, which move together, and a strategy shares out the units. Every
// partition of a topic that any member reads goes to exactly one member that reads it.
package assign

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/priority"
)

// Strategy is a way to share out units.
type Strategy string

// The strategies.
const (
	// Sticky evens out the members' numbers of units, and moves as few as it can.
	Sticky Strategy = "sticky"
	// Range gives each member one run of each topic.
	Range Strategy = "range"
	// RoundRobin deals all units out in turn.
	RoundRobin Strategy = "roundrobin"
)

// Uniform is Kafka's name for [Sticky].
const Uniform = "uniform"

// Parse returns the strategy that a member names.
func Parse(name string) (Strategy, error) {
	switch s := Strategy(name); s {
	case Uniform:
		return Sticky, nil
	case Sticky, Range, RoundRobin:
		return s, nil
	default:
		return "", errcode.New(errcode.UnsupportedAssignor, "there is no assignor %.100q; use sticky (also called uniform), range or roundrobin", name)
	}
}

// Options are a member's wishes, by name.
type Options map[string]string

// Copartition set to "true" keeps together the partitions with the same number in those of the member's topics
// that the same members read.
const Copartition = "copartition"

// Buckets divides each of the member's topics by weight, as in "gold:70,silver:30".
const Buckets = "buckets"

// Bucket names the one of them that the member reads, besides those that nobody reads.
const Bucket = "bucket"

// maxOptionLength bounds an option's value, in bytes.
const maxOptionLength = 1024

// Check refuses an option that is unknown, or has a bad value.
func (o Options) Check() error {
	buckets, malformed := priority.Parse(o[Buckets])
	for _, name := range slices.Sorted(maps.Keys(o)) {
		switch value := o[name]; {
		case name != Copartition && name != Buckets && name != Bucket:
			return errcode.New(errcode.InvalidRequest, "there is no assignor option %.100q; use %s, %s or %s", name, Copartition, Buckets, Bucket)
		case len(value) > maxOptionLength:
			return errcode.New(errcode.InvalidRequest, "the assignor option %s has %d bytes, and the limit is %d", name, len(value), maxOptionLength)
		case name == Copartition && value != "true" && value != "false":
			return errcode.New(errcode.InvalidRequest, "the assignor option %s is true or false, not %.100q", name, value)
		case malformed != nil:
			return errcode.New(errcode.InvalidRequest, "the assignor option %s cannot be used: %v", Buckets, malformed)
		case name == Bucket && buckets.Index(value) < 0:
			return errcode.New(errcode.InvalidRequest, "there is no bucket %.100q: the buckets are %q", value, buckets)
		}
	}
	return nil
}

// Topic is a topic that a member reads.
type Topic struct {
	ID         id.Topic
	Name       string
	Partitions int
	// Width is how many partitions in a row make one unit. It is at least 1.
	Width int
}

// Member is what an assignor knows of a member.
type Member struct {
	// Topics has no topic twice.
	Topics  []Topic
	Options Options
	// Current is what the member reads now.
	Current []id.TopicPartition
}

// Assign returns the partitions of each member, sorted. Range and RoundRobin follow the order of the members.
func (s Strategy) Assign(members []Member) [][]id.TopicPartition {
	pools := gather(members)
	switch s {
	case Range:
		shareRanges(pools)
	case RoundRobin:
		deal(pools)
	case Sticky:
		stick(pools, members)
	}
	result := make([][]id.TopicPartition, len(members))
	for _, p := range pools {
		for u := range p.units {
			result[u.owner] = append(result[u.owner], u.partitions...)
		}
	}
	for _, partitions := range result {
		slices.SortFunc(partitions, id.TopicPartition.Compare)
	}
	return result
}

func shareRanges(pools []*pool) {
	for _, p := range pools {
		for _, units := range p.series {
			each, spare := len(units)/len(p.readers), len(units)%len(p.readers)
			for i, reader := range p.readers {
				share := each
				if i < spare {
					share++
				}
				for _, u := range units[:share] {
					u.owner = reader
				}
				units = units[share:]
			}
		}
	}
}

func deal(pools []*pool) {
	next := 0
	for _, p := range pools {
		for u := range p.units {
			i, _ := slices.BinarySearch(p.readers, next)
			u.owner = p.readers[i%len(p.readers)]
			next = u.owner + 1
		}
	}
}
