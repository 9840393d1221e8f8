package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
)

// Client holds the connections to one cluster. A program needs only one, for any number of producers and consumers.
type Client struct {
	cluster  *cluster.Cluster
	id       string
	logger   *slog.Logger
	observer *observer

	mu    sync.Mutex
	users map[user]struct{} // nil once closed
}

// user is something that works through a client, and must be closed before it.
type user interface{ closeWithClient() error }

// Option is a setting of a [Client]. Later options override earlier ones.
type Option interface{ applyToClient(*cluster.Config) error }

type option func(*cluster.Config)

func (o option) applyToClient(c *cluster.Config) error { o(c); return nil }

// WithBrokers gives the gRPC addresses, as host:port, at which the cluster is first looked for. Any one that
// answers is enough, so name several. The default is the three brokers of `sluice dev`.
func WithBrokers(addresses ...string) Option {
	return option(func(c *cluster.Config) { c.Seeds = slices.Clone(addresses) })
}

// WithClientID names this program to the brokers, as its gRPC user agent. Quotas may go by it. The default is "sluice-go".
func WithClientID(id string) Option { return option(func(c *cluster.Config) { c.ClientID = id }) }

// WithConnectTimeout bounds the search for a broker that answers, after which a call fails with
// [ErrUnreachable]. The default is 5 s. Where nothing listens at all, calls fail at once.
func WithConnectTimeout(d time.Duration) Option {
	return option(func(c *cluster.Config) { c.ConnectTimeout = d })
}

// WithDialer replaces the way in which connections are made, as for a proxy. The default dials TCP directly.
func WithDialer(dial func(ctx context.Context, address string) (net.Conn, error)) Option {
	return option(func(c *cluster.Config) { c.Dial = dial })
}

// WithLogger receives warnings about what no call can report, such as a partition that stays unreadable. By
// default nothing is logged. The logger must not call the client.
func WithLogger(l *slog.Logger) Option { return option(func(c *cluster.Config) { c.Logger = l }) }

func defaultClientConfig() cluster.Config {
	return cluster.Config{
		Seeds:          []string{"127.0.0.1:7071", "127.0.0.1:7072", "127.0.0.1:7073"},
		ClientID:       "sluice-go",
		ConnectTimeout: 5 * time.Second,
		Mechanism:      string(SCRAMSHA256),
	}
}

// New returns a client. It fails only for a bad option: connections are made when they are first needed.
func New(options ...Option) (*Client, error) {
	config := defaultClientConfig()
	for _, o := range options {
		if err := o.applyToClient(&config); err != nil {
			return nil, err
		}
	}
	if err := checkClientConfig(config); err != nil {
		return nil, err
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.Dial == nil {
		config.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	observer := newObserver(options, config.Logger)
	config.Observer = observer.ofConnections()
	return &Client{cluster: cluster.New(config), id: config.ClientID, logger: config.Logger, observer: observer, users: map[user]struct{}{}}, nil
}

func checkClientConfig(config cluster.Config) error {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	switch {
	case len(config.Seeds) == 0:
		return errcode.New(errcode.InvalidConfig, "no broker is named: give at least one gRPC address, as host:port")
	case config.ConnectTimeout <= 0:
		return errcode.New(errcode.InvalidConfig, "the connect time-out is %v, and must be above 0", config.ConnectTimeout)
	case strings.ContainsFunc(config.ClientID, unprintable):
		return errcode.New(errcode.InvalidConfig, "client.id %q must be printable ASCII", config.ClientID)
	}
	for _, address := range config.Seeds {
		_, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || strings.ContainsFunc(address, unprintable) {
			return errcode.New(errcode.InvalidConfig, "%q is not a broker's address: write it as host:port, such as 127.0.0.1:7071", address)
		}
	}
	return checkLogin(config)
}

// Close closes the client's producers, consumers and readers, and then its connections. It waits for the result of
// every record, which takes at most the delivery time-out; to wait less, call [Producer.Close] first.
func (c *Client) Close() error {
	c.mu.Lock()
	users := slices.Collect(maps.Keys(c.users))
	c.users = nil
	c.mu.Unlock()
	failures := make([]error, len(users))
	var closing sync.WaitGroup
	for i, u := range users {
		closing.Go(func() { failures[i] = u.closeWithClient() })
	}
	closing.Wait()
	c.cluster.Close()
	c.observer.close()
	return errors.Join(failures...)
}

// adopt makes the client responsible for closing u. If the client is closed, it closes u at once.
func (c *Client) adopt(u user) error {
	c.mu.Lock()
	open := c.users != nil
	if open {
		c.users[u] = struct{}{}
	}
	c.mu.Unlock()
	if open {
		return nil
	}
	return errors.Join(fmt.Errorf("the client is %w", ErrClosed), u.closeWithClient())
}

func (c *Client) disown(u user) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.users, u)
}
