package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/internal/peer"
)

// ports is a node's bound listeners.
type ports struct {
	network    *peer.Network
	sockets    map[config.Listener]net.Listener // all but the peer listener
	bound      config.Addresses                 // as IP numbers, with the real port where 0 was asked for
	advertised config.Addresses
	// clients bounds the listeners for clients together, and probes the HTTP listener, which so answers when they are full.
	clients, probes *limit.Clients
	census          map[metrics.Door]*limit.Census
}

// bind binds all of the node's listeners, or none.
func bind(settings *config.Node, tls certificates, hooks *faults.Hooks, logger *slog.Logger) (*ports, error) {
	p := &ports{sockets: map[config.Listener]net.Listener{}, bound: config.Addresses{}, advertised: config.Addresses{}}
	p.clients, p.probes = clientLimits(settings, logger), probeLimits(logger)
	p.census = map[metrics.Door]*limit.Census{}
	for _, name := range config.PossibleListeners(settings.Role) {
		if settings.Listeners[name] == "" {
			continue
		}
		addr, err := p.listen(name, settings, tls, hooks, logger)
		if err == nil {
			p.bound[name] = addr.String()
			p.advertised[name], err = advertise(settings.Advertised[name], settings.Listeners[name], addr)
		}
		if err != nil {
			p.close()
			return nil, fmt.Errorf("cannot open the %s listener: %w; give it another address with --set %s=%[1]s://HOST:PORT",
				name, err, config.Listeners)
		}
	}
	return p, nil
}

func (p *ports) listen(
	name config.Listener, settings *config.Node, tls certificates, hooks *faults.Hooks, logger *slog.Logger,
) (_ net.Addr, err error) {
	address := settings.Listeners[name]
	if name == config.Peer {
		options := peer.Config{Node: settings.ID, ClusterName: settings.ClusterName, Address: address, TLS: tls.peers, Logger: logger}
		if hooks != nil {
			options.Intercept, options.BeforeDial = hooks.Intercept, hooks.BeforeDial
		}
		if p.network, err = peer.Listen(options); err != nil {
			return nil, err
		}
		return p.network.Addr(), nil
	}
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	p.sockets[name] = tls.secure(name, p.limited(name, socket))
	return socket.Addr(), nil
}

// advertise returns the address that others should dial: the given one, or else the host that was asked for
// with the port that was bound.
func advertise(given, asked string, bound net.Addr) (string, error) {
	if given != "" {
		return given, nil
	}
	host, err := advertisedHost(given, asked)
	_, port, _ := net.SplitHostPort(bound.String())
	return net.JoinHostPort(host, port), err
}

func advertisedHost(given, asked string) (string, error) {
	host, _, _ := net.SplitHostPort(cmp.Or(given, asked))
	if config.Wildcard(host) {
		return os.Hostname()
	}
	return host, nil
}

// local returns an address at which this process reaches one of its own listeners.
func (p *ports) local(name config.Listener) string {
	if host, port, _ := net.SplitHostPort(p.bound[name]); config.Wildcard(host) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return p.bound[name]
}

// external returns where the external listeners are bound.
func (p *ports) external() (bound []*net.TCPAddr) {
	for _, name := range []config.Listener{config.ExternalGRPC, config.ExternalKafka} {
		if address, err := netip.ParseAddrPort(p.bound[name]); err == nil {
			bound = append(bound, net.TCPAddrFromAddrPort(address))
		}
	}
	return bound
}

// exposed returns the listeners that other machines may reach.
func (p *ports) exposed() config.Addresses {
	exposed := config.Addresses{}
	for name, address := range p.bound {
		if bound, _ := netip.ParseAddrPort(address); !bound.Addr().IsLoopback() {
			exposed[name] = address
		}
	}
	return exposed
}

func (p *ports) close() {
	for _, socket := range p.sockets {
		_ = socket.Close() // its server may have closed it already
	}
	if p.network != nil {
		_ = p.network.Close()
	}
}

var errDoorFailed = errors.New("a listener failed")

// doors runs the servers on a node's listeners. One that fails stops the node, which would otherwise look
// healthy and take no clients.
type doors struct {
	ports   *ports
	fail    context.CancelCauseFunc
	servers sync.WaitGroup
}

// open serves on a listener, if the node has it.
func (d *doors) open(name config.Listener, serve func(net.Listener) error) {
	if socket := d.ports.sockets[name]; socket != nil {
		d.run(name, func() error { return serve(socket) })
	}
}

// run is [doors.open] for a server that finds its connections by itself.
func (d *doors) run(name config.Listener, serve func() error) {
	d.servers.Go(func() {
		if err := serve(); err != nil {
			d.fail(fmt.Errorf("%w: %s: %w", errDoorFailed, name, err))
		}
	})
}

// wait returns once every server has, which they do when they are shut down.
func (d *doors) wait() { d.servers.Wait() }
