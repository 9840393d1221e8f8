package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/terminal"
)

const (
	// A disk is filling if it has grown for leastGrowthPeriod at a rate that fills it within fullWithin.
	leastGrowthPeriod, fullWithin = 10 * time.Minute, 24 * time.Hour
	// leastSkew is the smallest difference in leaders that is worth a word, whatever its share.
	leastSkew = 4
)

func (e *exam) noActiveController() (f Finding) {
	if e.Status.ControllerErr == nil {
		return f
	}
	f.Summary = "No controller is active, so nothing can fail over or be changed."
	f.detailf("broker %d says: %v", e.Status.AnsweredBy, e.Status.ControllerErr)
	for _, c := range e.Status.Controllers {
		if !c.Alive {
			f.detailf("controller %d at %s is down", c.ID, c.PeerAddress)
		}
	}
	f.Advice = "Start a majority of the controllers, and check the network between them. Partitions keep their leaders meanwhile, " +
		`and this report shows their last known state. If most controllers have lost their disks, see "Recover a lost quorum" in docs/operations.md.`
	f.suggest("sluice cluster status")
	return f
}

func (e *exam) controllersDown() (f Finding) {
	for _, c := range e.Quorum.Controllers {
		if c.Member && !c.Reachable {
			f.detailf("controller %d at %s does not answer the active one", c.ID, c.PeerAddress)
		}
	}
	f.Summary = counted(len(f.Details), "controller", "is", "are") + " down."
	f.Advice = "Start what has stopped: without a majority of the controllers nothing fails over. " +
		`To replace one for good, see "Change the controllers" in docs/operations.md.`
	f.suggest("sluice controller list")
	return f
}

func (e *exam) fewControllers() (f Finding) {
	var members []client.ControllerID
	for _, c := range e.Quorum.Controllers {
		if c.Member {
			members = append(members, c.ID)
		}
	}
	if len(members) > 0 && len(members) < safeCopies {
		f.detailf("the quorum is only %s", listed("controller", members))
	}
	f.Summary = "The loss of one controller would stop all failovers and changes."
	f.Advice = "Run three controllers, on separate machines. Start each new one, and then add it."
	f.suggest("sluice controller add ID")
	return f
}

// ailment says why a broker is out of service, and is empty if it is not known to be.
func (e *exam) ailment(broker client.BrokerID) string {
	b, known := e.brokers[broker]
	switch stats := e.stats[broker]; {
	case !known:
		return ""
	case b.State == client.BrokerFenced && b.Alive:
		return "is down, or cut off from the controller"
	case b.State == client.BrokerFenced, !b.Alive && stats.Err != nil:
		return "is down"
	case stats.Err != nil && !errors.Is(stats.Err, errcode.ClusterAuthorizationFailed):
		return "does not answer"
	case b.State == client.BrokerDraining && stats.Disk.Trouble == "":
		return "is handing its partitions over"
	}
	return ""
}

func (e *exam) brokersDown() (f Finding) {
	for _, b := range e.Status.Brokers {
		if ailment := e.ailment(b.ID); ailment != "" {
			f.detailf("broker %d at %s %s; it holds %s", b.ID, b.GRPCAddress, ailment, terminal.Count(b.Replicas, "replica"))
			f.suggest(fmt.Sprintf("sluice broker decommission %d --dry-run", b.ID))
		}
	}
	f.Summary = counted(len(f.Details), "broker", "is", "are") + " out of service."
	f.Advice = "Start what has stopped, and it catches up by itself. If it runs, read its log and check its network. " +
		"Only if it is gone for good, move its replicas to the others:"
	return f
}

func (e *exam) diskUnfit() (f Finding) {
	for _, b := range e.Brokers {
		if b.Disk.Trouble != "" {
			f.detailf("broker %d: %s", b.Broker, b.Disk.Trouble)
		}
	}
	f.Summary = counted(len(f.Details), "broker", "has", "have") + " a disk that is full, failing or stalled."
	f.Advice = "Free some space or mend the disk, and the broker returns to service by itself. " +
		`Otherwise see "Replace a disk" in docs/operations.md.`
	return f
}

func (e *exam) diskFilling() (f Finding) {
	for _, b := range e.Brokers {
		d, outlook := b.Disk, ""
		if d.Total <= 0 || d.Trouble != "" {
			continue
		}
		if d.Growth > 0 && d.GrowthPeriod >= leastGrowthPeriod {
			if left := float64(d.Free) / float64(d.Growth) * float64(d.GrowthPeriod); left < float64(fullWithin) {
				outlook = fmt.Sprintf("; at the rate of the last %s it is full in %s", span(d.GrowthPeriod), span(time.Duration(left)))
			}
		}
		if outlook == "" && d.Used()*100 < float64(e.DiskPercent) {
			continue
		}
		largest := ""
		if len(b.Topics) > 0 {
			t := slices.MaxFunc(b.Topics, func(a, b client.TopicStats) int { return cmp.Compare(a.LogBytes, b.LogBytes) })
			largest = fmt.Sprintf(", %s of it for %s", terminal.Bytes(t.LogBytes), t.Topic)
			f.suggest(command("topic describe", t.Topic))
		}
		f.detailf("broker %d: %.0f%% used, %s free; logs take %s%s%s", b.Broker, d.Used()*100, terminal.Bytes(d.Free), terminal.Bytes(d.Logs), largest, outlook)
	}
	f.Summary = counted(len(f.Details), "disk", "is", "are") + " filling up."
	f.Advice = "A broker whose disk is full hands its partitions over. Grow the disk, add a broker and rebalance, " +
		"or lower retention.ms or retention.bytes of the largest topics."
	return f
}

func (e *exam) recoveryHold() (f Finding) {
	if e.Status.RecoveryHold {
		f.detailf("recovery.hold is true, as it is after the recovery of a lost quorum")
	}
	f.Summary = "Retention and compaction are suspended, so logs only grow."
	f.Advice = "Check that the topics' retention settings are what they should be, and then lift the hold."
	f.suggest("sluice cluster alter --reset recovery.hold")
	return f
}

func (e *exam) skewedLeaders() (f Finding) {
	serving := slices.DeleteFunc(slices.Clone(e.Status.Brokers), func(b client.BrokerStatus) bool { return b.State != client.BrokerActive || b.Leaving })
	if !e.skewed(serving, func(b client.BrokerStatus) int { return b.Leaders }) {
		return f
	}
	slices.SortStableFunc(serving, func(a, b client.BrokerStatus) int { return cmp.Compare(b.Leaders, a.Leaders) })
	for _, b := range serving {
		f.detailf("broker %d leads %s and holds %s", b.ID, terminal.Count(b.Leaders, "partition"), terminal.Number(b.Replicas))
	}
	f.Summary = "Leaders are spread unevenly, so some brokers do more of the work."
	if e.skewed(serving, func(b client.BrokerStatus) int { return b.Replicas }) {
		f.Advice = "The replicas are uneven too, so some must be copied. Add --dry-run to see the plan first."
		f.suggest("sluice cluster rebalance")
	} else {
		f.Advice = "After a restart this mends itself. Otherwise even them out, which copies nothing."
		f.suggest("sluice cluster rebalance --leaders-only")
	}
	return f
}

func (e *exam) skewed(brokers []client.BrokerStatus, count func(client.BrokerStatus) int) bool {
	if len(brokers) == 0 {
		return false
	}
	total, most, fewest := 0, 0, count(brokers[0])
	for _, b := range brokers {
		total, most, fewest = total+count(b), max(most, count(b)), min(fewest, count(b))
	}
	mean := float64(total) / float64(len(brokers))
	return most-fewest >= leastSkew && max(float64(most)-mean, mean-float64(fewest)) > mean*float64(e.SkewPercent)/100
}
