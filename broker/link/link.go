package link

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// After a round of all controllers, the link pauses for a time that doubles between these bounds.
	shortestPause, longestPause = 10 * time.Millisecond, 100 * time.Millisecond
	// complaintInterval is how often a broker logs that it has no controller.
	complaintInterval = 10 * time.Second
)

// Host is the broker that a link speaks for. No method may wait for the disk or for a replica.
type Host interface {
	Status(now time.Time) Status
	// Hear is called for each piece of news, in order. An error is the end of the link.
	Hear(news News) error
	// Requests returns the next message of partition requests that is due, or nil.
	Requests(now time.Time) *clusterv1.PartitionRequests
	RequestsReady() <-chan struct{}
}

// Config is what a [Link] needs.
type Config struct {
	Register *clusterv1.Register
	Host     Host
	// Holdings lists the broker's logs, for a controller whose metadata was restored.
	Holdings func() *clusterv1.Holdings
	// Controllers returns the peer addresses of the controllers that are known now.
	Controllers func() []string
	Dial        func(ctx context.Context, address string) (net.Conn, error)
	Logger      *slog.Logger
}

// Link keeps a broker's stream to the active controller open.
type Link struct {
	config  Config
	timeout time.Duration
	nudge   chan struct{}

	mu      sync.Mutex
	session *Session
	active  *controller   // nil unless a stream is registered
	changed chan struct{} // closed when active changes
}

// New returns a link that does nothing until it is run.
func New(config Config) *Link {
	session := NewSession(time.Now(), config.Register)
	return &Link{config: config, timeout: session.timeout, session: session, nudge: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Image returns the newest image that has arrived.
func (l *Link) Image() *metadata.Image {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session.Image()
}

// Epoch returns the broker epoch of the last registration.
func (l *Link) Epoch() id.BrokerEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session.Epoch()
}

// Nudge makes the link look at its host's status now.
func (l *Link) Nudge() {
	select {
	case l.nudge <- struct{}{}:
	default:
	}
}

// fatal marks an error after which the broker cannot go on.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// Run keeps the broker registered until ctx ends. It fails only if the cluster will not have this broker.
func (l *Link) Run(ctx context.Context) error {
	var last string // the controller that served last
	complained := time.Now()
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		// The one that has just failed us comes last, as it may be hanging.
		queue := slices.Clone(l.config.Controllers())
		if i := slices.Index(queue, last); i >= 0 {
			queue = append(slices.Delete(queue, i, i+1), last)
		}
		err := errors.New("none has been found through the seeds")
		var refusal error // a reason from an active controller says more than a redirection or a closed port
		for tries := 2 * len(queue); len(queue) > 0 && tries > 0; tries-- {
			address := queue[0]
			queue = queue[1:]
			var served bool
			served, err = l.serve(ctx, address)
			if ctx.Err() != nil {
				return nil
			}
			rejection, _ := errors.AsType[*Rejection](err)
			if _, isFatal := errors.AsType[fatal](err); isFatal || rejection != nil && rejection.Final() {
				return err
			}
			if served {
				l.config.Logger.Info("the stream to the controller ended", "address", address, "cause", err)
				last, pause, complained = address, shortestPause/2, time.Now()
				break
			}
			if rejection != nil && rejection.Active == "" {
				refusal = err
			}
			if rejection != nil && rejection.Active != "" && rejection.Active != last && rejection.Active != address {
				queue = slices.Insert(queue, 0, rejection.Active)
			}
		}
		if time.Since(complained) > complaintInterval {
			complained = time.Now()
			l.config.Logger.Warn("no active controller can be reached", "cause", cmp.Or(refusal, err))
		}
		l.config.Host.Status(time.Now()) // the disk is watched also while there is no stream
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// serve runs one stream to its end, and reports whether the controller had accepted it.
func (l *Link) serve(ctx context.Context, address string) (served bool, err error) {
	c, err := l.connect(ctx, address)
	if err != nil {
		return false, err
	}
	defer c.close()
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, c.close)()
	opening := time.AfterFunc(l.timeout, c.close)
	stream, err := c.Session(ctx)
	opening.Stop()
	if err != nil {
		return false, err
	}

	status := l.config.Host.Status(time.Now())
	l.mu.Lock()
	register, owesHoldings := l.session.Open(time.Now(), status), l.session.owesHoldings
	l.mu.Unlock()
	if owesHoldings {
		register.GetRegister().Holdings = l.config.Holdings()
	}
	_ = stream.Send(register) // a failure shows in Recv, with its cause

	group.Go(func() error { return l.receive(c, stream) })
	group.Go(func() error { return l.beat(ctx, stream) })
	err = group.Wait()
	return l.setActive(nil) != nil, err
}

type sessionStream = clusterv1.ControlService_SessionClient

func (l *Link) receive(c *controller, stream sessionStream) error {
	for {
		resp, err := stream.Recv()
		if err != nil {
			return err
		}
		l.mu.Lock()
		news, err := l.session.Receive(time.Now(), resp)
		l.mu.Unlock()
		if err != nil {
			return err
		}
		if err := l.config.Host.Hear(news); err != nil {
			return fatal{err}
		}
		if !news.Joined.IsZero() {
			l.setActive(c)
			l.Nudge()
		}
	}
}

// beat sends heartbeats and partition requests. A failed send is left for receive to report.
func (l *Link) beat(ctx context.Context, stream sessionStream) error {
	ticker := time.NewTicker(l.timeout / heartbeatsPerTimeout)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-l.nudge:
		case <-l.config.Host.RequestsReady():
		case <-ctx.Done():
			return ctx.Err()
		}
		now := time.Now()
		status := l.config.Host.Status(now)
		l.mu.Lock()
		heartbeat, err := l.session.Tick(now, status)
		registered := l.session.Registered()
		l.mu.Unlock()
		if err != nil {
			return err
		}
		if heartbeat != nil {
			l.send(stream, heartbeat)
		}
		for registered {
			requests := l.config.Host.Requests(now)
			if requests == nil {
				break
			}
			l.send(stream, &clusterv1.SessionRequest{Message: &clusterv1.SessionRequest_Partitions{Partitions: requests}})
		}
	}
}

// send ends the stream if a controller that has stopped reading makes it wait.
func (l *Link) send(stream sessionStream, req *clusterv1.SessionRequest) {
	if c, _ := l.current(); c != nil {
		defer time.AfterFunc(l.timeout/2, c.close).Stop()
	}
	_ = stream.Send(req)
}

func (l *Link) setActive(c *controller) (before *controller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before = l.active; before != c {
		close(l.changed)
		l.active, l.changed = c, make(chan struct{})
	}
	return before
}

// current returns the active controller or nil, and a channel that is closed when that changes.
func (l *Link) current() (*controller, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active, l.changed
}
