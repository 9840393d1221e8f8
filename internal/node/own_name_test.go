package node

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/peer/dnstest"
)

const ownName = "broker-0.test"

func TestAwaitNameOutwaitsACacheThatIsStale(t *testing.T) {
	var fresh, stale dnstest.Zone
	fresh.Set(ownName, "127.0.0.1")
	stale.Set(ownName, "192.0.2.7")
	// A look-up is two questions, for IPv4 and IPv6. The third look-up goes to the stale server.
	var questions atomic.Int32
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if n := questions.Add(1); n == 5 || n == 6 {
			return stale.Resolver().Dial(ctx, network, address)
		}
		return fresh.Resolver().Dial(ctx, network, address)
	}}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := awaitName(ctx, resolver, ownName+"."); err != nil {
		t.Fatal(err)
	}
	if lookups := int(questions.Load() / 2); lookups < 3+agreeingAnswers {
		t.Errorf("it was content after %d look-ups, of which the third was stale", lookups)
	}
}

func TestAwaitNameGivesUp(t *testing.T) {
	for _, addresses := range [][]string{nil, {"192.0.2.7"}} {
		var zone dnstest.Zone
		zone.Set(ownName, addresses...)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if err := awaitName(ctx, zone.Resolver(), ownName+"."); err == nil {
			t.Errorf("a name for %v was taken to lead here", addresses)
		}
		cancel()
	}
}
