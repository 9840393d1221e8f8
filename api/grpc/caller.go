package grpcapi

import (
	"context"
	"strings"

	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/sluicemq/sluice/auth"
)

// withCaller makes a call anonymous, unless the gate has found out whose it is.
func withCaller(ctx context.Context) context.Context {
	if auth.CallerOf(ctx) != nil {
		return ctx
	}
	return auth.WithCaller(ctx, anonymous(ctx))
}

// anonymous returns the caller of a call, as far as it is known without authentication.
func anonymous(ctx context.Context) *auth.Caller {
	if f := forwarderOf(ctx); f != nil {
		return f.Claim.Stranger()
	}
	caller := &auth.Caller{Principal: auth.Anonymous, ClientID: clientIDOf(ctx)}
	if from, ok := peer.FromContext(ctx); ok {
		caller.Host = auth.HostOf(from.Addr)
	}
	return caller
}

// clientIDOf returns the user agent, without the name and version that gRPC libraries add to it.
func clientIDOf(ctx context.Context) string {
	agents := grpcmetadata.ValueFromIncomingContext(ctx, "user-agent")
	if len(agents) == 0 {
		return ""
	}
	own, _, _ := strings.Cut(agents[0], " grpc-")
	return own
}
