package faults

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/peer/porttest"
)

// glance is how long something that must not happen is given the chance.
const glance = 50 * time.Millisecond

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// supervised returns a node's hooks, and a function that puts a plan in force.
func supervised(t *testing.T, first Plan) (*Hooks, func(Plan)) {
	remote, far, err := NewRemote(first)
	check(err)
	defer far.Close()
	hooks := must(Attach(must(syscall.Dup(int(far.Fd())))))
	t.Cleanup(func() { _, _ = remote.Close(), hooks.Close() })
	return hooks, func(plan Plan) { <-remote.Send(plan) }
}

// pair is node 1, which has hooks, and node 2, with a connection between them.
type pair struct {
	one, two  *peer.Network
	near, far net.Conn
	set       func(in, out Flow)
}

func newPair(t *testing.T) pair {
	hooks, enforce := supervised(t, Plan{})
	p := pair{
		one: must(peer.Listen(peer.Config{Node: 1, Address: "127.0.0.1:0", Intercept: hooks.Intercept, BeforeDial: hooks.BeforeDial})),
		two: must(peer.Listen(peer.Config{Node: 2, Address: porttest.Reserve(t)})),
	}
	listener, address := p.two.Listener(peer.Fetch), p.two.Addr().String()
	p.near, p.far = must(p.one.Dial(t.Context(), peer.Fetch, address)), must(listener.Accept())
	p.set = func(in, out Flow) { enforce(Plan{Links: []Link{{Peer: 2, Address: address, In: in, Out: out}}}) }
	t.Cleanup(func() { _ = errors.Join(p.near.Close(), p.far.Close(), p.one.Close(), p.two.Close()) })
	return p
}

func TestACutHoldsBytesAndTheEndOfTheStreamOneWay(t *testing.T) {
	p := newPair(t)
	p.set(Flow{Cut: true}, Flow{})
	sent := bytes.Repeat([]byte("0123456789"), 10_000)
	must(p.near.Write([]byte("x")))
	must(p.far.Read(make([]byte, 1)))
	go func() { must(p.far.Write(sent)); check(p.far.Close()) }()
	for range 2 { // before and after it has begun to hold
		check(p.near.SetReadDeadline(time.Now().Add(glance)))
		if n, err := io.Copy(io.Discard, p.near); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("read %d bytes through a cut, and then %v", n, err)
		}
	}
	check(p.near.SetDeadline(time.Time{}))
	p.set(Flow{}, Flow{})
	if got := must(io.ReadAll(p.near)); !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes arrived", len(got), len(sent))
	}
}

func TestCloseEndsAReadThatIsHeld(t *testing.T) {
	p := newPair(t)
	p.set(Flow{Cut: true}, Flow{})
	must(p.far.Write([]byte("x")))
	time.AfterFunc(glance, func() { _ = p.near.Close() })
	if _, err := p.near.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestADelayAddsLatencyOnce(t *testing.T) {
	const delay, count = time.Second, 100 // so that no stall passes for a delay of each chunk
	p := newPair(t)
	p.set(Flow{Delay: delay}, Flow{})
	began := time.Now()
	go func() { must(p.far.Write(make([]byte, count*chunkSize))) }()
	must(p.near.Read(make([]byte, 1)))
	first := time.Since(began)
	must(io.CopyN(io.Discard, p.near, count*chunkSize-1))
	if all := time.Since(began); first < delay || all > count*delay/2 {
		t.Errorf("the first byte took %s, and the last %s", first, all)
	}
}

func TestADialAcrossACutHangsEvenIfNothingListens(t *testing.T) {
	p := newPair(t)
	address := p.two.Addr().String()
	check(p.two.Close())
	for _, flows := range [][2]Flow{{{Cut: true}, {}}, {{}, {Cut: true}}} {
		p.set(flows[0], flows[1])
		ctx, cancel := context.WithTimeout(t.Context(), glance)
		if _, err := p.one.Dial(ctx, peer.Gossip, address); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with %+v a dial gave %v", flows, err)
		}
		cancel()
		if p.one.Refuses(t.Context(), 2, address) {
			t.Errorf("with %+v the port is seen to refuse", flows)
		}
	}
	p.set(Flow{}, Flow{})
	if _, err := p.one.Dial(t.Context(), peer.Gossip, address); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("after the heal a dial gave %v", err)
	}
}

// countedWrites sees only the writes that are not gathered into one writev.
type countedWrites struct {
	*conn
	count int
}

func (c *countedWrites) Write(p []byte) (int, error) { c.count++; return c.conn.Write(p) }

func TestWritesAreStillGathered(t *testing.T) {
	near := &countedWrites{conn: newPair(t).near.(*conn)}
	if n := must((&net.Buffers{[]byte("a"), []byte("b")}).WriteTo(near)); n != 2 || near.count != 0 {
		t.Errorf("%d bytes took %d plain writes", n, near.count)
	}
}

func TestOnlyASocketPairIsASupervisor(t *testing.T) {
	dir := must(os.MkdirTemp("/tmp", "sluice-")) //nolint:usetesting // a socket's path must be short
	defer os.RemoveAll(dir)
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(dir, "s")} {
		listener := must(net.Listen(network, address))
		for _, line := range []net.Conn{must(net.Dial(network, listener.Addr().String())), must(listener.Accept())} {
			check(line.SetDeadline(time.Now().Add(glance)))
			if _, err := attach(line); err == nil || !strings.Contains(err.Error(), "socket pair") {
				t.Errorf("a %s connection gave %v", network, err)
			}
		}
		check(listener.Close())
	}
}
