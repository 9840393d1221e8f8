package grpcapi

import (
	"context"
	"net"
	"reflect"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/errcode"
)

// meters puts a [meter] on each connection and, as gRPC's handler of statistics, a [tally] on each call.
type meters struct {
	clients *limit.Clients
	// byAddress finds a meter by the identity of its connection's local address, of which each has its own copy.
	byAddress sync.Map
	methods   map[string]*countedMethod
}

type meteredListener struct {
	net.Listener
	meters *meters
}

func (l meteredListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.meters.open(socket), nil
}

// tally tells a connection's meter of the messages of one call.
type tally struct {
	meter  *meter
	stream streamID
	// early is the size of a unary call's request, which is received before the stream is known.
	early int
	// If keeps is set, a request counts against the budget until the handler calls release. kept is its size.
	keeps bool
	kept  int
	call  countedCall
}

type tallyKey struct{}

func tallyOf(ctx context.Context) *tally {
	t, _ := ctx.Value(tallyKey{}).(*tally)
	return t
}

func (*meters) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (*meters) HandleConn(context.Context, stats.ConnStats) {}

func (ms *meters) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	t := &tally{call: countedCall{method: ms.methods[info.FullMethodName]}}
	if from, ok := peer.FromContext(ctx); ok {
		found, _ := ms.byAddress.Load(from.LocalAddr)
		t.meter, _ = found.(*meter)
	}
	return context.WithValue(ctx, tallyKey{}, t)
}

func (*meters) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch e := event.(type) {
	case *stats.InPayload:
		t := tallyOf(ctx)
		if t.call.received(); t.stream == 0 {
			t.early += e.WireLength
		} else if t.keeps {
			t.kept += e.WireLength
		} else {
			t.meter.delivered(t.stream, e.WireLength)
		}
	case *stats.OutPayload:
		t := tallyOf(ctx)
		if t.call.sent(e.Payload); t.stream != 0 {
			t.meter.queued(t.stream, e.WireLength)
		}
	case *stats.End:
		tallyOf(ctx).call.ended(e)
	}
}

// release stops counting the requests that were kept. It is for the goroutine that receives.
func (t *tally) release() {
	t.meter.delivered(t.stream, t.kept)
	t.kept = 0
}

// beginTally ties a call to its stream, before its handler runs.
func beginTally(ctx context.Context) (*meter, error) {
	t := tallyOf(ctx)
	if t.meter == nil {
		return nil, errcode.New(errcode.BrokerNotAvailable, "the connection has been closed")
	}
	// gRPC has no method for a stream's id. If a later version moves the field, every call fails here, and so every test.
	id := reflect.Indirect(reflect.ValueOf(grpc.ServerTransportStreamFromContext(ctx))).FieldByName("id")
	if !id.CanUint() {
		return nil, errcode.New(errcode.UnknownServerError, "the broker was built with a version of gRPC whose streams it cannot meter")
	}
	t.stream = streamID(id.Uint())
	t.meter.delivered(t.stream, t.early)
	return t.meter, nil
}
