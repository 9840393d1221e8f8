package txn

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
)

// caller is the last message that was taken from a broker. Its lock is held while a message is acted on.
type caller struct {
	mu     sync.Mutex
	epoch  id.BrokerEpoch
	serial uint64
}

// Receive acts on another broker's calls, or this one's own. answer is called once for each call, perhaps before
// Receive returns, on any goroutine. It must not block.
func (s *Service) Receive(now time.Time, message *clusterv1.TxnCalls, answer func(*clusterv1.TxnAnswer)) {
	from := s.caller(id.Node(message.GetNode()))
	from.mu.Lock()
	defer from.mu.Unlock()
	refusal := from.admit(s.config.Replicas.Image(), message)

	var checks []*mergedChecks
	merged := map[checkKey]*mergedChecks{}
	for _, call := range message.GetCalls() {
		reply := answerer{call.GetNumber(), answer}
		tp, epoch := partitionOf(call.GetTopicId(), call.GetPartition()), record.LeaderEpoch(call.GetLeaderEpoch())
		switch check := call.GetCheck(); {
		case refusal != nil:
			reply.Answer(refusal)
		case call.GetMarker() != nil:
			s.mark(now, tp, epoch, decodeMarker(call.GetMarker()), reply.Answer)
		case check != nil:
			key := checkKey{tp, epoch, check.GetTransactionalId(), decodeProducer(check.GetProducer()), check.GetAdd()}
			if merged[key] == nil || !key.add { // a refusal of one partition must not fall on the others
				merged[key] = &mergedChecks{checkKey: key}
				checks = append(checks, merged[key])
			}
			merged[key].take(check, reply)
		default:
			reply.Answer(errcode.New(errcode.UnsupportedVersion, "broker %d does not know this kind of call", s.config.Node))
		}
	}
	for _, c := range checks {
		s.answerChecks(now, c)
	}
}

func (s *Service) caller(node id.Node) *caller {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.callers[node] == nil {
		s.callers[node] = new(caller)
	}
	return s.callers[node]
}

func (c *caller) admit(image *metadata.Image, m *clusterv1.TxnCalls) error {
	epoch, latest := id.BrokerEpoch(m.GetBrokerEpoch()), c.epoch
	if b := image.Broker(id.Node(m.GetNode())); b != nil {
		latest = max(latest, b.Epoch)
	}
	switch {
	case epoch < latest:
		return errcode.New(errcode.StaleBrokerEpoch, "broker %d called in its epoch %d, and is now in %d", m.GetNode(), epoch, latest)
	case epoch == c.epoch && m.GetSerial() <= c.serial:
		return errcode.New(errcode.StaleBrokerEpoch, "message %d of broker %d came after its message %d", m.GetSerial(), m.GetNode(), c.serial)
	}
	c.epoch, c.serial = epoch, m.GetSerial()
	return nil
}

// answerer answers one call.
type answerer struct {
	number uint64
	send   func(*clusterv1.TxnAnswer)
}

func (a answerer) Answer(err error) { a.included(Included{}, err) }

func (a answerer) included(result Included, err error) {
	a.send(&clusterv1.TxnAnswer{Number: a.number, ErrorCode: int32(errcode.Of(err)), ErrorMessage: errcode.Message(err), Synced: result.Synced})
}

type waiter func(error)

func (w waiter) Answer(err error) { w(err) }

// mark writes a marker to a partition that this broker leads in epoch, and calls done once that is committed.
func (s *Service) mark(now time.Time, tp id.TopicPartition, epoch record.LeaderEpoch, marker replication.Marker, done func(error)) {
	switch r := s.config.Replicas.Replica(tp); {
	case r == nil:
		done(errcode.New(errcode.NotLeaderOrFollower, "broker %d has no replica of %s", s.config.Node, tp))
	case r.Topic() == metadata.OffsetsTopic:
		s.config.MarkOffsets(now, tp.Partition, epoch, marker, done)
	default:
		if err := r.AppendMarker(now, epoch, marker, now.Add(coordinator.CommitTimeout), waiter(done)); err != nil {
			done(err)
		}
	}
}

func encodeMarker(m replication.Marker) *clusterv1.TxnMarker {
	return &clusterv1.TxnMarker{
		Producer: Producer{m.Producer, m.Epoch}.encode(), Commit: m.Commit, CoordinatorEpoch: int32(m.CoordinatorEpoch),
		Bumped: m.Bumped, Sync: m.Sync,
	}
}

func decodeMarker(m *clusterv1.TxnMarker) replication.Marker {
	p := decodeProducer(m.GetProducer())
	return replication.Marker{
		Marker: record.Marker{Producer: p.ID, Epoch: p.Epoch, Commit: m.GetCommit(), CoordinatorEpoch: record.LeaderEpoch(m.GetCoordinatorEpoch())},
		Bumped: m.GetBumped(), Sync: m.GetSync(),
	}
}

// checkKey is what checks must share to be answered as one, and so to cost one record.
type checkKey struct {
	shard    id.TopicPartition
	epoch    record.LeaderEpoch
	id       string
	producer Producer
	add      bool
}

type mergedChecks struct {
	checkKey
	inclusion Inclusion
	// marked is the latest coordinator epoch that has written a marker to any of the partitions.
	marked  record.LeaderEpoch
	replies []answerer
}

func (c *mergedChecks) take(check *clusterv1.TxnCheck, reply answerer) {
	in := &c.inclusion
	in.ID, in.Producer, in.Add = c.id, c.producer, c.add
	if c.add {
		in.Protocol = Bumping
	}
	in.Partitions = append(in.Partitions, partitionOf(check.GetTopicId(), check.GetPartition()))
	in.Syncs, in.Known = in.Syncs || check.GetSyncs(), max(in.Known, id.ImageVersion(check.GetImageVersion()))
	c.marked = max(c.marked, record.LeaderEpoch(check.GetCoordinatorEpoch()))
	c.replies = append(c.replies, reply)
}

func (s *Service) answerChecks(now time.Time, c *mergedChecks) {
	reply := Reply[Included](func(result Included, err error) {
		for _, r := range c.replies {
			r.included(result, err)
		}
	})
	submit(s, now, c.id, reply, func(m *Machine, step *coordinator.Step) {
		// A coordinator that has been replaced without knowing it would vouch for a transaction that its successor has ended.
		if step.Partition != c.shard || step.Epoch != c.epoch || step.Epoch < c.marked {
			reply.refuse(step, errcode.New(errcode.NotCoordinator, "broker %d coordinates %q in epoch %d, and the caller knows of %d",
				s.config.Node, c.id, step.Epoch, max(c.epoch, c.marked)))
			return
		}
		m.Include(step, c.inclusion, reply)
	})
}
