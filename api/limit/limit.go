// Package limit bounds what clients can make a broker hold: connections, and the memory of requests that are arriving
// and of replies that are leaving. Both doors share one [Clients].
//
// While memory is plentiful, a peer may be as slow as it likes. When it is short, whoever holds some and does not move
// it is closed, and small requests and replies go before large ones. The ordinary path takes no shared lock.
package limit

import (
	"cmp"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/warnings"
	"github.com/sluicemq/sluice/internal/wire"
)

// The defaults of [Config].
const (
	DefaultConnections      = 20_000
	DefaultConnectionsPerIP = 10_000
	DefaultRequestBytes     = 128 << 20
	DefaultReplyBytes       = 256 << 20
	DefaultIdleTimeout      = 10 * time.Minute
)

// How long a holder may fail to keep its pace while memory is short. Replies have longer, because a socket takes them
// in lumps.
const (
	RequestGrace = time.Second
	ReplyGrace   = 3 * time.Second
)

// Config holds the limits. A zero field takes its default.
type Config struct {
	Logger *slog.Logger
	// Connections is max.connections, and ConnectionsPerIP is max.connections.per.ip.
	Connections, ConnectionsPerIP int
	// RequestBytes is queued.max.request.bytes, and ReplyBytes is queued.max.response.bytes.
	RequestBytes, ReplyBytes int
	// IdleTimeout is connections.max.idle.ms.
	IdleTimeout time.Duration
}

// Clients is what all of a broker's clients hold.
type Clients struct {
	// Requests is the memory for requests.
	Requests *Budget
	// Senders knows who has that memory, for a door whose readers cannot watch their own pace.
	Senders *Ledger
	// Replies knows who has yet to take which replies.
	Replies *Ledger
	// Warnings is for what is refused or closed.
	Warnings *warnings.Log

	config Config
	lent   chan struct{}

	mu          sync.Mutex
	connections int
	hosts       map[netip.Addr]*Host
}

// New returns limits that are in force at once, except that nobody is closed for slowness before [Clients.Run].
func New(config Config) *Clients {
	config.Connections = cmp.Or(config.Connections, DefaultConnections)
	config.ConnectionsPerIP = cmp.Or(config.ConnectionsPerIP, DefaultConnectionsPerIP)
	config.RequestBytes = cmp.Or(config.RequestBytes, DefaultRequestBytes)
	config.ReplyBytes = cmp.Or(config.ReplyBytes, DefaultReplyBytes)
	config.IdleTimeout = cmp.Or(config.IdleTimeout, DefaultIdleTimeout)
	c := &Clients{
		Requests: NewBudget(config.RequestBytes), config: config, hosts: map[netip.Addr]*Host{}, lent: make(chan struct{}, 1),
		Warnings: warnings.New(cmp.Or(config.Logger, slog.New(slog.DiscardHandler))),
	}
	// Each ceiling leaves room for the largest messages, however small the budget is.
	c.Senders = &Ledger{
		ceiling: int64(config.RequestBytes) + 2*wire.MaxMessageSize, grace: RequestGrace,
		short: c.Requests.Contended, slow: ErrSlowSender, greedy: ErrGreedySender, lent: c.lent,
	}
	c.Replies = &Ledger{
		limit: int64(config.ReplyBytes), ceiling: int64(config.ReplyBytes) + 2*wire.MaxMessageSize, grace: ReplyGrace,
		slow: ErrSlowReader, greedy: ErrGreedyReader, lent: c.lent,
	}
	c.Replies.short = func() bool { return c.Replies.used.Load() > c.Replies.limit/2 }
	return c
}

// IdleTimeout is how long a connection may go without a request or an open call.
func (c *Clients) IdleTimeout() time.Duration { return c.config.IdleTimeout }

// Run closes the connections that sit on memory which others need, until stop is closed. It sleeps while nobody holds any.
func (c *Clients) Run(stop <-chan struct{}) {
	for {
		select {
		case <-c.lent:
		case <-stop:
			return
		}
		for inUse := true; inUse; {
			select {
			case <-time.After(SweepInterval):
			case <-stop:
				return
			}
			senders, readers := c.Senders.sweep(), c.Replies.sweep()
			inUse = senders || readers
		}
	}
}
