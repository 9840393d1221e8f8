package txn

import (
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

const (
	// checkTimeout is the longest that a write waits for its coordinator.
	checkTimeout = 10 * time.Second
	// MaxChecks bounds the checks for one write. It takes two if the last transaction's marker arrives during the first.
	MaxChecks = 4
)

// Claim is a writer's word that it is in a transaction.
type Claim struct {
	ID       string
	Producer Producer
	Protocol Protocol
}

// Check asks the coordinator whether a transaction includes a partition that this broker leads. Take the guard of
// the partition's replica first: the answer holds for as long as that does.
func (s *Service) Check(now time.Time, claim Claim, r *replication.Replica, deadline time.Time, done func(time.Time, Included, error)) {
	image, tp := s.config.Replicas.Image(), r.Log().Partition()
	topic := image.Topic(metadata.TransactionsTopic)
	switch err := CheckID(claim.ID); {
	case claim.ID == "":
		done(now, Included{}, errcode.New(errcode.InvalidTxnState, "%s writes in a transaction, and names no transactional id", claim.Producer))
		return
	case err != nil:
		done(now, Included{}, err)
		return
	case topic == nil:
		done(now, Included{}, errcode.New(errcode.CoordinatorNotAvailable, "broker %d knows no topic %s yet", s.config.Node, metadata.TransactionsTopic))
		return
	}
	check := &clusterv1.TxnCheck{
		TransactionalId: claim.ID, Producer: claim.Producer.encode(), Add: claim.Protocol == Bumping,
		TopicId: tp.Topic.Bytes(), Partition: int32(tp.Partition), Syncs: syncs(image, tp), ImageVersion: uint64(image.Version()),
		CoordinatorEpoch: int32(record.NoLeaderEpoch),
	}
	if p, known := r.Log().Producer(claim.Producer.ID); known {
		check.CoordinatorEpoch = int32(p.CoordinatorEpoch)
	}
	s.Courier.send(now, &call{
		to:    id.TopicPartition{Topic: topic.ID, Partition: coordinator.PartitionOf(topic, claim.ID)},
		known: image.Version(), check: check, deadline: coordinator.Earlier(deadline, now.Add(checkTimeout)), final: verdict,
		done: func(now time.Time, answer *clusterv1.TxnAnswer, err error) {
			if err != nil {
				err = errcode.New(errcode.Of(err), "the coordinator of %q did not admit a write to %s: %s; nothing was written",
					claim.ID, r, errcode.Message(err))
			}
			done(now, Included{answer.GetSynced()}, err)
		},
	})
}

// verdict reports whether an error is a coordinator's answer, and not a failure to reach it.
func verdict(code errcode.Code) bool {
	switch code {
	case errcode.NotCoordinator, errcode.CoordinatorNotAvailable, errcode.CoordinatorLoadInProgress, errcode.StaleBrokerEpoch:
		return false
	default:
		return true
	}
}

// ErrUnsettled is the error of a write whose guard was void after each of its checks.
func ErrUnsettled(r *replication.Replica) error {
	return errcode.New(errcode.ConcurrentTransactions, "markers of the same producer kept arriving in %s; nothing was written", r)
}
