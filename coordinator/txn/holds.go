package txn

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// Hold is a transaction that is open in a partition.
type Hold struct {
	Topic     string
	Partition id.TopicPartition
	Producer  Producer
	// First is the offset of its first record, and End that after the partition's last.
	First, End record.Offset
	// LastWrite is the timestamp of its last batch.
	LastWrite record.Timestamp
}

// Holds lists the open transactions of the partitions that the broker leads, by topic name, partition and offset.
func (s *Service) Holds(now time.Time) []Hold {
	var holds []Hold
	for r := range s.config.Replicas.Replicas() {
		log := r.Log()
		if _, _, leads := r.Leading(now); !leads || log.OpenTransactions() == 0 {
			continue
		}
		for _, p := range log.Producers() {
			if p.TxnFirst != record.NoOffset {
				holds = append(holds, Hold{r.Topic(), log.Partition(), Producer{p.ID, p.Epoch}, p.TxnFirst, log.End(), p.LastTimestamp})
			}
		}
	}
	slices.SortFunc(holds, func(a, b Hold) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), a.Partition.Compare(b.Partition), cmp.Compare(a.First, b.First))
	})
	return holds
}

// AbortHold aborts, in one partition alone, the transaction that a producer began there at an offset. It is for one
// that its coordinator has lost. done is called once the marker is committed, as by [coordinator.Runtime.Do].
func (s *Service) AbortHold(now time.Time, r *replication.Replica, producer record.ProducerID, first record.Offset, done func(error)) {
	epoch, _, leads := r.Leading(now)
	switch p, known := r.Log().Producer(producer); {
	case !leads:
		done(errcode.New(errcode.NotLeaderOrFollower, "broker %d does not lead %s", s.config.Node, r))
	case !known || p.TxnFirst != first || first == record.NoOffset:
		done(errcode.New(errcode.InvalidTxnState, "producer %d has no transaction open in %s from offset %d", producer, r, first))
	default:
		marker := record.Marker{Producer: producer, Epoch: p.Epoch, CoordinatorEpoch: p.CoordinatorEpoch}
		s.mark(now, r.Log().Partition(), epoch, replication.Marker{Marker: marker}, done)
	}
}
