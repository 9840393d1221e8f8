package membership

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/peer"
)

const (
	// The pause between calls to a seed doubles from firstPause: up to searchPause while the seed is silent or
	// this node is alone, and up to rejoinPause otherwise.
	firstPause  = 25 * time.Millisecond
	searchPause = time.Second
	rejoinPause = 15 * time.Second
	// patience is how long a node may be alone before it warns of a silent seed.
	patience = 10 * time.Second
)

// followSeed exchanges member lists with a seed for as long as the node runs, since memberlist does not heal
// a split by itself.
func (g *Gossip) followSeed(ctx context.Context, seed string) {
	pause, inCompany, warned := firstPause, time.Now(), false
	for {
		err := g.callSeed(ctx, seed)
		alone := len(g.roster.others(true)) == 0
		if !alone {
			inCompany = time.Now()
		}
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			warned = false
		case !warned && (errors.Is(err, peer.ErrStranger) || time.Since(inCompany) > patience):
			warned = true
			g.logger.Warn("cannot join a seed, and will keep trying; check cluster.seeds", "seed", seed, "error", err)
		}

		longest := rejoinPause
		if err != nil || alone {
			longest = searchPause
		}
		pause = min(2*pause, longest)
		if !sleep(ctx, pause) {
			return
		}
	}
}

// callSeed resolves a seed anew, and tries each of its addresses: one name may stand for many nodes.
func (g *Gossip) callSeed(ctx context.Context, seed string) error {
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	addresses, err := g.transport.network.Resolver().LookupHost(ctx, host)
	if err != nil {
		return err
	}
	for i, ip := range addresses {
		addresses[i] = net.JoinHostPort(ip, port)
	}
	return g.exchange(addresses)
}

// callTheDead looks for members that were given up, which heals a split that no seed spans.
func (g *Gossip) callTheDead(ctx context.Context) {
	for sleep(ctx, rejoinPause) {
		_ = g.exchange(g.roster.others(false))
	}
}

// exchange swaps member lists with the nodes at all the addresses at once. It fails if none of them answers.
func (g *Gossip) exchange(addresses []string) error {
	errs := make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() {
			if _, err := g.list.Join([]string{joinTarget(address)}); err != nil {
				// memberlist reduces a failed dial to text that names its placeholder address.
				errs[i] = cmp.Or(g.transport.lastFailure(address), err)
			}
		})
	}
	calls.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return errors.Join(errs...)
}

// sleep waits, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
