package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/terminal"
)

// dropWindow is the time over which a replica's drops from an ISR are counted.
const dropWindow = time.Hour

// eachPartition gives a finding one line for all of a topic's partitions of which describe says the same. It returns
// how many it said anything of.
func (e *exam) eachPartition(f *Finding, describe func(client.PartitionInfo) string) (count int) {
	for _, t := range e.Topics {
		var texts []string
		alike := map[string][]client.Partition{}
		for _, p := range t.Partitions {
			if text := describe(p); text != "" {
				if alike[text] == nil {
					texts = append(texts, text)
				}
				alike[text] = append(alike[text], p.Partition)
				count++
			}
		}
		for _, text := range texts {
			f.detailf("%s, %s: %s", t.Name, listed("partition", alike[text]), text)
		}
	}
	return count
}

// stranded reports whether a partition's leader is gone while no controller can replace it.
func (e *exam) stranded(p client.PartitionInfo) bool {
	return e.Status.ControllerErr != nil && e.ailment(p.Leader) != "" && e.stats[p.Leader].Err != nil
}

func (e *exam) offline(p client.PartitionInfo) bool {
	return p.Leader == client.NoBroker || e.stranded(p)
}

// couldBeForced reports whether a partition lacks a leader, and has a replica that an unclean election could choose.
func (e *exam) couldBeForced(p client.PartitionInfo) bool {
	return p.Leader == client.NoBroker && slices.ContainsFunc(p.Replicas, func(b client.BrokerID) bool { return e.brokers[b].State == client.BrokerActive })
}

func sorted(brokers []client.BrokerID) []client.BrokerID {
	return slices.Sorted(slices.Values(brokers))
}

// outOfSync returns the replicas that should be in sync, and are not.
func outOfSync(p client.PartitionInfo) []client.BrokerID {
	replicas := p.Replicas
	if p.Move != nil {
		replicas = p.Move.From
	}
	return slices.DeleteFunc(sorted(replicas), func(b client.BrokerID) bool { return slices.Contains(p.ISR, b) })
}

func (e *exam) offlinePartitions() (f Finding) {
	n := e.eachPartition(&f, func(p client.PartitionInfo) string {
		switch {
		case !e.offline(p):
			return ""
		case p.Leader != client.NoBroker:
			return fmt.Sprintf("led by broker %d, which %s and cannot be replaced without a controller", p.Leader, e.ailment(p.Leader))
		case len(p.Eligible) > 0:
			return "every record is on " + listed("broker", sorted(p.Eligible))
		default:
			return "waiting to compare the logs of " + listed("broker", sorted(p.Replicas))
		}
	})
	f.Summary = counted(n, "partition", "is", "are") + " offline, and can be neither read nor written."
	f.Advice = "Start those brokers, and the partitions return by themselves."
	for _, t := range e.Topics {
		if e.Status.ControllerErr == nil && slices.ContainsFunc(t.Partitions, e.couldBeForced) {
			f.suggest(command("partition elect", t.Name, "--unclean"))
		}
	}
	if len(f.Commands) > 0 {
		f.Advice += " Only if they are gone for good, force an election among the other replicas, which may lose acknowledged records and asks first:"
	}
	return f
}

func (e *exam) underMinISR() (f Finding) {
	n := e.eachPartition(&f, func(p client.PartitionInfo) string {
		if e.offline(p) || len(p.ISR) >= p.MinISR {
			return ""
		}
		return fmt.Sprintf("%d in sync of the %d needed, without %s", len(p.ISR), p.MinISR, listed("broker", outOfSync(p)))
	})
	f.Summary = counted(n, "partition", "has", "have") + " too few replicas in sync to take writes."
	f.Advice = "Bring those brokers back, and writes resume once they have caught up. " +
		"Lowering min.insync.replicas resumes them at once, but one more failure may then lose acknowledged records."
	f.suggest("sluice cluster events")
	return f
}

func (e *exam) underReplicated() (f Finding) {
	n := e.eachPartition(&f, func(p client.PartitionInfo) string {
		if e.offline(p) || len(p.ISR) < p.MinISR || !p.UnderReplicated() {
			return ""
		}
		return "out of sync on " + listed("broker", outOfSync(p))
	})
	f.Summary = counted(n, "partition", "has", "have") + " a replica out of sync."
	f.Advice = "Reads and writes go on, with less to spare. Stop no other broker until those have caught up, which they do by themselves once they run."
	f.suggest("sluice cluster events")
	return f
}

// lagRecord is the worst that is known of one broker as a follower.
type lagRecord struct {
	// drops counts the falls of the partition that fell most often, and dropped the partitions that fell too often.
	drops, dropped int
	example        client.TopicPartition
	// longest is the longest of the behind absences from an ISR that have lasted too long.
	longest client.FollowerLag
	behind  int
}

func (e *exam) laggingReplicas() (f Finding) {
	records := map[client.BrokerID]lagRecord{}
	e.countDrops(records)
	for _, leader := range e.Brokers {
		for _, lag := range leader.Followers {
			follower, running := e.stats[lag.Follower]
			if !running || follower.Err != nil || follower.Disk.Trouble != "" || lag.InSync || lag.Moving {
				continue
			}
			// The time for which it was not running is no sign that it is slow.
			if lag.Time = min(lag.Time, follower.Time.Sub(follower.Started)); lag.Time >= e.StuckAfter {
				r := records[lag.Follower]
				if r.behind++; lag.Time > r.longest.Time {
					r.longest = lag
				}
				records[lag.Follower] = r
			}
		}
	}
	for _, broker := range slices.Sorted(maps.Keys(records)) {
		r := records[broker]
		if r.dropped > 0 {
			f.detailf("broker %d fell out of sync in %s within the last hour, %s in %s/%d",
				broker, terminal.Count(r.dropped, "partition"), terminal.Count(r.drops, "time"), r.example.Topic, r.example.Partition)
		}
		if r.behind > 0 {
			f.detailf("broker %d runs, but has not caught up in %s; in %s/%d it has been out for %s and lacks %s", broker,
				terminal.Count(r.behind, "partition"), r.longest.Topic, r.longest.Partition, span(r.longest.Time), terminal.Count(r.longest.Records, "record"))
		}
	}
	f.Summary = counted(len(records), "broker", "keeps", "keep") + " falling behind."
	f.Advice = "Look for a slow disk, a busy processor or a poor link to the leaders. One that is filling a new disk only needs time. " +
		"If the load comes in bursts, raise replica.lag.time.max.ms; if it is too much, move partitions away."
	f.suggest("sluice cluster events")
	return f
}

func (e *exam) countDrops(records map[client.BrokerID]lagRecord) {
	type replica struct {
		client.TopicPartition
		broker client.BrokerID
	}
	drops := map[replica]int{}
	for _, event := range e.Events {
		if event.Cause != client.CauseFellBehind || e.since(event.Time) > dropWindow {
			continue
		}
		for _, broker := range event.OldISR {
			if slices.Contains(event.ISR, broker) {
				continue
			}
			key := replica{event.TopicPartition, broker}
			if drops[key]++; drops[key] < e.Drops {
				continue
			}
			r := records[broker]
			if drops[key] == e.Drops {
				r.dropped++
			}
			if drops[key] > r.drops {
				r.drops, r.example = drops[key], event.TopicPartition
			}
			records[broker] = r
		}
	}
}

func (e *exam) stalledMoves() (f Finding) {
	type copying struct {
		client.TopicPartition
		broker client.BrokerID
	}
	earlier, lasted := map[copying]int64{}, map[copying]time.Duration{}
	for _, m := range e.EarlierMoves {
		for _, t := range m.Targets {
			earlier[copying{m.TopicPartition, t.Broker}] = t.BytesLeft
		}
	}
	for _, leader := range e.Brokers {
		for _, lag := range leader.Followers {
			lasted[copying{lag.TopicPartition, lag.Follower}] = lag.Time
		}
	}
	for _, m := range e.Moves {
		why := ""
		if m.Leader == client.NoBroker {
			why = "there is no leader to copy from"
		}
		for _, t := range m.Targets {
			key := copying{m.TopicPartition, t.Broker}
			switch before, seen := earlier[key]; {
			case t.InSync:
			case t.State != client.BrokerActive && !slices.Contains(m.From, t.Broker):
				why = cmp.Or(why, fmt.Sprintf("broker %d is out of service", t.Broker))
			case seen && before >= 0 && t.BytesLeft >= before && lasted[key] >= e.StuckAfter:
				why = cmp.Or(why, fmt.Sprintf("after %s, broker %d lacks %s and is coming no nearer", span(lasted[key]), t.Broker, terminal.Bytes(t.BytesLeft)))
			}
		}
		if why != "" {
			f.detailf("%s/%d, to %s: %s", m.Topic, m.Partition, listed("broker", m.To), why)
			f.suggest("sluice partition moves --wait")
			f.suggest("sluice partition reassign --throttle RATE")
			f.suggest(command("partition reassign", m.Topic, "--partition", fmt.Sprint(m.Partition), "--cancel"))
		}
	}
	f.Summary = counted(len(f.Details), "move", "has", "have") + " stalled."
	f.Advice = "Start the brokers that a move needs. If they run, raise the throttle above the rate at which the partitions are written. Or cancel it."
	return f
}
