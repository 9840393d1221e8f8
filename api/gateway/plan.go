package gateway

import (
	"math/rand/v2"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/priority"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

// rememberedBatches is how many of a producer's batches a partition can recognise again.
const rememberedBatches = 5

// routing chooses the partitions of one request's records.
type routing struct {
	topic client.Topic
	// keyedOver is the number of slots over which keys are spread.
	keyedOver int
	// keyless is, for each lane, the slot that takes all records that have no key, which keeps them in order and in
	// few batches.
	keyless [priority.MaxLevels]int
}

// freeRouting is for a request that will not be recognised again. It avoids partitions that have no leader.
func freeRouting(topic client.Topic) routing {
	r := routing{topic: topic, keyedOver: len(topic.Partitions) / topic.Lanes.Width()}
	for lane := range topic.Lanes.Width() {
		hasLeader := func(slot int) bool {
			return topic.Partitions[topic.Lanes.Partition(slot, lane)].Leader != client.NoBroker
		}
		if r.keyless[lane] = rand.IntN(r.keyedOver); hasLeader(r.keyless[lane]) {
			continue
		}
		led := 0
		for slot := range r.keyedOver {
			if hasLeader(slot) {
				if led++; rand.IntN(led) == 0 {
					r.keyless[lane] = slot
				}
			}
		}
	}
	return r
}

// fixedRouting depends on nothing but the publisher and the sequence, so a repeat goes the same way.
func fixedRouting(topic client.Topic, p publisher, sequence int32) routing {
	r := routing{topic: topic, keyedOver: max(1, int(p.Partitions)/topic.Lanes.Width())}
	for lane := range r.keyless {
		r.keyless[lane] = int((uint64(p.Producer) + uint64(sequence)) % uint64(r.keyedOver))
	}
	return r
}

func (r routing) partitionOf(given *sluicev1.Record, key []byte) (client.Partition, error) {
	lanes := r.topic.Lanes
	if given.GetPartitionPresence() != nil {
		return client.Partition(given.GetPartition()), lanes.Check(int(given.GetPartition()), given.GetPriority())
	}
	lane, err := lanes.Find(given.GetPriority())
	slot := r.keyless[lane]
	if key != nil {
		slot = int(client.Murmur2(key, r.keyedOver))
	}
	return client.Partition(lanes.Partition(slot, lane)), err
}

// share is the part of a request that goes to one partition.
type share struct {
	partition client.Partition
	// places are the records' indexes in the request, in the order of the batches.
	places  []int
	batches []record.Batch
	open    record.Builder
}

// plan sorts records into batches for their partitions.
func plan(records []*sluicev1.Record, route routing, now record.Timestamp) ([]*share, error) {
	var shares []*share
	byPartition := make(map[client.Partition]*share)
	var headers []record.Header
	for i, given := range records {
		r := fromAPI(given, now, headers[:0])
		headers = r.Headers
		partition, err := route.partitionOf(given, r.Key)
		if err != nil {
			return nil, errcode.New(errcode.Of(err), "record %d cannot go to topic %q: %s", i, route.topic.Name, errcode.Message(err))
		}
		if partition < 0 || int(partition) >= len(route.topic.Partitions) {
			return nil, errcode.New(errcode.UnknownTopicOrPartition, "record %d is for partition %d, but topic %q has partitions 0 to %d",
				i, partition, route.topic.Name, len(route.topic.Partitions)-1)
		}
		s := byPartition[partition]
		if s == nil {
			s = &share{partition: partition}
			byPartition[partition], shares = s, append(shares, s)
		}
		if s.open.Count() > 0 && s.open.SizeWith(r.Timestamp, r.Key, r.Value, r.Headers) > route.topic.MaxMessageBytes {
			s.batches = append(s.batches, s.open.Finish())
		}
		s.open.Append(r.Timestamp, r.Key, r.Value, r.Headers)
		s.places = append(s.places, i)
		if s.open.Size() > route.topic.MaxMessageBytes {
			return nil, errcode.New(errcode.MessageTooLarge, "record %d needs a batch of %d bytes, and max.message.bytes of topic %q is %d",
				i, s.open.Size(), route.topic.Name, route.topic.MaxMessageBytes)
		}
	}
	for _, s := range shares {
		s.batches = append(s.batches, s.open.Finish())
	}
	return shares, nil
}

// checkRepeatable refuses a request of which a partition would forget the beginning.
func checkRepeatable(shares []*share, topic client.Topic) error {
	for _, s := range shares {
		if len(s.batches) > rememberedBatches {
			return errcode.New(errcode.MessageTooLarge,
				"the records for partition %d fill %d batches of up to %d bytes, and a request with a publisher may fill %d; split it",
				s.partition, len(s.batches), topic.MaxMessageBytes, rememberedBatches)
		}
	}
	return nil
}

// sign numbers the share's records from 0. A record's sequence does not depend on where the batches were cut,
// so a repeat that is cut differently is refused, never written again.
func (s *share) sign(p producer) {
	var sequence record.Sequence
	for _, b := range s.batches {
		b.SetProducer(p.id, p.epoch, sequence, false)
		sequence = sequence.Add(b.Count())
	}
}
