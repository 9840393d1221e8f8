package peer_test

import (
	"net"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/peer/dnstest"
)

const podName = "broker-0.sluice.test"

func byName(n *peer.Network) string {
	_, port, _ := net.SplitHostPort(n.Addr().String())
	return net.JoinHostPort(podName, port)
}

func TestARefusalAtAStaleAddressProvesNothing(t *testing.T) {
	var zone dnstest.Zone
	controller, broker := listen(t, peer.Config{Node: 101, Resolver: zone.Resolver()}), listen(t, peer.Config{Node: 1})
	address := byName(broker)
	refuses := func() bool { return controller.Refuses(t.Context(), 1, address) }
	connect(t, broker, controller, peer.Control)
	if refuses() {
		t.Error("a broker whose name does not exist yet counts as ended")
	}
	zone.Set(podName, "127.0.0.2")
	if refuses() {
		t.Error("a live broker counts as ended, because its old address refuses")
	}

	zone.Set(podName, "127.0.0.2", "127.0.0.1")
	_ = broker.Close()
	awaitRefusal(t, controller, 1, address)
}

func TestANameThatLeadsToANeighbourIsNotTakenForItsNode(t *testing.T) {
	var zone dnstest.Zone
	zone.Set(podName, "127.0.0.1")
	follower, neighbour := listen(t, peer.Config{Node: 3, Resolver: zone.Resolver()}), listen(t, peer.Config{Node: 2})
	neighbour.Listener(peer.Fetch)
	_, err := follower.DialNode(t.Context(), peer.Fetch, 1, byName(neighbour))
	if err == nil || !strings.Contains(err.Error(), "leads to node 2, not 1") {
		t.Errorf("got %v", err)
	}
}
