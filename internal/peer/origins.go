package peer

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/internal/id"
)

// maxOrigins bounds the nodes whose origin is remembered, well above the size of the largest cluster.
const maxOrigins = 4096

// origins remembers the IP address from which each node called last. DNS may lag behind a node that has moved,
// but its own calls cannot.
type origins struct {
	mu   sync.Mutex
	last map[id.Node]netip.Addr
}

func (o *origins) note(node id.Node, from net.Addr) {
	caller, ok := from.(*net.TCPAddr)
	if !ok {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last == nil || len(o.last) >= maxOrigins {
		o.last = map[id.Node]netip.Addr{}
	}
	o.last[node] = caller.AddrPort().Addr().Unmap()
}

func (o *origins) of(node id.Node) netip.Addr {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.last[node]
}

// pin returns a node's address as ip:port, if it is sure that the node has been there. A name must lead to where
// the node called from last: any other answer may be an address that it had before, and that is now another's.
func (n *Network) pin(ctx context.Context, node id.Node, address string) (pinned string, sure bool) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", false
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return address, true
	}
	found, _ := n.config.Resolver.LookupNetIP(ctx, "ip", host) // a name that does not resolve leads nowhere
	origin := n.origins.of(node)
	return net.JoinHostPort(origin.String(), port), slices.ContainsFunc(found, func(ip netip.Addr) bool { return ip.Unmap() == origin })
}
