package history

import (
	"maps"
	"slices"
)

// checkTransactions looks for a transaction of which the final logs have some records and lack others.
func (c *checker) checkTransactions() {
	present, absent := map[Transaction]*Write{}, map[Transaction]*Write{}
	for i := range c.Writes {
		w := &c.Writes[i]
		if _, known := c.Logs[w.Partition]; !known || w.Transaction == 0 {
			continue
		}
		if _, there := c.final[w.ID]; there {
			present[w.Transaction] = w
		} else {
			absent[w.Transaction] = w
		}
	}
	for _, t := range slices.Sorted(maps.Keys(present)) {
		if with, without := present[t], absent[t]; without != nil {
			c.add(Torn, "of transaction %d, %s is in %s, but %s is not in %s", t, with.ID, with.Partition, without.ID, without.Partition)
		}
	}
}

// checkPipeline counts the outputs of each input. An input's outputs go to partitions of the same number.
func (c *checker) checkPipeline(pipeline Pipeline) {
	for _, in := range c.partitions() {
		if in.Topic != pipeline.Input {
			continue
		}
		for _, topic := range pipeline.Outputs {
			out := Partition{topic, in.Number}
			log, known := c.Logs[out]
			if !known {
				continue
			}
			outputs := map[RecordID][]RecordID{}
			for _, e := range log {
				if w := c.writes[e.ID]; w != nil {
					outputs[w.Input] = append(outputs[w.Input], e.ID)
				}
			}
			for _, e := range c.Logs[in] {
				if made := outputs[e.ID]; len(made) != 1 {
					c.add(NotOnce, "%s, at offset %d of %s, has %d outputs in %s: %v", e.ID, e.Offset, in, len(made), out, made)
				}
			}
		}
	}
}
