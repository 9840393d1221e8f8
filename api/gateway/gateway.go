// Package gateway serves plain records to callers that have no client library. It is the SDK, run inside a
// broker for the caller, and reaches the cluster only through the public API.
//
// It remembers nothing that a repeated Publish depends on. A request's publisher and sequence become the
// producer id and producer epoch of its batches, so the partitions themselves recognise the repeat, whichever
// broker it comes through.
package gateway

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/sync/semaphore"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// Config says where a [Gateway] finds its cluster.
type Config struct {
	// Broker is the gRPC address of the broker that it runs in, as host:port.
	Broker string
	// Logger is for the SDK. Nil discards.
	Logger *slog.Logger
}

// Gateway implements [sluicev1.GatewayServiceServer]. Its errors are errcode errors or gRPC statuses.
type Gateway struct {
	sluicev1.UnimplementedGatewayServiceServer

	client *client.Client
	// publishing counts the bytes of the Publish calls in progress, and reading the Read and Subscribe calls.
	publishing, reading *semaphore.Weighted
	// spare holds the gateway's own producers that no call is using.
	spare chan producer
}

// New returns a gateway, which must be closed. It connects when it is first used.
func New(config Config) (*Gateway, error) {
	options := []client.Option{client.WithBrokers(config.Broker), client.WithClientID("sluice-gateway")}
	if config.Logger != nil {
		options = append(options, client.WithLogger(config.Logger))
	}
	c, err := client.New(options...)
	if err != nil {
		return nil, err
	}
	return &Gateway{
		client:     c,
		publishing: semaphore.NewWeighted(maxPublishingBytes),
		reading:    semaphore.NewWeighted(maxReads),
		spare:      make(chan producer, maxPublishes),
	}, nil
}

// Close ends the gateway's connections. Calls that are still in progress fail.
func (g *Gateway) Close() error { return g.client.Close() }

// unsent returns an error of the SDK that came before anything was written, with a code that says so.
func unsent(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || !errcode.Of(err).OutcomeUnknown() {
		return err
	}
	return errcode.New(errcode.BrokerNotAvailable, "the gateway could not get an answer from the cluster: %w", err)
}
