package gateway

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	maxRecords = 10_000
	// The Publish calls in progress are bounded both by number and by their bytes together.
	maxPublishes       = 1024
	maxPublishingBytes = 256 << 20

	// maxPublishTime is how long a call goes on retrying, unless its deadline is sooner.
	maxPublishTime = 30 * time.Second
	// One in answerShare parts of the time to a call's deadline is left for the answer to reach the caller.
	answerShare = 10
)

var errTooManyPublishes = errcode.New(errcode.ThrottlingQuotaExceeded,
	"this broker is at its limit of %d Publish calls or %d MiB in progress, or this user at three quarters of it; try again, or use another",
	maxPublishes, maxPublishingBytes>>20)

var acksLevels = map[sluicev1.Acks]client.Acks{
	sluicev1.Acks_ACKS_ALL:    client.AcksAll,
	sluicev1.Acks_ACKS_LEADER: client.AcksLeader,
	sluicev1.Acks_ACKS_NONE:   client.AcksNone,
}

// withinDeadline ends early enough that the caller learns the cause of a failure, not just that time ran out.
func withinDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := maxPublishTime
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		limit = min(limit, left-left/answerShare)
	}
	return context.WithTimeout(ctx, limit)
}

// Publish implements [sluicev1.GatewayServiceServer].
func (g *Gateway) Publish(ctx context.Context, request *sluicev1.PublishRequest) (*sluicev1.PublishResponse, error) {
	if err := checkPublish(request); err != nil {
		return nil, err
	}
	a, end, err := g.beginWrite(ctx, request.GetTopic(), proto.Size(request))
	if err != nil {
		return nil, err
	}
	defer end()
	ctx, cancel := withinDeadline(ctx)
	defer cancel()

	publish := a.publishOnce
	if request.GetPublisher() != nil {
		publish = a.publishRepeatably
	}
	response, err := publish(ctx, request)
	if err != nil {
		return nil, unsent(err)
	}
	if failure := summarize(response.GetResults()); failure != nil && !request.GetAllowPartial() {
		return nil, wire.Status(failure)
	}
	return response, nil
}

// beginWrite is [Gateway.begin] for a request of that many bytes, whose caller must be able to write to the topic.
func (g *Gateway) beginWrite(ctx context.Context, topic string, size int) (_ *agent, end func(), _ error) {
	if err := g.need(ctx, auth.Write, auth.Topic(topic)).check(); err != nil {
		return nil, nil, err
	}
	return g.begin(ctx, g.publishing, max(int64(size), maxPublishingBytes/maxPublishes), errTooManyPublishes)
}

func checkPublish(request *sluicev1.PublishRequest) error {
	acks, known := acksLevels[request.GetAcks()]
	switch n := len(request.GetRecords()); {
	case n == 0 || n > maxRecords:
		return errcode.New(errcode.InvalidRequest, "the request has %d records, and must have from 1 to %d", n, maxRecords)
	case !known:
		return errcode.New(errcode.InvalidRequiredAcks, "acks is %d; use ACKS_ALL, ACKS_LEADER or ACKS_NONE", request.GetAcks())
	case acks != client.AcksAll && request.GetPublisher() != nil:
		return errcode.New(errcode.InvalidRequiredAcks, "a publisher's records can be written once only with ACKS_ALL, not %v", request.GetAcks())
	}
	return nil
}

// publishOnce serves a request that has no publisher. An error means that nothing was sent.
func (a *agent) publishOnce(ctx context.Context, request *sluicev1.PublishRequest) (*sluicev1.PublishResponse, error) {
	topic, err := a.topic(ctx, request, func(client.Topic) bool { return true })
	if err != nil {
		return nil, err
	}
	shares, err := plan(request.GetRecords(), freeRouting(topic), record.TimestampOf(time.Now()))
	if err != nil {
		return nil, err
	}
	if request.GetAcks() == sluicev1.Acks_ACKS_ALL {
		p, err := a.borrow(ctx)
		if err != nil {
			return nil, err
		}
		defer a.giveBack(p)
		for _, s := range shares {
			s.sign(p)
		}
	}
	return &sluicev1.PublishResponse{Results: a.write(ctx, request, shares)}, nil
}

// publishRepeatably serves a request that has a publisher. An error means that nothing was sent.
func (a *agent) publishRepeatably(ctx context.Context, request *sluicev1.PublishRequest) (*sluicev1.PublishResponse, error) {
	given := request.GetPublisher()
	p, err := parsePublisher(given)
	if err != nil {
		return nil, err
	}
	if a.principal.Reserve(p.Producer) != p.Producer {
		return nil, errcode.New(errcode.InvalidRequest, "the publisher id was not given to %q; get one from NewPublisher", a.principal)
	}
	topic, err := a.topic(ctx, request, func(t client.Topic) bool { return t.ID == p.Topic && len(t.Partitions) >= int(p.Partitions) })
	if err != nil {
		return nil, err
	}
	if topic.ID != p.Topic {
		return nil, errcode.New(errcode.InvalidRequest,
			"the publisher id is for another topic, or for an earlier topic named %q; get a new one from NewPublisher", topic.Name)
	}
	shares, err := plan(request.GetRecords(), fixedRouting(topic, p, given.GetSequence()), record.TimestampOf(time.Now()))
	if err != nil {
		return nil, err
	}
	if err := checkRepeatable(shares, topic); err != nil {
		return nil, err
	}
	for _, s := range shares {
		s.sign(producer{id: p.Producer, epoch: record.ProducerEpoch(given.GetSequence())})
	}
	results := a.write(ctx, request, shares)
	return &sluicev1.PublishResponse{Results: results, Next: a.next(ctx, given, p, topic)}, nil
}

// topic returns the request's topic, from the SDK's cache unless the request knows of something newer.
func (a *agent) topic(ctx context.Context, request *sluicev1.PublishRequest, current func(client.Topic) bool) (client.Topic, error) {
	topic, err := a.client.Topic(ctx, request.GetTopic(), client.CreateIfMissing())
	if err != nil {
		return topic, err
	}
	beyond := func(r *sluicev1.Record) bool { return int(r.GetPartition()) >= len(topic.Partitions) }
	if !current(topic) || slices.ContainsFunc(request.GetRecords(), beyond) {
		return a.client.Topic(ctx, request.GetTopic(), client.Fresh())
	}
	return topic, nil
}
