package grpcapi

import (
	"context"

	"github.com/sluicemq/sluice/broker"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/quota"
)

type quotaService struct {
	sluicev1.UnimplementedQuotaServiceServer
	broker *broker.Broker
}

func (s *quotaService) ListQuotas(ctx context.Context, _ *sluicev1.ListQuotasRequest) (*sluicev1.ListQuotasResponse, error) {
	quotas, err := s.broker.Quotas(ctx)
	if err != nil {
		return nil, err
	}
	response := &sluicev1.ListQuotasResponse{}
	for _, q := range quotas {
		response.Quotas = append(response.Quotas, &sluicev1.Quota{
			Entity: &sluicev1.QuotaEntity{
				User: q.User.Text, DefaultUser: q.User.Default, ClientId: q.ClientID.Text, DefaultClientId: q.ClientID.Default,
			},
			ProducerByteRate: int64(q.Rates[quota.Produce]), ConsumerByteRate: int64(q.Rates[quota.Fetch]),
		})
	}
	return response, nil
}

func (s *quotaService) AlterQuota(ctx context.Context, request *sluicev1.AlterQuotaRequest) (*sluicev1.AlterQuotaResponse, error) {
	if err := s.broker.AlterQuota(ctx, false, func() (change quota.Change, _ error) {
		entity := request.GetEntity()
		change.User = quota.Name{Text: entity.GetUser(), Default: entity.GetDefaultUser()}
		change.ClientID = quota.Name{Text: entity.GetClientId(), Default: entity.GetDefaultClientId()}
		change.Set[quota.Produce], change.Remove[quota.Produce] = quota.Rate(request.GetProducerByteRate()), request.GetRemoveProducerByteRate()
		change.Set[quota.Fetch], change.Remove[quota.Fetch] = quota.Rate(request.GetConsumerByteRate()), request.GetRemoveConsumerByteRate()
		return change, nil
	}); err != nil {
		return nil, err
	}
	return &sluicev1.AlterQuotaResponse{Version: uint64(s.broker.Version())}, nil
}
