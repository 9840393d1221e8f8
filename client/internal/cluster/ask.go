package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	// hedgeDelay is how long a broker may stay silent before the next one is asked as well.
	hedgeDelay = 100 * time.Millisecond
	// callTimeout bounds a call to a broker that has just shown that it answers.
	callTimeout = 30 * time.Second
	// maxNamed bounds the brokers that one error lists.
	maxNamed = 5
)

// Call is one request on a connection.
type Call[T any] func(context.Context, *Conn) (T, error)

// Ask makes a call that is safe to repeat, at as many brokers as it takes to get an answer.
func Ask[T any](ctx context.Context, c *Cluster, call Call[T]) (T, error) {
	answer, _, err := race(ctx, c, call)
	return answer, err
}

// Tell makes a call exactly once, at a broker that has just answered and has this client's earlier changes.
func Tell[T any](ctx context.Context, c *Cluster, call Call[T]) (answer T, err error) {
	_, address, err := c.metadata(ctx, &sluicev1.MetadataRequest{})
	if err != nil {
		return answer, err
	}
	return At(ctx, c, address, call)
}

// At makes a call at one broker.
func At[T any](ctx context.Context, c *Cluster, address string, call Call[T]) (answer T, err error) {
	conn, err := c.Connect(address)
	if err != nil {
		return answer, err
	}
	defer conn.Release()
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err = call(bounded, conn)
	if err != nil && hasEnded(ctx) {
		return answer, fmt.Errorf("the broker at %s has not answered: %w", address, ctx.Err())
	}
	return answer, conn.Explain(err)
}

// hasEnded reports whether ctx has ended, and waits for that if its deadline has passed. The broker is told the
// deadline too, and may end a call before the context's own timer has run.
func hasEnded(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}

type reply[T any] struct {
	from   int
	answer T
	err    error
}

// race asks the candidates one after another, without waiting long for any, and returns the first answer and
// who gave it. It fails at once if nothing listens anywhere, and keeps asking brokers that are starting up.
func race[T any](parent context.Context, c *Cluster, call Call[T]) (answer T, address string, err error) {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithTimeout(parent, c.config.ConnectTimeout)
	defer cancel()

	addresses := c.candidates()
	failures := make([]error, len(addresses))
	replies := make(chan reply[T], len(addresses))
	ask := func(i int, after time.Duration) {
		calls.Go(func() {
			r := reply[T]{from: i}
			if after > 0 {
				_ = c.Await(ctx, nil, after) // the call then fails for the same reason
			}
			r.answer, r.err = At(ctx, c, addresses[i], call)
			replies <- r
		})
	}
	hedge := time.NewTimer(hedgeDelay)
	defer hedge.Stop()
	for asked, open := 0, 0; ; {
		if asked < len(addresses) {
			ask(asked, 0)
			asked, open = asked+1, open+1
			hedge.Reset(hedgeDelay)
		}
		if open == 0 {
			return answer, "", unreachable(addresses, failures, nil)
		}
		select {
		case <-hedge.C:
		case <-ctx.Done():
			return answer, "", unreachable(addresses[:asked], failures, parent.Err())
		case r := <-replies:
			switch code := errcode.Of(r.err); {
			case r.err != nil && ctx.Err() != nil:
			case code == errcode.BrokerNotAvailable:
				failures[r.from] = r.err
				ask(r.from, hedgeDelay)
			case code == errcode.NetworkException, code == errcode.TLSHandshakeFailed:
				failures[r.from] = r.err
				open--
			default:
				c.prefer(addresses[r.from])
				return r.answer, addresses[r.from], r.err
			}
		}
	}
}

func unreachable(addresses []string, failures []error, interrupted error) error {
	if err := firstTLSFailure(failures); err != nil {
		return err
	}
	var reasons []string
	for i, address := range addresses[:min(len(addresses), maxNamed)] {
		reason := "no answer"
		if broken, ok := errors.AsType[*transportError](failures[i]); ok {
			reason = broken.reason
		} else if failures[i] != nil {
			reason = errcode.Message(failures[i])
		}
		reasons = append(reasons, address+": "+reason)
	}
	if more := len(addresses) - maxNamed; more > 0 {
		reasons = append(reasons, fmt.Sprintf("and %d more", more))
	}
	list := strings.Join(reasons, "; ")
	if interrupted != nil {
		return errcode.New(errcode.BrokerNotAvailable, "%w (%s): %w", ErrUnreachable, list, interrupted)
	}
	return errcode.New(errcode.BrokerNotAvailable,
		"%w (%s). Check that the cluster is running, and that these are its gRPC addresses", ErrUnreachable, list)
}

// candidates returns every address at which a broker may answer, the likeliest first.
func (c *Cluster) candidates() []string {
	c.mu.Lock()
	preferred := c.preferred
	c.mu.Unlock()
	view := c.View()
	var addresses, inactive []string
	for _, b := range view.brokers {
		if !b.active {
			inactive = append(inactive, b.address)
		}
	}
	for _, address := range slices.Concat([]string{preferred}, view.activeAddresses(), c.config.Seeds) {
		if address != "" && !slices.Contains(addresses, address) && !slices.Contains(inactive, address) {
			addresses = append(addresses, address)
		}
	}
	return append(addresses, inactive...)
}

func (c *Cluster) prefer(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.preferred = address
}
