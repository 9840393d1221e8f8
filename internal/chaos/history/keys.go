package history

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/record"
)

// checkKeys holds each key of a compacted partition to its last acknowledged write.
func (c *checker) checkKeys(p Partition) {
	log, known := c.Logs[p]
	if !known || !c.Compacted[p.Topic] {
		return
	}
	last := map[string]*Write{}
	// A deletion whose outcome is unknown may have happened, and its tombstone may be gone by now. A writer's
	// later records do not rule that out, since it may have arrived after them.
	perhapsDeleted := map[string]bool{}
	for i := range c.Writes {
		switch w := &c.Writes[i]; {
		case w.Partition != p:
		case w.Outcome == Acknowledged:
			last[w.Key] = w
		case w.Outcome == Unknown && w.Delete:
			perhapsDeleted[w.Key] = true
		}
	}
	values := c.values(log)
	for _, key := range slices.Sorted(maps.Keys(last)) {
		want := last[key]
		got, present := values[key]
		switch {
		case present && got.ID == want.ID, !present && (want.Delete || perhapsDeleted[key]):
		case present && c.mayFollow(got, want):
		case want.Delete:
			c.add(Resurrected, "key %q of %s was deleted by %s, and has the value %s from offset %d", key, p, want.ID, got.ID, got.Offset)
		case present:
			c.add(Lost, "key %q of %s was last set by %s, and has the older value %s", key, p, want.ID, got.ID)
		default:
			c.add(Lost, "key %q of %s was last set by %s, and has no value", key, p, want.ID)
		}
	}
}

// mayFollow reports whether an entry can be a write of unknown outcome that came after an acknowledged one.
func (c *checker) mayFollow(e Entry, acknowledged *Write) bool {
	return c.writes[e.ID].Outcome == Unknown && (acknowledged.Offset == record.NoOffset || e.Offset > acknowledged.Offset)
}

// values returns what a reader of the whole log would take each key to hold.
func (c *checker) values(log []Entry) map[string]Entry {
	values := map[string]Entry{}
	for _, e := range log {
		switch w := c.writes[e.ID]; {
		case w == nil:
		case w.Delete:
			delete(values, w.Key)
		default:
			values[w.Key] = e
		}
	}
	return values
}
