package kafkaapi

import (
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/record"
)

// The first version of Fetch that has each feature.
const (
	fetchLogStart     = 5
	fetchStorageError = 6
	fetchSessions     = 7
	fetchLeaderEpoch  = 9
	fetchZstd         = 10
	fetchRacks        = 11
	fetchDivergence   = 12
	fetchTopicIDs     = 13
	fetchNoReplicaID  = 15
	fetchHints        = 16
)

// maxFetchRequest has room for maxEntries partitions.
const maxFetchRequest = 8 << 20

func isolationOf(level int8) broker.Isolation {
	if broker.Isolation(level) == broker.ReadCommitted {
		return broker.ReadCommitted
	}
	return broker.ReadUncommitted
}

func (f *fetch) decode(r request, view broker.View) error {
	d := newDecoder(r.body, r.flexible)
	f.header = r.header
	if r.version < fetchNoReplicaID {
		d.Int32() // replica id: followers do not use this door, so everyone is a consumer
	}
	f.maxWait = min(time.Duration(d.Int32())*time.Millisecond, maxTimeout)
	f.minBytes, f.maxBytes = int(d.Int32()), int(d.Int32())
	f.isolation = isolationOf(d.Int8())
	if r.version >= fetchSessions {
		d.Int32() // session id
		epoch := d.Int32()
		f.incremental = epoch != 0 && epoch != -1
	}
	topics := d.count()
	for i := 0; i < topics && d.Ok(); i++ {
		topic, err := f.decodeTopic(&d, view)
		topic.partitions = d.count()
		if max(topics, len(f.parts)+topic.partitions) > maxEntries {
			return errTooManyEntries
		}
		for j := 0; j < topic.partitions && d.Ok(); j++ {
			f.decodePart(&d, topic.id, err)
		}
		f.topics = append(f.topics, topic)
		d.skipTags()
	}
	f.skipUnused(&d)
	return d.err()
}

func (f *fetch) decodeTopic(d *decoder, view broker.View) (topicSpan, error) {
	if f.version < fetchTopicIDs {
		return spanNamed(view, auth.Read, d.string())
	}
	topic := id.Topic(d.Uuid())
	_, err := view.TopicByID(auth.Read, topic)
	return topicSpan{id: topic}, err
}

func (f *fetch) decodePart(d *decoder, topic id.Topic, err error) {
	p := fetchPart{
		partition: id.TopicPartition{Topic: topic, Partition: id.Partition(d.Int32())},
		epoch:     record.NoLeaderEpoch, lastEpoch: record.NoLeaderEpoch,
		highWatermark: record.NoOffset, lastStable: record.NoOffset, logStart: record.NoOffset, err: err,
	}
	if f.version >= fetchLeaderEpoch {
		p.epoch = record.LeaderEpoch(d.Int32())
	}
	p.next = record.Offset(d.Int64())
	if f.version >= fetchDivergence {
		p.lastEpoch = record.LeaderEpoch(d.Int32())
	}
	if f.version >= fetchLogStart {
		d.Int64() // a follower's log start
	}
	p.maxBytes = max(int(d.Int32()), 0)
	d.skipTags()
	if n := len(f.parts); n < cap(f.parts) {
		p.batches = f.parts[:n+1][n].batches // emptied by an earlier request
	}
	f.parts = append(f.parts, p)
}

// skipUnused passes the partitions that a session is to forget, and the client's rack.
func (f *fetch) skipUnused(d *decoder) {
	if f.version >= fetchSessions {
		for n := d.count(); n > 0 && d.Ok(); n-- {
			if f.version < fetchTopicIDs {
				d.string()
			} else {
				d.Uuid()
			}
			d.Span(4 * d.count())
			d.skipTags()
		}
	}
	if f.version >= fetchRacks {
		d.string()
	}
	d.skipTags()
}

// encode lays the reply out in f.output: the fields, with each partition's batches spliced in where they lie.
func (f *fetch) encode(view broker.View, reach metadata.Reach) {
	hints := leaderHints{wanted: f.version >= fetchHints, view: view, reach: reach}
	topics, code := f.topics, errcode.None
	if f.incremental {
		topics, code = nil, errcode.FetchSessionIDNotFound
	}
	f.errors.Add(code)
	e := beginReply(f.fields, f.header)
	e.int32(broker.ThrottleMillis(f.throttle))
	if f.version >= fetchSessions {
		e.int16(int16(code))
		e.int32(0) // no session
	}
	e.length(len(topics))
	parts := f.parts
	for _, topic := range topics {
		if f.version < fetchTopicIDs {
			e.string(topic.name)
		} else {
			e.uuid(topic.id)
		}
		e.length(topic.partitions)
		for i := range topic.partitions {
			f.encodePart(&e, &parts[i], &hints)
		}
		parts = parts[topic.partitions:]
		e.tags(0)
	}
	hints.encodeEndpoints(&e)
	f.fields = e.finish(f.size)

	from := 0
	for i := range f.parts {
		if p := &f.parts[i]; p.size > 0 {
			f.output = append(f.output, f.fields[from:p.spliceAt])
			for _, s := range p.batches {
				f.output = append(f.output, s.Data)
			}
			from = p.spliceAt
		}
	}
	f.output = append(f.output, f.fields[from:])
}

func (f *fetch) encodePart(e *encoder, p *fetchPart, hints *leaderHints) {
	if f.version < fetchTopicIDs {
		p.err = byName(p.err)
	}
	code := dataCode(p.err, f.version >= fetchStorageError)
	f.errors.Add(code)
	e.int32(int32(p.partition.Partition))
	e.int16(int16(code))
	e.int64(int64(p.highWatermark))
	e.int64(int64(p.lastStable))
	if f.version >= fetchLogStart {
		e.int64(int64(p.logStart))
	}
	if f.isolation == broker.ReadCommitted {
		e.length(len(p.aborted))
		for _, aborted := range p.aborted {
			e.int64(int64(aborted.Producer))
			e.int64(int64(aborted.First))
			e.tags(0)
		}
	} else {
		e.length(null)
	}
	if f.version >= fetchRacks {
		e.int32(int32(id.NoNode)) // the replica to read from instead
	}
	e.length(p.size)
	p.spliceAt = len(e.data)

	switch hint, moved := hints.find(p.partition, code); {
	case p.diverged:
		e.tags(1)
		e.tag(0, 4+8+1)
		e.int32(int32(p.lastEpoch))
		e.int64(int64(p.next))
		e.tags(0)
	case moved:
		e.tags(1)
		hint.encode(e, 1)
	default:
		e.tags(0)
	}
}
