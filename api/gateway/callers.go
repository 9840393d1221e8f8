package gateway

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
)

const (
	// maxAgents bounds the callers that have a client. It is above the calls that may be in progress, so one is
	// always idle, and makes way.
	maxAgents = 2048
	// agentIdleTime is how long a client is kept without a call, and sweepInterval how often that is looked at.
	agentIdleTime, sweepInterval = time.Minute, 10 * time.Second
	// maxClientID bounds what members of a group are listed with. Quotas and the audit log go by the claim.
	maxClientID = 255
)

// agent does the calls of one caller, with a client that every broker takes for that caller.
type agent struct {
	client    *client.Client
	principal auth.Principal

	mu sync.Mutex
	// spare holds the producers that no call is using.
	spare []producer

	// Guarded by agents.mu.
	calls    int
	lastUsed time.Time
}

// agents keeps an agent for each recent caller.
type agents struct {
	open func(auth.Claim) (*agent, error)

	mu      sync.Mutex
	byClaim map[auth.Claim]*agent // nil once closed
}

// take returns the agent of a claim, which must be released.
func (as *agents) take(claim auth.Claim) (*agent, error) {
	var evicted []*agent
	defer func() { closeAll(evicted) }() // once the lock is free
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.byClaim == nil {
		return nil, errcode.New(errcode.BrokerNotAvailable, "the broker is stopping; use another")
	}
	a := as.byClaim[claim]
	if a == nil {
		if len(as.byClaim) >= maxAgents {
			if evicted = as.removeOldest(); evicted == nil {
				return nil, errcode.New(errcode.ThrottlingQuotaExceeded, "this broker is at its limit of %d callers; try again, or use another", maxAgents)
			}
		}
		var err error
		if a, err = as.open(claim); err != nil {
			return nil, err
		}
		as.byClaim[claim] = a
	}
	a.calls++
	return a, nil
}

func (as *agents) release(a *agent) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a.calls--
	a.lastUsed = time.Now()
}

// removeOldest returns the agent that has been idle the longest, if any is idle.
func (as *agents) removeOldest() []*agent {
	var oldest *agent
	var key auth.Claim
	for claim, a := range as.byClaim {
		if a.calls == 0 && (oldest == nil || a.lastUsed.Before(oldest.lastUsed)) {
			oldest, key = a, claim
		}
	}
	if oldest == nil {
		return nil
	}
	delete(as.byClaim, key)
	return []*agent{oldest}
}

// run closes the agents that have been idle for long, and all of them when ctx ends.
func (as *agents) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-time.After(sweepInterval):
		case <-ctx.Done():
		}
		closeAll(as.removeIdle(ctx.Err() != nil))
	}
}

func (as *agents) removeIdle(closing bool) (removed []*agent) {
	as.mu.Lock()
	defer as.mu.Unlock()
	for claim, a := range as.byClaim {
		if closing || a.calls == 0 && time.Since(a.lastUsed) >= agentIdleTime {
			removed = append(removed, a)
			delete(as.byClaim, claim)
		}
	}
	if closing {
		as.byClaim = nil
	}
	return removed
}

func closeAll(agents []*agent) {
	for _, a := range agents {
		_ = a.client.Close() // each call closes its own reader or consumer, and reports what comes of that
	}
}

// openAgent makes an agent that connects when it is first used. The zero claim gives the one that callers share.
func (g *Gateway) openAgent(claim auth.Claim) (*agent, error) {
	options := []client.Option{client.WithBrokers(g.config.Local), client.WithClientID("sluice-gateway")}
	principal := auth.Anonymous
	if claim != (auth.Claim{}) {
		principal = claim.Principal
		options = []client.Option{
			client.WithBrokers(g.config.Advertised), client.WithClientID(printable(claim.ClientID)),
			client.WithDialer(func(ctx context.Context, address string) (net.Conn, error) { return g.config.Dial(ctx, claim, address) }),
		}
	}
	c, err := client.New(append(options, client.WithLogger(g.config.Logger))...)
	return &agent{client: c, principal: principal}, err
}

// printable returns a client id that the SDK takes.
func printable(clientID string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, clientID[:min(len(clientID), maxClientID)])
}
