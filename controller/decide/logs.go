package decide

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// Report describes one replica's log while its partition has no leader.
type Report struct {
	Node        id.Node
	BrokerEpoch id.BrokerEpoch
	// LeaderEpoch is the epoch in which the partition has no leader.
	LeaderEpoch record.LeaderEpoch
	LastEpoch   record.LeaderEpoch
	End         record.Offset
	Damaged     bool
	// Committed is the high watermark as far as the replica knows it.
	Committed record.Offset
	// Earlier holds the epochs before LastEpoch, newest first. A whole list ends with [record.NoLeaderEpoch].
	Earlier []EpochEnd
}

// EpochEnd says where a leader epoch's batches end in one log.
type EpochEnd struct {
	Epoch record.LeaderEpoch
	End   record.Offset
}

// holds reports whether the log has all of another. Where the list of epochs is too short to tell, it is
// taken to.
func (r Report) holds(other Report) bool {
	for _, e := range slices.Concat([]EpochEnd{{r.LastEpoch, r.End}}, r.Earlier) {
		if e.Epoch <= other.LastEpoch {
			return e.Epoch == other.LastEpoch && e.End >= other.End
		}
	}
	return true
}

// rank returns the reports that still hold, best first. The last epoch counts before the length, because
// the longest log may be a deposed leader's.
func (d *Draft) rank(p *metadata.Partition, reports []Report) []Report {
	reports = slices.DeleteFunc(slices.Clone(reports), func(r Report) bool {
		return r.LeaderEpoch != p.LeaderEpoch || !nodes(p.Replicas).has(r.Node) || d.edit.Broker(r.Node).Epoch != r.BrokerEpoch
	})
	slices.SortFunc(reports, func(a, b Report) int {
		return cmp.Or(
			cmp.Compare(b.LastEpoch, a.LastEpoch),
			cmp.Compare(b.End, a.End),
			trueFirst(!a.Damaged, !b.Damaged),
			cmp.Compare(d.edit.Broker(a.Node).State, d.edit.Broker(b.Node).State),
			cmp.Compare(slices.Index(p.Replicas, a.Node), slices.Index(p.Replicas, b.Node)),
		)
	})
	return reports
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// bestLog picks the winner among ranked reports, of which there is at least one.
//
// The highest epoch is not enough. A leader commits records of earlier epochs without writing any of its own,
// so a replica that missed that may hold an uncommitted tail of a higher epoch than theirs. But one that was in
// sync to the last has every committed record, or else a beginning of them. So the replicas are taken in the
// order of LastKnown, the rest after them, and a log gives way only to a better one that holds all of it.
func (d *Draft) bestLog(p *metadata.Partition, ranked []Report) Report {
	if d.edit.Restored(p) {
		return bestRestored(ranked)
	}
	var order []int
	for _, node := range slices.Concat(p.Eligible, p.LastKnown) {
		if i := slices.IndexFunc(ranked, func(r Report) bool { return r.Node == node }); i >= 0 {
			order = append(order, i)
		}
	}
	for i := range ranked {
		if !slices.Contains(order, i) {
			order = append(order, i)
		}
	}
	best := order[0]
	for _, i := range order[1:] {
		if i < best && ranked[i].holds(ranked[best]) {
			best = i
		}
	}
	return ranked[best]
}

// bestLive is bestLog among the replicas that can lead, if there are any.
func (d *Draft) bestLive(p *metadata.Partition, ranked []Report) (Report, bool) {
	live := slices.DeleteFunc(slices.Clone(ranked), func(r Report) bool { return !d.canLead(r.Node) })
	if len(live) == 0 {
		return Report{}, false
	}
	return d.bestLog(p, live), true
}
