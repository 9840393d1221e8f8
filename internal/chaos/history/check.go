package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/record"
)

// Check returns every rule that the history breaks, in a fixed order.
func Check(h *History) []Finding {
	c := checker{History: h, findings: findings{}, writes: make(map[RecordID]*Write, len(h.Writes)), final: map[RecordID]record.Offset{}}
	for i := range h.Writes {
		c.writes[h.Writes[i].ID] = &h.Writes[i]
	}
	for _, p := range c.partitions() {
		c.checkLog(p)
		c.checkReadings(p)
		c.checkKeys(p)
		c.checkReplicas(p)
	}
	c.checkAcknowledged()
	c.checkTransactions()
	for _, pipeline := range h.Pipelines {
		c.checkPipeline(pipeline)
	}
	for _, group := range h.Groups {
		c.checkGroup(group)
	}
	for _, trouble := range h.Troubles {
		c.add(trouble.Kind, "%s", trouble.Text)
	}
	return c.inOrder()
}

type checker struct {
	*History
	findings
	writes map[RecordID]*Write
	// final has the first offset of each record in the final logs.
	final map[RecordID]record.Offset
}

func (c *checker) partitions() []Partition {
	all := slices.Collect(maps.Keys(c.Logs))
	for _, reading := range c.Readings {
		all = append(all, reading.Partition)
	}
	slices.SortFunc(all, Partition.Compare)
	return slices.Compact(all)
}

// checkLog looks at a partition's final log by itself.
func (c *checker) checkLog(p Partition) {
	latest := map[int32]Entry{} // by writer
	for _, e := range c.Logs[p] {
		if !c.checkVisible(p, e) {
			continue
		}
		if first, twice := c.final[e.ID]; twice {
			c.add(Duplicate, "%s is in %s at offsets %d and %d", e.ID, p, first, e.Offset)
			continue
		}
		c.final[e.ID] = e.Offset
		// A record that its producer gave up on may still be on its way when later ones arrive.
		if c.writes[e.ID].Outcome != Acknowledged {
			continue
		}
		if before, ok := latest[e.ID.Writer]; ok && before.ID.Sequence > e.ID.Sequence {
			c.add(Reordered, "%s is in %s at offset %d, after %s at %d", e.ID, p, e.Offset, before.ID, before.Offset)
		}
		latest[e.ID.Writer] = e
	}
}

// checkVisible judges the mere fact that a record was seen, and reports whether it is one that was written.
func (c *checker) checkVisible(p Partition, e Entry) (written bool) {
	w := c.writes[e.ID]
	switch {
	case w == nil || w.Partition != p:
		c.add(Foreign, "%s has a record at offset %d that nobody wrote there", p, e.Offset)
		return false
	case w.Outcome == Refused:
		c.add(RefusedVisible, "%s was refused, and is in %s at offset %d", e.ID, p, e.Offset)
	case c.Transactions[w.Transaction] == Refused:
		c.add(AbortedVisible, "%s of aborted transaction %d was read from %s at offset %d", e.ID, w.Transaction, p, e.Offset)
	}
	return true
}

// checkAcknowledged looks for each acknowledged record in the final logs.
func (c *checker) checkAcknowledged() {
	for _, w := range c.Writes {
		log, known := c.Logs[w.Partition]
		if !known || !c.mustLast(&w) {
			continue
		}
		at, there := c.final[w.ID]
		switch placed, _ := find(log, w.Offset); {
		case !there && c.Compacted[w.Partition.Topic]: // checkKeys decides whether it may be gone
		case !there && w.Offset == record.NoOffset:
			c.add(Lost, "%s was taken for written, and is not in %s", w.ID, w.Partition)
		case !there:
			c.add(Lost, "%s was acknowledged in %s at offset %d, and is not there", w.ID, w.Partition, w.Offset)
		case w.Offset != record.NoOffset && placed.ID != w.ID:
			c.add(Moved, "%s was acknowledged in %s at offset %d, and is at %d", w.ID, w.Partition, w.Offset, at)
		}
	}
}

// mustLast reports whether a record's producer was told that it is in the log for good.
func (c *checker) mustLast(w *Write) bool {
	if w.Transaction != 0 {
		return c.Transactions[w.Transaction] == Acknowledged
	}
	return w.Outcome == Acknowledged
}

// checkReadings compares what readers got from a partition with its final log, and with each other.
func (c *checker) checkReadings(p Partition) {
	log, known := c.Logs[p]
	gone := map[record.Offset]RecordID{} // what was read at offsets that the final log lacks
	for _, reading := range c.Readings {
		if reading.Partition != p {
			continue
		}
		c.checkOrder(reading)
		for _, e := range reading.Entries {
			other, there := find(log, e.Offset)
			if !there {
				other.ID, there = gone[e.Offset]
			}
			if there {
				if other.ID != e.ID {
					c.add(Conflict, "%s read %s from %s at offset %d, where others read %s", reading.Reader, e.ID, p, e.Offset, other.ID)
				}
				continue
			}
			gone[e.Offset] = e.ID
			if c.checkVisible(p, e) && known && !c.Compacted[p.Topic] {
				c.add(Lost, "%s read %s from %s at offset %d, and it is not there", reading.Reader, e.ID, p, e.Offset)
			}
		}
	}
}

// checkOrder follows a reader through a partition. Offsets may have gaps, but a record that lasted to the end
// was there when the reader passed it.
func (c *checker) checkOrder(reading Reading) {
	var next record.Offset
	for _, e := range reading.Entries {
		if e.Offset < next {
			c.add(ReaderBack, "%s got offset %d of %s after offset %d", reading.Reader, e.Offset, reading.Partition, next-1)
		} else if missed := between(c.Logs[reading.Partition], next, e.Offset); len(missed) > 0 {
			c.add(ReaderSkip, "%s went on at offset %d of %s without %s at %d", reading.Reader, e.Offset, reading.Partition, missed[0].ID, missed[0].Offset)
		}
		next = e.Offset + 1
	}
}

// find returns the log's entry at an offset.
func find(log []Entry, offset record.Offset) (_ Entry, there bool) {
	if found := between(log, offset, offset+1); len(found) > 0 {
		return found[0], true
	}
	return Entry{}, false
}

// between returns the log's entries from one offset up to, and without, another.
func between(log []Entry, from, below record.Offset) []Entry {
	byOffset := func(e Entry, o record.Offset) int { return cmp.Compare(e.Offset, o) }
	first, _ := slices.BinarySearchFunc(log, from, byOffset)
	count, _ := slices.BinarySearchFunc(log[first:], below, byOffset)
	return log[first : first+count]
}
