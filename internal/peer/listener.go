package peer

import (
	"context"
	"net"
)

// listener yields the connections of one protocol.
type listener struct {
	addr  net.Addr
	conns chan net.Conn
	life  context.Context
	end   context.CancelFunc
}

// Listener returns the connections that peers open for a protocol. Closing it leaves the port and the other
// protocols alone, and a later call serves the protocol again.
func (n *Network) Listener(protocol Protocol) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := n.listeners[protocol]; l != nil && l.life.Err() == nil {
		return l
	}
	l := &listener{addr: n.Addr(), conns: make(chan net.Conn)}
	l.life, l.end = context.WithCancel(n.life)
	n.listeners[protocol] = l
	close(n.added)
	n.added = make(chan struct{})
	return l
}

// awaitListener returns the open listener of a protocol, or nil. It waits a little for one that has never
// been opened, because the port is bound before the node's parts have started.
func (n *Network) awaitListener(ctx context.Context, protocol Protocol) *listener {
	ctx, cancel := context.WithTimeout(ctx, listenerWait)
	defer cancel()
	for {
		n.mu.Lock()
		l, added := n.listeners[protocol], n.added
		n.mu.Unlock()
		if l != nil {
			if l.life.Err() != nil {
				return nil
			}
			return l
		}
		select {
		case <-added:
		case <-ctx.Done():
			return nil
		}
	}
}

// deliver gives conn to a caller of Accept, or closes it.
func (l *listener) deliver(ctx context.Context, conn net.Conn) error {
	select {
	case l.conns <- conn:
		return nil
	case <-l.life.Done():
		_ = conn.Close()
		return net.ErrClosed
	case <-ctx.Done():
		_ = conn.Close()
		return ctx.Err()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.end()
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }
