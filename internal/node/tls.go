package node

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/config"
)

// certificates is a node's TLS.
type certificates struct {
	clients *certs.Store // of every listener but the peers'; nil if those are plain
	peers   *certs.Peers // nil if that one is
	auth    certs.ClientAuth
	logger  *slog.Logger
}

func openCertificates(settings *config.Node, logger *slog.Logger) (c certificates, err error) {
	c.auth, c.logger = settings.ClientAuth, logger
	if settings.TLS.On() {
		if c.clients, err = certs.Open(settings.TLS, logger); err != nil {
			return c, fmt.Errorf("cannot use the files of the ssl.* settings: %w", err)
		}
	}
	if settings.PeerTLS.On() {
		host, err := advertisedHost(settings.Advertised[config.Peer], settings.Listeners[config.Peer])
		if err != nil {
			return c, err
		}
		if c.peers, err = certs.OpenPeers(settings.PeerTLS, host, logger); err != nil {
			return c, fmt.Errorf("cannot use the files of the peer.ssl.* settings: %w", err)
		}
	}
	return c, nil
}

// watch follows the files until stop is called.
func (c certificates) watch() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watchers sync.WaitGroup
	if c.clients != nil {
		watchers.Go(func() { c.clients.Watch(ctx) })
	}
	if c.peers != nil {
		watchers.Go(func() { c.peers.Watch(ctx) })
	}
	return func() { cancel(); watchers.Wait() }
}

// secure puts TLS on a client or HTTP listener, if the node has a certificate for those.
func (c certificates) secure(name config.Listener, socket net.Listener) net.Listener {
	if c.clients == nil {
		return socket
	}
	logger := c.logger.With("listener", name)
	switch name {
	case config.GRPC, config.ExternalGRPC:
		return certs.Listen(socket, c.clients.ServerConfig(c.auth, "h2"), certs.DeclineGRPC, logger)
	case config.HTTP:
		auth := c.auth
		if auth == certs.Required { // probes have no certificate, and each route has its own rule
			auth = certs.Requested
		}
		return certs.Listen(socket, c.clients.ServerConfig(auth, "http/1.1"), certs.DeclineHTTP, logger)
	default:
		return certs.Listen(socket, c.clients.ServerConfig(c.auth), certs.DeclineWithAlert, logger)
	}
}
