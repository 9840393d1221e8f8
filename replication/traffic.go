package replication

import (
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

// Traffic is what has passed through this broker's replicas of one topic since the process began.
type Traffic struct {
	Topic string
	ID    id.Topic
	// What the broker has appended as leader, and read for clients. Markers have bytes, but are no records.
	BytesIn, RecordsIn, BytesOut, RecordsOut int64
	// What it has copied from leaders, and sent to followers.
	ReplicationBytesIn, ReplicationBytesOut int64
}

// tally is shared by the replicas of a topic, and outlasts them, so that no total falls when a partition moves away.
type tally struct {
	bytesIn, recordsIn, bytesOut, recordsOut, replicationIn, replicationOut atomic.Int64
}

func (t *tally) appended(batch record.Batch) {
	t.bytesIn.Add(int64(len(batch)))
	t.recordsIn.Add(recordsOf(batch))
}

func (t *tally) copied(bytes int)    { t.replicationIn.Add(int64(bytes)) }
func (t *tally) delivered(bytes int) { t.replicationOut.Add(int64(bytes)) }

// CountServed adds batches that [Replica.Read] returned to what was read for clients.
func (r *Replica) CountServed(batches buffer.Chain) {
	if len(batches) == 0 {
		return
	}
	var bytes, records int64
	for _, part := range batches {
		bytes += int64(len(part.Data))
		for rest := part.Data; len(rest) > 0; { // whole batches, which have been checked
			batch := record.Batch(rest)
			records, rest = records+recordsOf(batch), rest[batch.Size():]
		}
	}
	r.tally.bytesOut.Add(bytes)
	r.tally.recordsOut.Add(records)
}

func recordsOf(batch record.Batch) int64 {
	if batch.Control() {
		return 0
	}
	return int64(batch.Count())
}

// tallies has a tally for each topic of which the broker has had a replica.
type tallies struct {
	mu     sync.Mutex
	topics map[id.Topic]*tally
}

func (t *tallies) of(topic id.Topic) *tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.topics == nil {
		t.topics = map[id.Topic]*tally{}
	}
	if t.topics[topic] == nil {
		t.topics[topic] = new(tally)
	}
	return t.topics[topic]
}

func (t *tallies) forget(topic id.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.topics, topic)
}

// Traffic returns the totals of each topic that exists and of which the broker has had a replica, in no order.
// It waits for no replica.
func (s *Set) Traffic() []Traffic {
	image := s.Image()
	s.tallies.mu.Lock()
	defer s.tallies.mu.Unlock()
	all := make([]Traffic, 0, len(s.tallies.topics))
	for topicID, t := range s.tallies.topics {
		if topic := image.TopicByID(topicID); topic != nil {
			all = append(all, Traffic{
				Topic: topic.Name, ID: topicID,
				BytesIn: t.bytesIn.Load(), RecordsIn: t.recordsIn.Load(), BytesOut: t.bytesOut.Load(), RecordsOut: t.recordsOut.Load(),
				ReplicationBytesIn: t.replicationIn.Load(), ReplicationBytesOut: t.replicationOut.Load(),
			})
		}
	}
	return all
}
