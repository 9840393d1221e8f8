package metadata

import (
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/quota"
)

// Quotas returns the cluster's quotas. Images with no change of them in between return the same pointer.
func (im *Image) Quotas() *quota.Set { return im.quotas }

// PutQuotas replaces the quotas of some entities. One that is given no rate is removed.
func (e *Edit) PutQuotas(quotas ...quota.Quota) { e.quotas = e.quotas.With(quotas...) }

// QuotaOf reads a quota's form on the wire.
func QuotaOf(r *clusterv1.QuotaRecord) quota.Quota {
	return quota.Quota{
		Entity: quota.Entity{
			User:     quota.Name{Text: r.GetUser(), Default: r.GetDefaultUser()},
			ClientID: quota.Name{Text: r.GetClientId(), Default: r.GetDefaultClientId()},
		},
		Rates: quota.Rates{quota.Produce: quota.Rate(r.GetProducerByteRate()), quota.Fetch: quota.Rate(r.GetConsumerByteRate())},
	}
}

// QuotaRecord returns a quota's form on the wire.
func QuotaRecord(q quota.Quota) *clusterv1.QuotaRecord {
	return &clusterv1.QuotaRecord{
		User: q.User.Text, DefaultUser: q.User.Default, ClientId: q.ClientID.Text, DefaultClientId: q.ClientID.Default,
		ProducerByteRate: int64(q.Rates[quota.Produce]), ConsumerByteRate: int64(q.Rates[quota.Fetch]),
	}
}

func (e *Edit) replayQuotas(r *clusterv1.QuotasRecord) {
	quotas := make([]quota.Quota, len(r.GetQuotas()))
	for i, q := range r.GetQuotas() {
		quotas[i] = QuotaOf(q)
	}
	e.PutQuotas(quotas...)
}

func appendQuotas(records []*clusterv1.Record, from, to *Image) []*clusterv1.Record {
	changed := to.quotas.Since(from.quotas)
	if len(changed) == 0 {
		return records
	}
	r := &clusterv1.QuotasRecord{}
	for _, q := range changed {
		r.Quotas = append(r.Quotas, QuotaRecord(q))
	}
	return append(records, &clusterv1.Record{Kind: &clusterv1.Record_Quotas{Quotas: r}})
}
