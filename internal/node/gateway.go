package node

import (
	"context"
	"net"

	"github.com/sluicemq/sluice/api/gateway"
	grpcapi "github.com/sluicemq/sluice/api/grpc"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/config"
)

// newGateway returns a broker's gateway, which must be closed.
func (p *process) newGateway(b *broker.Broker) *gateway.Gateway {
	secured := p.audit != nil || p.settings.TLS.On()
	return gateway.New(gateway.Config{
		Local: p.ports.local(config.GRPC), Advertised: p.ports.advertised[config.GRPC],
		Forwards: func() bool { return secured || b.HasQuotas() },
		Dial: func(ctx context.Context, claim auth.Claim, address string) (net.Conn, error) {
			return grpcapi.DialFor(ctx, b, claim, address)
		},
		Guard: b.Guard(), RightsChanged: b.RightsChanged, Logger: p.logger,
	})
}
