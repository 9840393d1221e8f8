package devcluster

import (
	"context"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
)

func assigned(t *testing.T, claims *portClaims) []place {
	t.Helper()
	t.Cleanup(func() { _ = claims.Close() })
	l, err := loadLayout(t.TempDir(), 0, 0)
	if err == nil {
		err = claims.assign(t.Context(), l.Nodes, true)
	}
	if err != nil {
		t.Fatal(err)
	}
	return l.Nodes
}

func TestClustersThatLookInTheSamePlaceShareNoPort(t *testing.T) {
	first, second := newPortClaims(), newPortClaims()
	second.cursor = first.cursor
	owners := map[int]id.Node{}
	for _, p := range slices.Concat(assigned(t, first), assigned(t, second)) {
		for port := range maps.Values(p.Ports) {
			if _, taken := owners[port]; taken || port < 1024 || port >= 32768 {
				t.Errorf("node %d got port %d (taken: %t)", p.ID, port, taken)
			}
			owners[port] = p.ID
		}
	}
	if len(owners) != 2*(3*4+3*2) {
		t.Errorf("two clusters have %d ports", len(owners))
	}
}

func TestAPortThatSomethingListensOnIsNamed(t *testing.T) {
	other, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	nodes := []place{{ID: 101, Role: id.RoleController, Ports: map[config.Listener]int{config.Peer: other.Addr().(*net.TCPAddr).Port}}}
	err = newPortClaims().assign(ended, nodes, false)
	if want := "PEER listener of controller 101: " + other.Addr().String(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestTheUsualPortsAreThoseOfALoneNodeAndCountUp(t *testing.T) {
	for role, first := range map[id.Role]id.Node{id.RoleBroker: 1, id.RoleController: 101} {
		lone, err := config.Resolve(role, nil)
		if err != nil {
			t.Fatal(err)
		}
		for listener, want := range lone.Listeners {
			if got := loopback(place{ID: first, Role: role}.usualPort(listener)).String(); got != want {
				t.Errorf("%s %d has %s at %s, want %s", role, first, listener, got, want)
			}
		}
	}
	third := place{ID: 3, Role: id.RoleBroker}
	if grpc, kafka := third.usualPort(config.GRPC), third.usualPort(config.Kafka); grpc != 7073 || kafka != 9094 {
		t.Errorf("broker 3 has ports %d and %d", grpc, kafka)
	}
}
