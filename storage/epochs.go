package storage

import (
	"slices"
	"sort"

	"github.com/sluicemq/sluice/record"
)

// maxDeletedEpochs bounds the epochs that a log remembers after all of their batches are deleted.
const maxDeletedEpochs = 1024

// epochs lists the leader epochs that have had batches, in order. Entries are never changed in place, so a
// reader can go on using the list that it took.
type epochs []epochStart

type epochStart struct {
	epoch record.LeaderEpoch
	start record.Offset // of its first batch
}

func (es epochs) last() record.LeaderEpoch {
	if len(es) == 0 {
		return record.NoLeaderEpoch
	}
	return es[len(es)-1].epoch
}

// before returns the epochs that began below offset.
func (es epochs) before(offset record.Offset) epochs {
	return slices.Clip(es[:sort.Search(len(es), func(i int) bool { return es[i].start >= offset })])
}

func (es epochs) at(offset record.Offset) record.LeaderEpoch { return es.before(offset + 1).last() }

func (es epochs) endOf(epoch record.LeaderEpoch, logEnd record.Offset) (record.LeaderEpoch, record.Offset) {
	next := sort.Search(len(es), func(i int) bool { return es[i].epoch > epoch })
	if next == len(es) {
		return es.last(), logEnd
	}
	return es[:next].last(), es[next].start
}

// trim forgets the oldest epochs of a log whose batches below first are deleted.
func (es epochs) trim(first record.Offset) epochs {
	return es[max(len(es.before(first))-maxDeletedEpochs, 0):]
}

func (es epochs) encode(e *encoder) {
	put(e, len(es))
	for _, entry := range es {
		put(e, entry.epoch)
		put(e, entry.start)
	}
}

func decodeEpochs(d *decoder) epochs {
	es := make(epochs, d.count())
	for i := range es {
		get(d, &es[i].epoch)
		get(d, &es[i].start)
		d.check(i == 0 || es[i].epoch > es[i-1].epoch && es[i].start > es[i-1].start, "its epochs are out of order")
	}
	return es
}
