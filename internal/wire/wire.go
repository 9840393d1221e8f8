// Package wire is what the gRPC server and the SDK share: the codec, the transport's options, and the way in
// which errors travel.
//
// The bytes on the wire are ordinary protobuf, so either side may be a stock gRPC peer. The two messages that
// carry batches have types of their own here, [ProduceRequest] and [FetchResponse], which are sent without a
// copy of the batches and received with one. Nothing is registered globally.
package wire

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/sluicemq/sluice/record"
)

const (
	// MaxMessageSize bounds every gRPC message. The largest batch fits with room to spare.
	MaxMessageSize = record.MaxBatchSize + 4<<20

	// StreamWindow is the most that a peer can make the other side hold for a stream, beyond the message that it is
	// reading. Fixed windows spare the transport its bandwidth probes.
	StreamWindow     = 4 << 20
	connectionWindow = 16 << 20

	// One system call moves several 16 KiB frames.
	readBufferSize  = 128 << 10
	writeBufferSize = 256 << 10

	// A connection that is silent for pingAfter is pinged, and closed if no answer comes in pingTimeout.
	// gRPC allows a client no shorter pingAfter.
	pingAfter   = 10 * time.Second
	pingTimeout = 10 * time.Second
	// A client that pings more often than this is disconnected.
	minPingInterval = time.Second
)

// DialOptions returns the options of a connection to a broker. Credentials are left to the caller.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultCallOptions(
			grpc.ForceCodecV2(codec{}),
			grpc.MaxCallRecvMsgSize(MaxMessageSize),
			grpc.MaxCallSendMsgSize(MaxMessageSize),
		),
		experimental.WithBufferPool(framePool{}),
		grpc.WithStaticStreamWindowSize(StreamWindow),
		grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithReadBufferSize(readBufferSize),
		grpc.WithWriteBufferSize(writeBufferSize),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout}),
	}
}

// ServerOptions returns the options of a broker's gRPC server that match [DialOptions].
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{boundFields: true}),
		grpc.MaxRecvMsgSize(MaxMessageSize),
		grpc.MaxSendMsgSize(MaxMessageSize),
		experimental.BufferPool(framePool{}),
		grpc.StaticStreamWindowSize(StreamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(readBufferSize),
		grpc.WriteBufferSize(writeBufferSize),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
	}
}

// CloseIdle returns an option, to follow [ServerOptions], that closes a connection which has had no call for that long.
func CloseIdle(after time.Duration) grpc.ServerOption {
	return grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout, MaxConnectionIdle: after})
}
