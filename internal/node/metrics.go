package node

import (
	"context"
	"fmt"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/metrics"
)

// reportProcess returns the source of the metrics that do not depend on the role. The node runs until running ends.
func (p *process) reportProcess(running context.Context) metrics.Source {
	return func(_ context.Context, s *metrics.Scrape) {
		s.Put(metrics.NodeInfo, 1, fmt.Sprint(p.settings.ID), fmt.Sprint(p.settings.Role), p.settings.Support.Release)
		s.PutFlag(metrics.NodeReady, p.health.ready(running) == nil)
		failedLogins, refusals := p.audit.Totals()
		s.Put(metrics.LoginsRefused, float64(failedLogins))
		s.Put(metrics.AuthorizationsRefused, float64(refusals))
		for door, census := range p.ports.census {
			s.Put(metrics.Connections, float64(census.Open.Load()), string(door))
			s.Put(metrics.ConnectionsRefused, float64(census.Refused.Load()), string(door))
		}
	}
}

// doorOf returns the door of any listener but the peers'.
func doorOf(name config.Listener) metrics.Door {
	switch name {
	case config.GRPC, config.ExternalGRPC:
		return metrics.GRPC
	case config.Kafka, config.ExternalKafka:
		return metrics.Kafka
	default:
		return metrics.HTTP
	}
}
