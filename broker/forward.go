package broker

import (
	"context"
	"net"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/metadata"
)

// Guard returns what decides on callers' rights, for the parts of a node that serve callers by themselves.
func (b *Broker) Guard() *auth.Guard { return b.guard }

// Forwarded returns the connections that brokers open to this one for their clients.
func (b *Broker) Forwarded() net.Listener { return b.config.Network.Listener(peer.Forward) }

// DialForward opens such a connection to the broker whose gRPC listener is advertised at address.
func (b *Broker) DialForward(ctx context.Context, address string) (net.Conn, error) {
	var found *metadata.Broker
	for _, other := range b.image().Brokers() {
		// A broker that has gone may have left its address to a newer one.
		if other.GRPCAddress == address && (found == nil || other.Epoch > found.Epoch) {
			found = other
		}
	}
	if found == nil {
		return nil, errcode.New(errcode.BrokerNotAvailable, "broker %d knows of no broker at %s", b.ID(), address)
	}
	return b.config.Network.DialNode(ctx, peer.Forward, found.ID, found.PeerAddress)
}
