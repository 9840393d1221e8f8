package broker

import (
	"context"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/quota"
)

// Quotas returns every quota, in order of precedence.
func (b *Broker) Quotas(ctx context.Context) ([]quota.Quota, error) {
	if err := b.require(ctx, auth.DescribeConfigs, auth.Cluster()); err != nil {
		return nil, err
	}
	return b.image().Quotas().All(), nil
}

// AlterQuota makes the change that read returns. That is called once the caller is known to be allowed to, so that
// a caller without the right gets the same answer to any request.
func (b *Broker) AlterQuota(ctx context.Context, validateOnly bool, read func() (quota.Change, error)) (err error) {
	if err := b.require(ctx, auth.AlterConfigs, auth.Cluster()); err != nil {
		return err
	}
	change, err := read()
	if err == nil {
		err = change.Check()
	}
	if err != nil {
		return err
	}
	defer b.audit(ctx, "alter quota: "+change.String(), auth.Cluster(), validateOnly, &err)
	_, err = b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_AlterQuota{
		AlterQuota: &clusterv1.AlterQuota{
			Set:                    metadata.QuotaRecord(quota.Quota{Entity: change.Entity, Rates: change.Set}),
			RemoveProducerByteRate: change.Remove[quota.Produce], RemoveConsumerByteRate: change.Remove[quota.Fetch],
		},
	}})
	return err
}
