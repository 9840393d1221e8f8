// Package relay carries the checks and markers of transactions between brokers.
//
// A broker has one connection to the peer port of each broker that it has called, and a pipe to itself. Each has
// goroutines of its own, so a frozen peer holds up no other. Calls go one way and answers the other, each message
// after its length as a varint. The package decides nothing: [txn.Courier] says what to send, and to whom.
package relay

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// maxMessage has room for the most calls or answers, each with the longest transactional id in its text.
	maxMessage = txn.MaxCalls * 8 * txn.MaxIDBytes
	// silence is how long a peer may take no bytes, or answer nothing that it was asked, before its connection is closed.
	silence = txn.AnswerTimeout + time.Second
)

// Config is what a [Relay] needs.
type Config struct {
	Node    id.Node
	Service *txn.Service
	Image   func() *metadata.Image
	Dial    func(ctx context.Context, node id.Node, address string) (net.Conn, error)
	Logger  *slog.Logger
}

// Relay is one broker's connections.
type Relay struct {
	config  Config
	opened  chan struct{}
	workers sync.WaitGroup

	mu    sync.Mutex
	lanes map[id.Node]chan struct{}
	fresh []id.Node // have a lane, and no goroutine yet
}

// New returns a relay that does nothing until it is run.
func New(config Config) *Relay {
	return &Relay{config: config, opened: make(chan struct{}, 1), lanes: map[id.Node]chan struct{}{}}
}

// Ready is the [txn.Config.Ready] of the service.
func (r *Relay) Ready(node id.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lanes[node] == nil {
		r.lanes[node], r.fresh = make(chan struct{}, 1), append(r.fresh, node)
		signal(r.opened)
	}
	signal(r.lanes[node])
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Run makes and answers calls until ctx ends. It closes the listener.
func (r *Relay) Run(ctx context.Context, listener net.Listener) {
	defer r.workers.Wait()
	defer listener.Close()
	r.workers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.workers.Go(func() { r.serve(ctx, conn) })
		}
	})
	for {
		select {
		case <-r.opened:
		case <-ctx.Done():
			return
		}
		r.mu.Lock()
		for _, node := range r.fresh {
			ready := r.lanes[node]
			r.workers.Go(func() { r.lane(ctx, node, ready) })
		}
		r.fresh = nil
		r.mu.Unlock()
	}
}

// lane connects to a broker whenever there is something for it. The courier paces the tries.
func (r *Relay) lane(ctx context.Context, node id.Node, ready <-chan struct{}) {
	for {
		select {
		case <-ready:
		case <-ctx.Done():
			return
		}
		err := r.call(ctx, node, ready)
		r.config.Logger.Debug("the connection for transactions has ended", "broker", node, "cause", err)
		r.config.Service.Courier.Lost(time.Now(), node, err)
	}
}

func (r *Relay) addressOf(node id.Node) string {
	if b := r.config.Image().Broker(node); b != nil {
		return b.PeerAddress
	}
	return ""
}

func (r *Relay) dial(ctx context.Context, node id.Node, address string) (net.Conn, error) {
	if node != r.config.Node {
		return r.config.Dial(ctx, node, address)
	}
	near, far := net.Pipe()
	r.workers.Go(func() { r.serve(ctx, far) })
	return near, nil
}

// call sends the courier's messages over one connection, until that fails.
func (r *Relay) call(ctx context.Context, node id.Node, ready <-chan struct{}) error {
	courier, address := r.config.Service.Courier, r.addressOf(node)
	conn, err := r.dial(ctx, node, address)
	if err != nil {
		return err
	}
	var expecting atomic.Bool // something has been sent since the last answer
	receive := func(in *bufio.Reader) error {
		var message clusterv1.TxnAnswers
		if err := read(in, &message); err != nil {
			return err
		}
		err := conn.SetReadDeadline(time.Time{})
		expecting.Store(false)
		courier.Answered(time.Now(), message.GetAnswers()...)
		return err
	}
	send := func() error {
		if now := r.addressOf(node); now != address {
			return fmt.Errorf("it has moved from %s to %s", address, now)
		}
		for message := courier.Next(node); message != nil; message = courier.Next(node) {
			if !expecting.Swap(true) {
				_ = conn.SetReadDeadline(time.Now().Add(silence)) // if the connection is closed, the write says so
			}
			if err := write(conn, message); err != nil {
				return err
			}
		}
		return nil
	}
	return converse(ctx, conn, receive, ready, send)
}

// serve answers the calls on one connection. Its queue of answers is bounded, since a caller that takes none for
// [silence] is dropped.
func (r *Relay) serve(ctx context.Context, conn net.Conn) {
	var mu sync.Mutex
	var answers []*clusterv1.TxnAnswer
	ready := make(chan struct{}, 1)
	answer := func(a *clusterv1.TxnAnswer) {
		mu.Lock()
		answers = append(answers, a)
		mu.Unlock()
		signal(ready)
	}
	receive := func(in *bufio.Reader) error {
		var message clusterv1.TxnCalls
		err := read(in, &message)
		if err == nil {
			r.config.Service.Receive(time.Now(), &message, answer)
		}
		return err
	}
	send := func() error {
		mu.Lock()
		due := answers
		answers = nil
		mu.Unlock()
		for part := range slices.Chunk(due, txn.MaxCalls) {
			if err := write(conn, &clusterv1.TxnAnswers{Answers: part}); err != nil {
				return err
			}
		}
		return nil
	}
	if err := converse(ctx, conn, receive, ready, send); !errors.Is(err, io.EOF) {
		r.config.Logger.Debug("a caller's connection for transactions has ended", "from", conn.RemoteAddr(), "cause", err)
	}
}

// converse drives both directions of a connection until one fails or ctx ends, and closes it.
func converse(ctx context.Context, conn net.Conn, receive func(*bufio.Reader) error, ready <-chan struct{}, send func() error) error {
	group, ctx := errgroup.WithContext(ctx)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	group.Go(func() (err error) {
		for in := bufio.NewReader(conn); err == nil; {
			err = receive(in)
		}
		return err
	})
	group.Go(func() error {
		for {
			if err := send(); err != nil {
				return err
			}
			select {
			case <-ready:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}

func read(in *bufio.Reader, message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxMessage}.UnmarshalFrom(in, message)
}

func write(conn net.Conn, message proto.Message) error {
	frame, err := proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(nil, uint64(proto.Size(message))), message)
	if err == nil {
		err = conn.SetWriteDeadline(time.Now().Add(silence))
	}
	if err == nil {
		_, err = conn.Write(frame)
	}
	return err
}
