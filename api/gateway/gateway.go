// Package gateway serves plain records to callers that have no client library. It is the SDK, run inside a
// broker for the caller, and reaches the cluster only through the public API, with the caller's rights and quotas.
//
// It remembers nothing that a repeated Publish depends on. A request's publisher and sequence become the
// producer id and producer epoch of its batches, so the partitions themselves recognise the repeat, whichever
// broker it comes through.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Config says how a [Gateway] reaches its cluster.
type Config struct {
	// Local is where this process reaches the gRPC listener of its broker, and Advertised where others do.
	Local, Advertised string
	// Forwards reports whether it matters who calls. While it does not, callers share one anonymous client.
	Forwards func() bool
	// Dial connects to the broker with an advertised gRPC address, which takes each call as the claim's caller's own.
	Dial func(ctx context.Context, claim auth.Claim, address string) (net.Conn, error)
	// Guard has the callers' rights. RightsChanged returns a channel that is closed at their next change.
	Guard         *auth.Guard
	RightsChanged func() <-chan struct{}
	// Logger is for the SDK. Nil discards.
	Logger *slog.Logger
}

// Gateway implements [sluicev1.GatewayServiceServer], for calls that have an [auth.Caller]. Its errors are errcode errors
// or gRPC statuses.
type Gateway struct {
	sluicev1.UnimplementedGatewayServiceServer

	config Config
	agents agents
	// publishing counts the bytes of the Publish and NewPublisher calls in progress, and reading the Read and Subscribe calls.
	publishing, reading *limit.Room

	stop    context.CancelFunc
	sweeper sync.WaitGroup
}

// New returns a gateway, which must be closed. It connects when it is first used.
func New(config Config) *Gateway {
	g := &Gateway{config: config, publishing: limit.NewRoom(maxPublishingBytes), reading: limit.NewRoom(maxReads)}
	g.agents = agents{open: g.openAgent, byClaim: map[auth.Claim]*agent{}}
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.sweeper.Go(func() { g.agents.run(ctx) })
	return g
}

// Close ends the gateway's connections. Calls that are still in progress fail.
func (g *Gateway) Close() {
	g.stop()
	g.sweeper.Wait()
}

// begin takes room for a call, and returns the agent of its caller. Without room the error is full.
func (g *Gateway) begin(ctx context.Context, r *limit.Room, weight int64, full error) (_ *agent, end func(), _ error) {
	caller := auth.CallerOf(ctx)
	if !r.Enter(caller.Principal, weight) {
		return nil, nil, full
	}
	a, err := g.agentOf(caller)
	if err != nil {
		r.Leave(caller.Principal, weight)
		return nil, nil, err
	}
	return a, func() { g.agents.release(a); r.Leave(caller.Principal, weight) }, nil
}

// agentOf returns the agent of a caller, which must be released.
func (g *Gateway) agentOf(caller *auth.Caller) (*agent, error) {
	var claim auth.Claim
	if g.config.Forwards() {
		claim = caller.Claim()
	}
	return g.agents.take(claim)
}

// Lend returns the client that acts for the context's caller, until giveBack is called. The borrower bounds its own calls.
func (g *Gateway) Lend(ctx context.Context) (_ *client.Client, giveBack func(), _ error) {
	a, err := g.agentOf(auth.CallerOf(ctx))
	if err != nil {
		return nil, nil, err
	}
	return a.client, func() { g.agents.release(a) }, nil
}

// unsent returns an error of the SDK that came before anything was written, with a code that says so.
func unsent(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || !errcode.Of(err).OutcomeUnknown() {
		return err
	}
	return errcode.New(errcode.BrokerNotAvailable, "the gateway could not get an answer from the cluster: %w", err)
}
