package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/record"
)

func rebalancing(g client.GroupLag) bool {
	return g.State == "Reconciling" || g.State == "PreparingRebalance" || g.State == "CompletingRebalance"
}

func (e *exam) stuckRebalances() (f Finding) {
	for _, g := range e.Groups {
		if rebalancing(g) && e.since(g.StateSince) >= e.StuckAfter {
			f.detailf("%q has been %s for %s, with %s", g.Name, g.State, span(e.since(g.StateSince)), terminal.Count(g.Members, "member"))
			f.suggest(command("group describe", g.Name))
		}
	}
	f.Summary = counted(len(f.Details), "group", "is", "are") + " in a rebalance that does not end."
	f.Advice = "A member does not give its partitions up, or members keep coming and going. Find the one that has stopped polling, and restart it."
	return f
}

// neglected gives a finding a line for each topic in which a group has left records waiting and committed nothing.
// A topic's lanes count as one, since a low lane is meant to wait while a high one gets on. It returns how many
// groups those are.
func (e *exam) neglected(f *Finding, chosen func(g client.GroupLag, everCommitted bool) bool) (groups int) {
	for _, g := range e.Groups {
		before := len(f.Details)
		for lanes := g.Lanes; len(lanes) > 0; {
			topic := lanes[0].Topic
			var records int64
			var age time.Duration
			var committed time.Time
			for ; len(lanes) > 0 && lanes[0].Topic == topic; lanes = lanes[1:] {
				records, age = records+lanes[0].Records, max(age, lanes[0].Age)
				if lanes[0].CommittedAt.After(committed) {
					committed = lanes[0].CommittedAt
				}
			}
			waiting := fmt.Sprintf("%q has %s of %s waiting, the oldest for %s", g.Name, terminal.Count(records, "record"), topic, span(age))
			switch {
			case records == 0 || age < e.StuckAfter || !chosen(g, !committed.IsZero()):
			case committed.IsZero():
				f.detailf("%s", waiting)
			case e.since(committed) >= e.StuckAfter:
				f.detailf("%s; it last committed %s ago", waiting, span(e.since(committed)))
			}
		}
		if len(f.Details) > before {
			groups++
			f.suggest(command("group describe", g.Name))
		}
	}
	return groups
}

// settled reports whether a group's members have had time to commit. A long rebalance is told apart.
func (e *exam) settled(g client.GroupLag) bool {
	return g.Members > 0 && !rebalancing(g) && e.since(g.StateSince) >= e.StuckAfter
}

func (e *exam) stuckGroups() (f Finding) {
	n := e.neglected(&f, func(g client.GroupLag, everCommitted bool) bool { return e.settled(g) && everCommitted })
	f.Summary = counted(n, "group", "has", "have") + " members and lag, but no progress."
	f.Advice = "Read the logs of the members that own the partitions: a handler may hang, or fail on one record again and again. " +
		"An open transaction or an offline partition also holds readers back."
	return f
}

// uncommittedGroups is a check of its own so that it can be skipped where groups keep their offsets elsewhere.
func (e *exam) uncommittedGroups() (f Finding) {
	n := e.neglected(&f, func(g client.GroupLag, everCommitted bool) bool { return e.settled(g) && !everCommitted })
	f.Summary = counted(n, "group", "has", "have") + " members, but no offset in a topic with records."
	f.Advice = "Read the members' logs: a handler may hang or fail on its first record. A Kafka client that began at the end looks the same " +
		"until it gets a record, and skips any that come while it restarts. If the offsets are kept elsewhere, add --skip uncommitted-groups."
	return f
}

func (e *exam) abandonedGroups() (f Finding) {
	n := e.neglected(&f, func(g client.GroupLag, _ bool) bool { return g.Members == 0 })
	f.Summary = counted(n, "group", "has", "have") + " records waiting and no members."
	f.Advice = `Start the consumers before retention deletes what they have not read. If a group is no longer needed, "sluice group delete" removes it.`
	return f
}

func (e *exam) stuckTransactions() (f Finding) {
	for _, t := range e.Transactions {
		if t.Started.IsZero() || e.since(t.Started) < e.StuckAfter {
			continue
		}
		open, partitions := span(e.since(t.Started)), terminal.Count(len(t.Partitions), "partition")
		if t.State == "Ongoing" {
			f.detailf("%q has been open for %s in %s, and times out after %s", t.TransactionalID, open, partitions, span(t.Timeout))
			f.suggest(command("txn abort", t.TransactionalID))
		} else {
			f.detailf("%q began %s ago and is in %s; it ends once %s can be written", t.TransactionalID, open, t.State, partitions)
			f.suggest(command("txn describe", t.TransactionalID))
		}
	}
	var orphaned []record.ProducerID
	for _, o := range e.Orphans {
		if !slices.Contains(orphaned, o.ProducerID) {
			orphaned = append(orphaned, o.ProducerID)
			f.detailf("producer %d has one open in %s/%d that no coordinator knows of, so it never times out", o.ProducerID, o.Topic, o.Partition)
			f.suggest(fmt.Sprintf("sluice txn abort --producer %d", o.ProducerID))
		}
	}
	f.Summary = counted(len(f.Details), "transaction", "is", "are") + " holding readers back."
	f.Advice = "Readers of committed records see nothing past an open transaction. If its producer is hung or gone, abort it, which discards its records."
	return f
}
