package history

import (
	"cmp"
	"slices"
	"time"
)

func (c *checker) checkGroup(g Group) {
	for _, p := range c.partitions() {
		if p.Topic == g.Topic {
			c.checkTenures(g, p)
			c.checkProgress(g, p)
		}
	}
}

// checkTenures looks for two members that owned a partition at once.
func (c *checker) checkTenures(g Group, p Partition) {
	tenures := slices.DeleteFunc(slices.Clone(g.Tenures), func(t Tenure) bool { return t.Partition != p })
	slices.SortStableFunc(tenures, func(a, b Tenure) int { return cmp.Compare(a.From, b.From) })
	var longest Tenure
	for _, t := range tenures {
		if t.From < longest.Until {
			c.add(TwoOwners, "%s of group %s got %s at %v, which %s had until %v", t.Member, g.Name, p, t.From, longest.Member, longest.Until)
		}
		if t.Until > longest.Until {
			longest = t
		}
	}
}

// checkProgress compares a group's offsets in a partition with what its members had processed by then.
func (c *checker) checkProgress(g Group, p Partition) {
	first := map[Entry]time.Duration{}
	for _, done := range g.Processed {
		if at, again := first[done.Entry]; done.Partition == p && (!again || done.At < at) {
			first[done.Entry] = done.At
		}
	}
	var before Commit
	for _, commit := range g.Commits {
		if commit.Partition != p {
			continue
		}
		if commit.Offset < before.Offset {
			c.add(CommitBack, "group %s had offset %d in %s at %v, and %d at %v", g.Name, before.Offset, p, before.At, commit.Offset, commit.At)
		}
		for _, e := range between(c.Logs[p], before.Offset, commit.Offset) {
			if at, done := first[e]; !done || at > commit.At {
				c.add(CommitAhead, "group %s had offset %d in %s at %v, before it had processed %s at %d", g.Name, commit.Offset, p, commit.At, e.ID, e.Offset)
				break
			}
		}
		before = commit
	}
	for _, e := range c.Logs[p] {
		w := c.writes[e.ID]
		if _, done := first[e]; !done && g.Drained && w != nil && w.Outcome == Acknowledged {
			c.add(Unprocessed, "group %s never processed %s, at offset %d of %s", g.Name, e.ID, e.Offset, p)
		}
	}
}
