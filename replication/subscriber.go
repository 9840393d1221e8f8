package replication

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/isr"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// retryDelay is how long a leader waits before it tries again to read for a follower.
const retryDelay = time.Second

// subscriber is one follower of one partition, as its leader sees it. It is served while it is in its
// replica's list of subscribers; the end of the epoch empties that list.
type subscriber struct {
	feed      *Feed
	follower  isr.Member
	number    uint64
	tp        id.TopicPartition
	epoch     record.LeaderEpoch
	lastEpoch record.LeaderEpoch
	purged    record.Offset // of the follower's log
	replica   *Replica      // nil while parked

	// Guarded by feed.inbound while parked, and by replica.mu from then on.
	stored, start record.Offset // as the follower has reported
	sent          record.Offset // where its log will end once it has all that was sent
	told          watermarks
	queued        bool
	retryAt       time.Time
}

// watermarks are the offsets that a leader tells its followers.
type watermarks struct{ start, committed, passed record.Offset }

func (r *Replica) watermarks() watermarks {
	return watermarks{r.log.Start(), r.leader.HighWatermark(), r.cleaning.passed}
}

func newSubscriber(f *Feed, ask *clusterv1.Subscribe) *subscriber {
	return &subscriber{
		feed: f, follower: f.follower, number: ask.GetSubscription(),
		tp:    id.TopicPartition{Topic: id.FromBytes[id.Topic](ask.GetTopicId()), Partition: id.Partition(ask.GetPartition())},
		epoch: record.LeaderEpoch(ask.GetLeaderEpoch()), lastEpoch: record.LeaderEpoch(ask.GetLastEpoch()),
		sent: record.Offset(ask.GetEndOffset()), stored: record.Offset(ask.GetStoredOffset()), start: record.Offset(ask.GetStartOffset()),
		purged: record.Offset(ask.GetPurgedOffset()),
	}
}

// attach begins to serve s, or redirects it, or drops it as outdated. It returns false if s follows from
// metadata that the replica has not reached.
func (r *Replica) attach(now time.Time, s *subscriber) bool {
	r.mu.Lock()
	defer r.unlock()
	if r.meta != nil && s.epoch > r.meta.LeaderEpoch {
		return false
	}
	// A move adds a replica within an epoch, and the follower may have heard of that first.
	if r.meta != nil && s.epoch == r.meta.LeaderEpoch && !slices.Contains(r.meta.Replicas, s.follower.Node) {
		return false
	}
	// A follower in an older epoch gets no answer: its own metadata will move it on.
	if s.epoch < 0 || r.checkLeads(s.epoch) != nil || !r.makeRoomFor(s) {
		return true
	}
	s.replica = r
	if s.lastEpoch != record.NoLeaderEpoch || s.sent > 0 {
		// Until the logs agree, the follower's end offset says nothing about our records (KIP-101, KIP-279).
		switch epoch, end := r.log.EndOfEpoch(s.lastEpoch); {
		case epoch == record.NoLeaderEpoch:
			r.sendToOrigin(now, s)
			return true
		case epoch < s.lastEpoch || end < s.sent:
			divergence := &clusterv1.Divergence{Epoch: int32(epoch), EndOffset: int64(end)}
			s.feed.redirect(&clusterv1.Redirect{Subscription: s.number, Correction: &clusterv1.Redirect_Divergence{Divergence: divergence}})
			return true
		}
	}
	// Now, and not at its first delivery, by when it may be in the ISR.
	if !r.continues(s) {
		r.sendToOrigin(now, s)
		return true
	}
	r.subscribers = append(r.subscribers, s)
	r.fetched(now, s)
	if s.sent < r.log.End() || r.leader.HighWatermark() > 0 {
		s.offer()
	}
	return true
}

// makeRoomFor detaches the follower's earlier subscriber. It returns false if s is itself the earlier one,
// come late over a stream that the follower has given up.
func (r *Replica) makeRoomFor(s *subscriber) bool {
	for _, other := range r.subscribers {
		if other.follower.Node != s.follower.Node {
			continue
		}
		if other.follower.Epoch > s.follower.Epoch || other.follower.Epoch == s.follower.Epoch && other.number > s.number {
			return false
		}
		r.detach(other)
		break
	}
	return true
}

func (r *Replica) serves(s *subscriber) bool { return slices.Contains(r.subscribers, s) }

func (r *Replica) detach(s *subscriber) {
	if i := slices.Index(r.subscribers, s); i >= 0 {
		r.subscribers = slices.Delete(r.subscribers, i, i+1)
		r.leader.Gone(s.follower.Node)
	}
}

// continues reports whether the follower's copy can go on from this log. See [storage.Log.Purged].
func (r *Replica) continues(s *subscriber) bool {
	purged := r.log.Purged()
	return s.purged == purged || s.sent >= max(s.purged, purged)
}

// sendToOrigin tells a follower whose log does not reach ours to begin again where ours begins.
func (r *Replica) sendToOrigin(now time.Time, s *subscriber) {
	var origin []byte
	err := r.offLock(now, func() (err error) {
		origin, err = r.log.Origin()
		return err
	})
	if r.leader != nil {
		r.detach(s)
	}
	redirect := &clusterv1.Redirect{Subscription: s.number}
	if err == nil {
		redirect.Correction = &clusterv1.Redirect_Origin{Origin: origin}
	}
	s.feed.redirect(redirect)
}

// fetched passes a follower's progress on to the leader's rules. The caller holds feed.inbound.
func (r *Replica) fetched(now time.Time, s *subscriber) {
	r.act(r.leader.Fetched(now, s.follower, min(s.stored, s.sent), s.feed.active))
}

// offerWatermarks queues the followers that have news to hear, or a failed read to try again.
func (r *Replica) offerWatermarks() {
	for _, s := range r.subscribers {
		if s.told != r.watermarks() || s.sent < r.log.End() {
			s.offer()
		}
	}
}

func (s *subscriber) progress(now time.Time, p *clusterv1.Progress) {
	r := s.replica
	if r != nil {
		r.mu.Lock()
		defer r.unlock()
	}
	start := s.start
	s.stored, s.start = record.Offset(p.GetStoredOffset()), record.Offset(p.GetStartOffset())
	if r != nil && r.serves(s) {
		r.fetched(now, s)
		if s.start > start {
			r.notifyWatches()
		}
	}
}

func (s *subscriber) cancel() {
	if r := s.replica; r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.detach(s)
	}
}

// offer puts the subscriber in line for a turn on its stream. The caller holds replica.mu.
func (s *subscriber) offer() {
	if s.queued {
		return
	}
	s.queued = true
	s.feed.mu.Lock()
	s.feed.ready = append(s.feed.ready, s)
	s.feed.mu.Unlock()
	s.feed.wake.raise()
}

// deliver takes the subscriber's turn: it adds the next batches and the watermarks to out, and returns the
// size of those batches.
func (s *subscriber) deliver(now time.Time, out *Outgoing) (size int) {
	r := s.replica
	r.mu.Lock()
	defer r.mu.Unlock()
	s.queued = false
	if !r.serves(s) {
		return 0
	}
	if now.Before(s.retryAt) {
		r.needTick()
		return 0
	}
	// A log that was just sent to our origin ends below our start if that lies inside a batch.
	if start := r.log.Start(); s.sent < start && s.start < start {
		r.sendToOrigin(now, s)
		return 0
	}
	after, before := s.sent, len(out.Batches)
	if from, end := max(s.sent, r.log.Start()), r.log.End(); from < end {
		limit, throttled := Limit{Bytes: deliveryBytes, AtLeastOne: true}, r.throttles(s)
		if throttled {
			if limit.Bytes = r.set.throttle.allowance(now, r.set.Image().ClusterConfig().MoveBytesPerSecond, deliveryBytes); limit.Bytes == 0 {
				r.needTick()
				return 0
			}
		}
		batches, next, err := r.readAsLeader(now, from, end, limit, out.Batches)
		if err != nil {
			if errcode.Of(err) != errcode.OffsetOutOfRange {
				s.retryAt = now.Add(retryDelay)
			}
			r.needTick()
			return 0
		}
		// Checked after the read, beside which compaction may have run.
		if !r.continues(s) {
			batches[before:].Release()
			r.sendToOrigin(now, s)
			return 0
		}
		if out.Batches, size = batches, batches[before:].Len(); size > 0 {
			s.sent = next
			r.tally.delivered(size)
		}
		if throttled {
			r.set.throttle.spend(size)
		}
		if size > 0 && next < r.log.End() {
			s.offer()
		}
	}
	if marks := r.watermarks(); size > 0 || marks != s.told {
		s.told = marks
		d := grow(&out.Response.Deliveries)
		d.Subscription, d.AfterOffset, d.Size = s.number, int64(after), uint32(size)
		d.HighWatermark, d.StartOffset = int64(marks.committed), int64(marks.start)
		d.PassedOffset, d.SyncOffset = int64(marks.passed), int64(r.flush.owedTo)
	}
	return size
}
