package decide

import (
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/quota"
)

// AlterQuota sets and removes rates of one entity.
func (d *Draft) AlterQuota(request *clusterv1.AlterQuota) error {
	set := metadata.QuotaOf(request.GetSet())
	change := quota.Change{Entity: set.Entity, Set: set.Rates}
	change.Remove[quota.Produce], change.Remove[quota.Fetch] = request.GetRemoveProducerByteRate(), request.GetRemoveConsumerByteRate()
	if err := change.Check(); err != nil {
		return err
	}
	quotas := d.edit.Quotas()
	was := quotas.Of(change.Entity)
	switch is := change.Apply(was); {
	case is == was:
	case was == quota.Rates{} && quotas.Len() >= quota.MaxQuotas:
		return errcode.New(errcode.PolicyViolation, "the cluster has %d quotas, which is the limit; remove some, or use a default", quotas.Len())
	default:
		d.notef("changed a quota: %s", change)
		d.edit.PutQuotas(quota.Quota{Entity: change.Entity, Rates: is})
	}
	return nil
}
