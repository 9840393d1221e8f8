package doctor

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/metadata"
)

// weakest returns the partition of a topic that has the fewest replicas.
func weakest(t client.Topic) client.PartitionInfo {
	return slices.MinFunc(t.Partitions, func(a, b client.PartitionInfo) int { return a.ReplicaCount() - b.ReplicaCount() })
}

// eachTopic gives a finding a line and its remedies for each topic that is at risk.
func (e *exam) eachTopic(f *Finding, atRisk func(name string, p client.PartitionInfo) bool, remedy func(p client.PartitionInfo) [][]string) {
	for _, t := range e.Topics {
		if len(t.Partitions) == 0 {
			continue
		}
		if p := weakest(t); atRisk(t.Name, p) {
			f.detailf("%s: replicas %d, min.insync.replicas %d", t.Name, p.ReplicaCount(), p.MinISR)
			for _, flags := range remedy(p) {
				f.suggest(command("topic alter", t.Name, flags...))
			}
		}
	}
}

// shortInternal is reported once, whatever else follows from it.
func shortInternal(name string, p client.PartitionInfo) bool {
	return metadata.IsInternal(name) && p.ReplicaCount() < safeCopies
}

func moreReplicas(client.PartitionInfo) [][]string {
	return [][]string{{"--replicas", fmt.Sprint(safeCopies)}}
}

// roomForCopies is the advice that comes before more replicas, if any.
func (e *exam) roomForCopies() string {
	if n := len(e.Status.Brokers); n > 0 && n < safeCopies {
		return " That takes three brokers, so add some first."
	}
	return ""
}

func (e *exam) fewInternalReplicas() (f Finding) {
	e.eachTopic(&f, shortInternal, moreReplicas)
	f.Summary = "Groups' offsets or transactions are kept in too few replicas to be safe from one failure."
	f.Advice = "Give the internal topics three replicas." + e.roomForCopies()
	return f
}

func (e *exam) oneReplica() (f Finding) {
	e.eachTopic(&f, func(name string, p client.PartitionInfo) bool {
		return p.ReplicaCount() == 1 && !shortInternal(name, p)
	}, moreReplicas)
	f.Summary = counted(len(f.Details), "topic", "has", "have") + " one replica, which is offline when its broker is and lost with its disk."
	f.Advice = "Keep three replicas of what matters." + e.roomForCopies()
	return f
}

func (e *exam) minISROne() (f Finding) {
	e.eachTopic(&f, func(name string, p client.PartitionInfo) bool {
		return p.ReplicaCount() > 1 && p.MinISR == 1 && !shortInternal(name, p)
	}, func(p client.PartitionInfo) (flags [][]string) {
		if p.ReplicaCount() < safeCopies {
			flags = moreReplicas(p)
		}
		return append(flags, []string{"--set", "min.insync.replicas=2"})
	})
	f.Summary = counted(len(f.Details), "topic", "may", "may") + " acknowledge a write that only one broker has, and lose it with that broker."
	f.Advice = "Use three replicas with min.insync.replicas=2." + e.roomForCopies()
	return f
}

func (e *exam) minISRAll() (f Finding) {
	e.eachTopic(&f, func(name string, p client.PartitionInfo) bool {
		return p.ReplicaCount() > 1 && p.MinISR >= p.ReplicaCount() && !shortInternal(name, p)
	}, func(p client.PartitionInfo) [][]string {
		if p.ReplicaCount() < safeCopies {
			return moreReplicas(p)
		}
		return [][]string{{"--set", fmt.Sprint("min.insync.replicas=", p.ReplicaCount()-1)}}
	})
	f.Summary = counted(len(f.Details), "topic", "needs", "need") + " every replica for a write, so even a restart stops writes."
	f.Advice = "Keep one replica more than min.insync.replicas." + e.roomForCopies()
	return f
}

func (e *exam) uncleanElections() (f Finding) {
	for _, t := range e.Topics {
		switch source, permitted := e.Unclean[t.Name]; {
		case !permitted:
		case source == client.SourceTopic:
			f.detailf("%s: by its own setting", t.Name)
			f.suggest(command("topic alter", t.Name, "--set", uncleanSetting+"=false"))
		default:
			f.detailf("%s: by a setting of the %s", t.Name, source)
			f.suggest("sluice cluster alter --set " + uncleanSetting + "=false")
		}
	}
	f.Summary = counted(len(f.Details), "topic", "permits", "permit") + " unclean elections, which may lose acknowledged records."
	f.Advice = "Turn them off, unless staying available matters more than the records."
	return f
}

func (e *exam) oneRack() (f Finding) {
	n := e.eachPartition(&f, func(p client.PartitionInfo) string {
		if len(p.Replicas) <= 1 {
			return ""
		}
		rack := e.brokers[p.Replicas[0]].Rack
		if rack == "" || slices.ContainsFunc(p.Replicas, func(b client.BrokerID) bool { return e.brokers[b].Rack != rack }) {
			return ""
		}
		return fmt.Sprintf("all in rack %q", rack)
	})
	f.Summary = counted(n, "partition", "has", "have") + " every replica in one rack."
	f.Advice = "Spread them over the racks."
	if !slices.ContainsFunc(e.Status.Brokers, func(b client.BrokerStatus) bool { return b.Rack != e.Status.Brokers[0].Rack }) {
		f.Advice = "Every broker has the same broker.rack. Add brokers in other racks, and then spread the replicas."
	}
	f.suggest("sluice cluster rebalance")
	return f
}
