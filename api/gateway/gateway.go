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

	"github.com/sluicemq/sluice/auth"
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
	publishing, reading *room

	stop    context.CancelFunc
	sweeper sync.WaitGroup
}

// New returns a gateway, which must be closed. It connects when it is first used.
func New(config Config) *Gateway {
	g := &Gateway{config: config, publishing: newRoom(maxPublishingBytes), reading: newRoom(maxReads)}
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
func (g *Gateway) begin(ctx context.Context, r *room, weight int64, full error) (_ *agent, end func(), _ error) {
	caller := auth.CallerOf(ctx)
	var claim auth.Claim
	if g.config.Forwards() {
		claim = caller.Claim()
	}
	if !r.enter(caller.Principal, weight) {
		return nil, nil, full
	}
	a, err := g.agents.take(claim)
	if err != nil {
		r.leave(caller.Principal, weight)
		return nil, nil, err
	}
	return a, func() { g.agents.release(a); r.leave(caller.Principal, weight) }, nil
}

// unsent returns an error of the SDK that came before anything was written, with a code that says so.
func unsent(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || !errcode.Of(err).OutcomeUnknown() {
		return err
	}
	return errcode.New(errcode.BrokerNotAvailable, "the gateway could not get an answer from the cluster: %w", err)
}
