package cluster

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
)

// Observer is told of connections. Its functions may be nil, and must not wait.
type Observer struct {
	Connected    func(address string, took time.Duration, err error)
	Disconnected func(address string, age time.Duration)
}

func (c *Conn) observerOptions() []grpc.DialOption {
	if o := c.cluster.config.Observer; o.Connected == nil && o.Disconnected == nil {
		return nil
	}
	return []grpc.DialOption{grpc.WithStatsHandler(lifetimes{c})}
}

// connected reports how the latest dial has ended, unless it was called off.
func (c *Conn) connected(err error) {
	if tell := c.cluster.config.Observer.Connected; tell != nil && !errors.Is(err, context.Canceled) {
		tell(c.address, time.Since(*c.dialled.Load()), err)
	}
}

// lifetimes learns from gRPC when a connection begins and ends. A wrapper around the socket would hide it from
// gRPC, which sets options on it.
type lifetimes struct{ conn *Conn }

type beganKey struct{}

func (lifetimes) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return context.WithValue(ctx, beganKey{}, time.Now())
}

func (l lifetimes) HandleConn(ctx context.Context, event stats.ConnStats) {
	switch event.(type) {
	case *stats.ConnBegin:
		l.conn.connected(nil)
	case *stats.ConnEnd:
		if tell := l.conn.cluster.config.Observer.Disconnected; tell != nil {
			began, _ := ctx.Value(beganKey{}).(time.Time)
			tell(l.conn.address, time.Since(began))
		}
	}
}

func (lifetimes) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (lifetimes) HandleRPC(context.Context, stats.RPCStats) {}
