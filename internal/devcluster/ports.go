package devcluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
)

const (
	// Free ports come from below the ephemeral ranges of Linux and macOS, so that no outgoing connection takes
	// the port of a node that is down.
	lowestFreePort = 10240
	freePortCount  = 32768 - lowestFreePort
	// releaseWait is how long the nodes of a supervisor that was just killed may take to let go of their ports.
	releaseWait = 2 * time.Second
)

// usualPorts are the ports of each role's first node. The other nodes follow on.
var usualPorts = map[id.Role]map[config.Listener]int{
	id.RoleBroker:     {config.GRPC: 7071, config.HTTP: 7081, config.Peer: 7091, config.Kafka: 9092},
	id.RoleController: {config.HTTP: 7181, config.Peer: 7191},
}

func (p place) usualPort(listener config.Listener) int {
	if p.Role == id.RoleController {
		return usualPorts[p.Role][listener] + int(p.ID-firstController)
	}
	return usualPorts[p.Role][listener] + int(p.ID-firstBroker)
}

func loopback(port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port))
}

// portClaims keeps other supervisors away from a cluster's TCP ports, also while a node is down. A claim is
// the UDP port of the same number: the kernel gives it to one process, and takes it back when that ends.
type portClaims struct {
	sockets []*net.UDPConn
	cursor  int // where the search for a free port goes on
}

func newPortClaims() *portClaims { return &portClaims{cursor: rand.IntN(freePortCount)} }

// assign claims each node's ports, and fills in those that it lacks. With free set, a port that the node had
// and that is now taken is replaced.
func (c *portClaims) assign(ctx context.Context, nodes []place, free bool) error {
	reopening, cancel := context.WithTimeout(ctx, releaseWait)
	defer cancel()
	for i, p := range nodes {
		ports := map[config.Listener]int{}
		for _, listener := range config.ListenersOf(p.Role) {
			var err error
			port := p.Ports[listener]
			switch {
			case port != 0:
				if err = c.reclaim(reopening, port); err != nil && free {
					port, err = c.claimAny()
				}
			case free:
				port, err = c.claimAny()
			case p.Role == id.RoleBroker && p.ID > maxUsualBrokers:
				err = fmt.Errorf("only %d brokers have well-known ports; add --free-ports", maxUsualBrokers)
			default:
				port = p.usualPort(listener)
				err = c.claim(port)
			}
			if err != nil {
				return fmt.Errorf("no port for the %s listener of %s %d: %w", listener, p.Role, p.ID, err)
			}
			ports[listener] = port
		}
		nodes[i].Ports = ports
	}
	return ctx.Err()
}

func (c *portClaims) reclaim(ctx context.Context, port int) error {
	for {
		err := c.claim(port)
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(pollInterval)
	}
}

func (c *portClaims) claimAny() (port int, err error) {
	for range freePortCount {
		c.cursor = (c.cursor + 1) % freePortCount
		port = lowestFreePort + c.cursor
		if err = c.claim(port); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return port, err
}

func (c *portClaims) claim(port int) error {
	socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(loopback(port)))
	if err == nil {
		if err = tryBind(port); err != nil {
			_ = socket.Close()
		}
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%s: %w; stop what is using it, or add --free-ports", loopback(port), syscall.EADDRINUSE)
	case err == nil:
		c.sockets = append(c.sockets, socket)
	}
	return err
}

// tryBind finds out whether a node could listen on a TCP port. It does not listen itself, because a child that
// is being forked meanwhile would keep the listener alive for a moment, in the way of the node.
func tryBind(port int) error {
	syscall.ForkLock.RLock() // the socket is not close-on-exec
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(socket) }()
	if err := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: loopback(port).Addr().As4()})
}

func (c *portClaims) Close() error {
	var errs []error
	for _, socket := range c.sockets {
		errs = append(errs, socket.Close())
	}
	return errors.Join(errs...)
}
