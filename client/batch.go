package client

import (
	"context"

	"github.com/sluicemq/sluice/client/internal/produce"
	"github.com/sluicemq/sluice/record"
)

// NewProducerID returns an id that the cluster has never given out, for use with [Client.WriteBatch] from epoch
// 0. A [Producer] gets its own.
func (c *Client) NewProducerID(ctx context.Context) (record.ProducerID, error) {
	id, _, err := produce.NewProducerID(ctx, c.cluster)
	return id, err
}

// WriteBatch sends a finished batch, unchanged, to its partition's leader. It is for programs that keep
// producer ids and sequences themselves; others want a [Producer].
//
// It follows the leader and retries until ctx ends, so give ctx a deadline. A batch without a producer id may
// then be written twice. The receipt is that of the first record. An error is a [*ProduceError].
func (c *Client) WriteBatch(ctx context.Context, to TopicPartition, batch record.Batch, acks Acks) (Receipt, error) {
	r := Record{Topic: to.Topic, Partition: InPartition(to.Partition)}
	receipt := receiptOf(&r)
	onWire, err := acks.onWire()
	if err == nil {
		_, _, err = record.Next(batch)
	}
	if err != nil {
		return receipt, &ProduceError{Record: r, Err: err}
	}
	t, err := c.cluster.TopicWith(ctx, to.Topic, int32(to.Partition))
	if err != nil {
		return receipt, &ProduceError{Record: r, Err: err}
	}
	o := produce.Write(ctx, c.cluster, t, int32(to.Partition), batch, onWire)
	if o.Err != nil {
		return receipt, &ProduceError{Record: r, MaybeWritten: o.MaybeWritten, Err: o.Err}
	}
	if receipt.Offset, receipt.Time = o.Base, o.AppendTime.Time(); receipt.Time.IsZero() {
		receipt.Time = batch.FirstTimestamp().Time()
	}
	return receipt, nil
}
