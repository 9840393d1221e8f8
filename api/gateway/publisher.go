package gateway

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	// Sequences start at 1, so that a caller who forgets the field is refused. Otherwise all of its requests
	// would count as repeats of the first.
	firstSequence = 1
	lastSequence  = math.MaxInt16
	// From renewFrom on, each answer offers a new id. That leaves many tries while no controller gives one.
	renewFrom = 32000
	// renewTimeout is how long an answer may wait for that id.
	renewTimeout = 200 * time.Millisecond
)

// producer is what a request's batches carry. Each request has an epoch of its own, in which every partition
// counts from sequence 0. So a partition that a request does not touch sees no gap, and a request that is
// older than a partition's latest is fenced.
type producer struct {
	id    record.ProducerID
	epoch record.ProducerEpoch
}

// publisher is what a publisher id holds. The number of partitions is part of it because a repeat must
// choose the same ones, even if the topic has grown since. The producer is reserved for the caller's principal.
type publisher struct {
	Version    uint8
	Producer   record.ProducerID
	Topic      client.TopicID
	Partitions int32
}

const publisherVersion = 1

// String returns the id: the fields, big-endian, then their CRC-32, in URL-safe base64. The checksum keeps a
// mistyped id from naming another caller's producer.
func (p publisher) String() string {
	raw, _ := binary.Append(nil, binary.BigEndian, p) // cannot fail: the size is fixed
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw)))
}

func parsePublisher(given *sluicev1.Publisher) (publisher, error) {
	var p publisher
	raw, err := base64.RawURLEncoding.DecodeString(given.GetId())
	if err == nil {
		_, err = binary.Decode(raw, binary.BigEndian, &p)
	}
	if err != nil || p.String() != given.GetId() || p.Version != publisherVersion || p.Producer < 0 || p.Partitions < 1 {
		return publisher{}, errcode.New(errcode.InvalidRequest, "%.60q is not a publisher id; get one from NewPublisher", given.GetId())
	}
	if sequence := given.GetSequence(); sequence < firstSequence || sequence > lastSequence {
		return publisher{}, errcode.New(errcode.InvalidRequest,
			"the publisher's sequence is %d and must be from %d to %d; use the last response's \"next\", or get a new id from NewPublisher",
			sequence, firstSequence, lastSequence)
	}
	return p, nil
}

// NewPublisher implements [sluicev1.GatewayServiceServer].
func (g *Gateway) NewPublisher(ctx context.Context, request *sluicev1.NewPublisherRequest) (*sluicev1.NewPublisherResponse, error) {
	a, end, err := g.beginWrite(ctx, request.GetTopic(), 0)
	if err != nil {
		return nil, err
	}
	defer end()
	ctx, cancel := withinDeadline(ctx)
	defer cancel()
	topic, err := a.client.Topic(ctx, request.GetTopic(), client.Fresh(), client.CreateIfMissing())
	if err != nil {
		return nil, unsent(err)
	}
	first, err := a.newPublisher(ctx, topic)
	if err != nil {
		return nil, unsent(err)
	}
	return &sluicev1.NewPublisherResponse{Publisher: first}, nil
}

func (a *agent) newPublisher(ctx context.Context, topic client.Topic) (*sluicev1.Publisher, error) {
	producerID, err := a.client.NewProducerID(ctx)
	if err != nil {
		return nil, err
	}
	p := publisher{Version: publisherVersion, Producer: a.principal.Reserve(producerID), Topic: topic.ID, Partitions: int32(len(topic.Partitions))}
	return &sluicev1.Publisher{Id: p.String(), Sequence: firstSequence}, nil
}

// next returns what the caller should put in the request after this one.
func (a *agent) next(ctx context.Context, given *sluicev1.Publisher, p publisher, topic client.Topic) *sluicev1.Publisher {
	if given.GetSequence() >= renewFrom || len(topic.Partitions) > int(p.Partitions) {
		ctx, cancel := context.WithTimeout(ctx, renewTimeout)
		defer cancel()
		if renewed, err := a.newPublisher(ctx, topic); err == nil {
			return renewed
		}
	}
	return &sluicev1.Publisher{Id: given.GetId(), Sequence: given.GetSequence() + 1}
}

// borrow returns a producer for one request that has no publisher, so that the gateway's own retries are
// written once. No two calls hold the same one.
func (a *agent) borrow(ctx context.Context) (producer, error) {
	if p, ok := a.takeSpare(); ok {
		return p, nil
	}
	producerID, err := a.client.NewProducerID(ctx)
	return producer{id: a.principal.Reserve(producerID), epoch: firstSequence}, err
}

func (a *agent) takeSpare() (p producer, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.spare) == 0 {
		return p, false
	}
	p, a.spare = a.spare[0], a.spare[1:]
	return p, true
}

func (a *agent) giveBack(p producer) {
	if p.epoch < lastSequence {
		p.epoch++
		a.mu.Lock()
		defer a.mu.Unlock()
		a.spare = append(a.spare, p)
	}
}
