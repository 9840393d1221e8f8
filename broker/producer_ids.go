package broker

import (
	"context"
	"time"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

const (
	// producerIDStock is how many ids a broker keeps at hand at least, so that new producers can start while
	// there is no controller.
	producerIDStock = 1024
	// producerIDWait is how long a producer waits for an id once the stock has run out.
	producerIDWait = 4 * time.Second
	// producerIDRetry is the pause between tries to get a block of ids.
	producerIDRetry = 100 * time.Millisecond
)

// NewProducerID returns an id that no producer of this cluster has had. Whoever may write to some topic may have one.
func (b *Broker) NewProducerID(ctx context.Context) (record.ProducerID, error) {
	if !b.guard.AllowsAny(auth.CallerOf(ctx), auth.Write, acl.Topic) {
		if err := b.require(ctx, auth.IdempotentWrite, auth.Cluster()); err != nil {
			return record.NoProducerID, err
		}
	}
	select {
	case producer := <-b.producerIDs:
		return producer, nil
	case <-time.After(producerIDWait):
	case <-ctx.Done():
	}
	return record.NoProducerID, errcode.New(errcode.NoController, "broker %d has no producer id left, and no controller to get more from", b.ID())
}

// takeProducerID is [Broker.NewProducerID] for a caller that cannot wait.
func (b *Broker) takeProducerID() (record.ProducerID, bool) {
	select {
	case producer := <-b.producerIDs:
		return producer, true
	default:
		return record.NoProducerID, false
	}
}

// stockProducerIDs keeps the stock full from blocks that the controller gives this process. What is left of
// a block at exit is lost, so that no id is ever given twice.
func (b *Broker) stockProducerIDs(ctx context.Context) {
	allocate := &clusterv1.ChangeRequest{
		Change: &clusterv1.ChangeRequest_AllocateProducerIds{AllocateProducerIds: &clusterv1.AllocateProducerIDs{}},
	}
	for ctx.Err() == nil {
		block, err := b.link.Change(ctx, allocate)
		if err != nil {
			select {
			case <-time.After(producerIDRetry):
			case <-ctx.Done():
			}
			continue
		}
		for i := range record.ProducerID(block.GetProducerIdCount()) {
			select {
			case b.producerIDs <- record.ProducerID(block.GetFirstProducerId()) + i:
			case <-ctx.Done():
				return
			}
		}
	}
}
