package membership

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/peer/porttest"
)

// waitLimit leaves room for several rounds of rejoinPause, which is what it takes to undo a false report of a death.
const waitLimit = 2 * time.Minute

type testNode struct {
	*Gossip
	network *peer.Network
	address string
}

func bind(t *testing.T, node id.Node) *testNode {
	t.Helper()
	return bindAt(t, node, porttest.Reserve(t))
}

func bindAt(t *testing.T, node id.Node, address string) *testNode {
	t.Helper()
	network, err := peer.Listen(peer.Config{Node: node, ClusterName: "test", Address: address})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = network.Close() })
	// Peers know the node by a name, not by the number that it is bound to.
	return &testNode{network: network, address: strings.Replace(network.Addr().String(), "127.0.0.1", "localhost", 1)}
}

func (n *testNode) start(t *testing.T, role Role, seeds ...string) *testNode {
	t.Helper()
	var err error
	n.Gossip, err = Start(Config{Network: n.network, Role: role, Advertised: n.address, Disk: id.New[id.Disk](), Seeds: seeds})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	return n
}

// crash ends the node without a farewell.
func (n *testNode) crash() {
	n.closed.Do(func() {
		n.end()
		_, _ = n.list.Shutdown(), n.network.Close()
		n.tasks.Wait()
	})
}

func (n *testNode) self() Member {
	members := n.Members()
	return members[slices.IndexFunc(members, func(m Member) bool { return m.Node == n.network.Node() })]
}

func dead(m Member) Member {
	m.Alive = false
	return m
}

func (n *testNode) await(t *testing.T, want ...Member) {
	t.Helper()
	deadline := time.After(waitLimit)
	for {
		changed := n.Changed()
		if slices.Equal(n.Members(), want) {
			return
		}
		select {
		case <-changed:
		case <-deadline:
			t.Fatalf("node %d sees %+v, want %+v", n.network.Node(), n.Members(), want)
		}
	}
}

func TestNodesMeetThroughASeedThatStartsLast(t *testing.T) {
	t.Parallel()
	seed := bind(t, 101)
	a := bind(t, 1).start(t, Broker, seed.address)
	b := bind(t, 2).start(t, Broker, seed.address)
	seed.start(t, Controller, seed.address)
	for _, n := range []*testNode{a, b, seed} {
		n.await(t, a.self(), b.self(), seed.self())
		if got := n.Controllers(); !slices.Equal(got, []string{seed.address}) {
			t.Errorf("controllers are %v, want %s", got, seed.address)
		}
	}
}

func TestANodeThatLeftIsDeadUntilItReturnsElsewhere(t *testing.T) {
	t.Parallel()
	a := bind(t, 1).start(t, Broker)
	old := bind(t, 101).start(t, Controller, a.address)
	was := old.self()
	a.await(t, a.self(), was)
	old.await(t, a.self(), was)
	_ = old.Close()
	a.await(t, a.self(), dead(was))

	moved := bind(t, 101).start(t, Controller, a.address)
	a.await(t, a.self(), moved.self())
	if got, want := a.Controllers(), []string{moved.address, old.address}; !slices.Equal(got, want) {
		t.Errorf("controllers are %v, want %v", got, want)
	}
}

func TestACrashIsNoticedAndABlankDiskShows(t *testing.T) {
	t.Parallel()
	a := bind(t, 1).start(t, Broker)
	b := bind(t, 2).start(t, Broker, a.address)
	a.await(t, a.self(), b.self())
	b.crash()
	a.await(t, a.self(), dead(b.self()))

	again := bindAt(t, 2, b.network.Addr().String()).start(t, Broker, a.address)
	a.await(t, a.self(), again.self())
}

func TestASecondProcessDoesNotDisplaceTheFirst(t *testing.T) {
	r := newRoster("1@self", nil)
	for i, address := range []string{"z:1", "a:1"} {
		name := fmt.Sprint("2@", address)
		r.entries[name] = entry{Member: Member{Node: 2, PeerAddress: address, Alive: true}, name: name, started: int64(i)}
	}
	if got := (&Gossip{roster: r}).Members(); len(got) != 1 || got[0].PeerAddress != "z:1" {
		t.Errorf("members are %+v, want only the first", got)
	}
}

func TestARestartThatNobodyNoticedShowsItsDisk(t *testing.T) {
	t.Parallel()
	a := bind(t, 1).start(t, Broker)
	b := bind(t, 2).start(t, Broker, a.address)
	a.await(t, a.self(), b.self())
	b.crash()
	again := bindAt(t, 2, b.network.Addr().String()).start(t, Broker, a.address)
	a.await(t, a.self(), again.self())
}

// memberlist falls back on streams, so nothing else would show that packets are lost.
func TestPacketsGoThereAndBack(t *testing.T) {
	t.Parallel()
	a, b := bind(t, 1).start(t, Broker), bind(t, 2).start(t, Broker)
	inTime(t, func() error {
		_, err := a.list.Ping(nameOf(2, b.address), placeholder)
		return err
	})
}

// inTime repeats a call whose own time-out a stall may use up.
func inTime(t *testing.T, call func() error) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(10 * time.Millisecond) {
		if err := call(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
