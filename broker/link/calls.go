package link

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// electionWait is how long a change waits for a controller to become active, if none is.
const electionWait = 4 * time.Second

// controller is one connection to one controller. It is never dialled again.
type controller struct {
	clusterv1.ControlServiceClient
	close func()
}

func (l *Link) connect(ctx context.Context, address string) (*controller, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout/4)
	defer cancel()
	conn, err := l.config.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	once := make(chan net.Conn, 1)
	once <- conn
	close(once)
	client, err := grpc.NewClient("passthrough:///controller",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if conn, ok := <-once; ok {
				return conn, nil
			}
			return nil, errors.New("the connection has ended")
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // the peer network decides on security
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(metadata.MaxEntrySize)),
	)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &controller{clusterv1.NewControlServiceClient(client), func() { _, _ = conn.Close(), client.Close() }}, nil
}

// Change asks the active controller for a change, and goes on to its successor if it fails meanwhile.
// [errcode.RequestTimedOut] means that the change may have been made; every other error, that it was not.
func (l *Link) Change(ctx context.Context, req *clusterv1.ChangeRequest) (*clusterv1.ChangeResponse, error) {
	unknown := false
	for patience := time.After(electionWait); ; {
		c, changed := l.current()
		var again <-chan time.Time
		if c != nil {
			resp, err := c.Change(ctx, req)
			if err == nil && resp.GetError() == nil {
				return resp, nil
			}
			switch code := errcode.Code(resp.GetError().GetCode()); {
			case err != nil || code == errcode.RequestTimedOut:
				unknown = !req.GetValidateOnly()
			case code == errcode.NotController:
			case unknown:
				return resp, errcode.New(errcode.RequestTimedOut,
					"the controller failed during the change, which may have been made; a second try was refused: %s",
					resp.GetError().GetMessage())
			default:
				return resp, errorOf(resp.GetError())
			}
			again = time.After(longestPause)
		}
		select {
		case <-changed:
			continue
		case <-again:
			continue
		case <-patience:
		case <-ctx.Done():
		}
		if unknown {
			return nil, errcode.New(errcode.RequestTimedOut, "no controller confirmed the change, which may have been made")
		}
		return nil, errNoController
	}
}

var errNoController = errcode.New(errcode.NoController, "no controller is active, or this broker cannot reach it")

// Quorum returns the Raft group as the active controller sees it.
func (l *Link) Quorum(ctx context.Context) (*clusterv1.QuorumResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout/2)
	defer cancel()
	if c, _ := l.current(); c != nil {
		if resp, err := c.Quorum(ctx, &clusterv1.QuorumRequest{}); err == nil {
			return resp, nil
		}
	}
	return nil, errNoController
}

// Releases returns what each controller supports. The active one asks the others, and waits a little for each.
func (l *Link) Releases(ctx context.Context) (*clusterv1.ReleasesResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, electionWait)
	defer cancel()
	if c, _ := l.current(); c != nil {
		if resp, err := c.Releases(ctx, &clusterv1.ReleasesRequest{}); err == nil {
			return resp, nil
		}
	}
	return nil, errNoController
}

// Survey is [Link.Quorum] with what each controller has just said of itself. It waits for an election to end.
func (l *Link) Survey(ctx context.Context) (*clusterv1.QuorumResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, electionWait)
	defer cancel()
	for {
		c, changed := l.current()
		if c != nil {
			if resp, err := c.Quorum(ctx, &clusterv1.QuorumRequest{Survey: true}); err == nil && resp.GetActive() >= 0 {
				return resp, nil
			}
		}
		select {
		case <-changed:
		case <-time.After(longestPause):
		case <-ctx.Done():
			return nil, errNoController
		}
	}
}
