package history

import (
	"fmt"
	"maps"
	"slices"
)

// checkReplicas compares each replica of a partition with the others.
func (c *checker) checkReplicas(p Partition) {
	replicas := slices.DeleteFunc(slices.Clone(c.Replicas), func(r Replica) bool { return r.Partition != p })
	for i, a := range replicas {
		for _, b := range replicas[i+1:] {
			difference := differentRecord(a, b, c.Compacted[p.Topic])
			if difference == "" && c.Compacted[p.Topic] {
				difference = c.differentKey(a, b)
			}
			if difference != "" {
				c.add(Diverged, "%s differs on brokers %d and %d: %s", p, a.Broker, b.Broker, difference)
			}
		}
	}
}

// differentRecord describes the first offset at which two replicas disagree, if there is one. Replicas of a
// compacted partition may have dropped different records.
func differentRecord(a, b Replica, compacted bool) string {
	for len(a.Records) > 0 || len(b.Records) > 0 {
		if len(a.Records) == 0 || len(b.Records) > 0 && b.Records[0].Offset < a.Records[0].Offset {
			a, b = b, a
		}
		x := a.Records[0]
		a.Records = a.Records[1:]
		if len(b.Records) == 0 || b.Records[0].Offset > x.Offset {
			if !compacted {
				return fmt.Sprintf("broker %d lacks %s at offset %d", b.Broker, x.ID, x.Offset)
			}
			continue
		}
		if y := b.Records[0]; x != y {
			return fmt.Sprintf("at offset %d, broker %d has %s of epoch %d and broker %d has %s of epoch %d",
				x.Offset, a.Broker, x.ID, x.Epoch, b.Broker, y.ID, y.Epoch)
		}
		b.Records = b.Records[1:]
	}
	return ""
}

// differentKey describes the first key to which two replicas give different values, if there is one.
func (c *checker) differentKey(a, b Replica) string {
	inA, inB := c.values(a.entries()), c.values(b.entries())
	keys := slices.AppendSeq(slices.Collect(maps.Keys(inA)), maps.Keys(inB))
	slices.Sort(keys)
	describe := func(e Entry) string {
		if e == (Entry{}) {
			return "no value"
		}
		return e.ID.String()
	}
	for _, key := range keys {
		if inA[key] != inB[key] {
			return fmt.Sprintf("key %q has %s on one and %s on the other", key, describe(inA[key]), describe(inB[key]))
		}
	}
	return ""
}

func (r Replica) entries() []Entry {
	entries := make([]Entry, len(r.Records))
	for i, stored := range r.Records {
		entries[i] = stored.Entry
	}
	return entries
}
