package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// idleRedial is how often gRPC dials a failed connection that nobody asks for.
const idleRedial = time.Minute

// Conn is a connection to one broker, shared by all who use it.
type Conn struct {
	Log          sluicev1.LogServiceClient
	Admin        sluicev1.AdminServiceClient
	Cluster      sluicev1.ClusterServiceClient
	Group        sluicev1.GroupServiceClient
	Quorum       sluicev1.QuorumServiceClient
	Transactions sluicev1.TransactionServiceClient
	Balance      sluicev1.BalanceServiceClient
	ACLs         sluicev1.ACLServiceClient
	Users        sluicev1.UserServiceClient
	Quotas       sluicev1.QuotaServiceClient
	Stats        sluicev1.StatsServiceClient

	Reassignments sluicev1.ReassignmentServiceClient

	address string
	login   *login // nil without a password
	cluster *Cluster
	channel *grpc.ClientConn
	users   atomic.Int32          // the cluster's table counts as one
	refusal atomic.Pointer[error] // why the last dial failed, if it did

	distrust atomic.Pointer[string]    // why a TLS handshake last failed
	dialled  atomic.Pointer[time.Time] // when the latest dial began
}

// Connect returns the connection to a broker, which the caller must release. It does not wait.
//
// A connection that has failed is replaced, because gRPC would refuse every call on it until its own back-off
// was over. Callers set the pace of dialling.
func (c *Cluster) Connect(address string) (*Conn, error) {
	c.mu.Lock()
	old := c.conns[address]
	conn, err := c.connect(address, old)
	c.mu.Unlock()
	if err == nil && old != nil && old != conn {
		old.Release()
	}
	return conn, err
}

func (c *Cluster) connect(address string, conn *Conn) (*Conn, error) {
	if c.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if conn == nil || conn.channel.GetState() == connectivity.TransientFailure || conn.spent() {
		conn = &Conn{address: address, cluster: c}
		channel, err := grpc.NewClient("passthrough:///"+address, append(slices.Concat(wire.DialOptions(), conn.loginOptions(), conn.observerOptions()),
			grpc.WithTransportCredentials(conn.transport()),
			grpc.WithContextDialer(conn.dial),
			grpc.WithUserAgent(c.config.ClientID),
			grpc.WithDisableRetry(),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: c.config.ConnectTimeout, Multiplier: 2, MaxDelay: idleRedial},
				MinConnectTimeout: c.config.ConnectTimeout,
			}),
		)...)
		if err != nil {
			return nil, conn.Explain(err)
		}
		conn.channel, conn.Log, conn.Admin = channel, sluicev1.NewLogServiceClient(channel), sluicev1.NewAdminServiceClient(channel)
		conn.Cluster = sluicev1.NewClusterServiceClient(channel)
		conn.Group, conn.Transactions = sluicev1.NewGroupServiceClient(channel), sluicev1.NewTransactionServiceClient(channel)
		conn.Balance = sluicev1.NewBalanceServiceClient(channel)
		conn.ACLs = sluicev1.NewACLServiceClient(channel)
		conn.Users = sluicev1.NewUserServiceClient(channel)
		conn.Quotas = sluicev1.NewQuotaServiceClient(channel)
		conn.Stats = sluicev1.NewStatsServiceClient(channel)
		conn.Reassignments = sluicev1.NewReassignmentServiceClient(channel)
		conn.Quorum = sluicev1.NewQuorumServiceClient(channel)
		conn.users.Add(1)
		c.conns[address] = conn
	}
	conn.users.Add(1)
	return conn, nil
}

func (c *Conn) dial(ctx context.Context, _ string) (net.Conn, error) {
	if err := c.mayDial(); err != nil {
		return nil, err
	}
	c.dialled.Store(new(time.Now()))
	conn, err := c.cluster.config.Dial(ctx, c.address)
	if c.refusal.Store(&err); err != nil {
		c.connected(err)
	}
	return conn, err
}

// Release ends the caller's use of the connection.
func (c *Conn) Release() {
	if c.users.Add(-1) == 0 {
		c.close()
	}
}

func (c *Conn) close() { _ = c.channel.Close() } // fails only if it is closed already

// transportError is a failure of the connection, as opposed to an answer from the broker.
type transportError struct{ address, reason string }

func (e *transportError) Error() string {
	return fmt.Sprintf("the connection to the broker at %s failed: %s", e.address, e.reason)
}

// Explain turns the error of a call on this connection into one with an [errcode.Code]. A failure of the
// connection itself is [errcode.NetworkException].
func (c *Conn) Explain(err error) error {
	if err == nil {
		return nil
	}
	if c.cluster.ctx.Err() != nil {
		return ErrClosed
	}
	if err := c.explainLogin(err); err != nil {
		return err
	}
	if answer := wire.ErrorOf(err); answer != nil {
		return ItemError(answer)
	}
	s := status.Convert(err)
	if err := c.explainTLS(s); err != nil {
		return err
	}
	switch s.Code() {
	case codes.DeadlineExceeded:
		return errcode.New(errcode.RequestTimedOut, "the broker at %s has not answered in time", c.address)
	case codes.Unimplemented:
		return errcode.New(errcode.UnsupportedVersion, "the server at %s does not know this call: %s", c.address, s.Message())
	default:
		reason := s.Message()
		if refusal := c.refusal.Load(); refusal != nil && *refusal != nil {
			reason = innermost(*refusal).Error()
		}
		return errcode.New(errcode.NetworkException, "%w", &transportError{c.address, reason})
	}
}

// innermost strips a dial error of the address and the call, which leaves such as "connection refused".
func innermost(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		err = call.Err
	}
	return err
}

// ItemError returns the error that a broker has sent, or nil for none.
func ItemError(e *sluicev1.Error) error {
	if e == nil {
		return nil
	}
	return &errcode.Error{Code: errcode.Code(e.GetCode()), Message: e.GetMessage()}
}

// Misrouted reports whether err says only that the client and the broker disagree on who leads a partition.
// Metadata on its way to one of them settles that within milliseconds.
func Misrouted(err error) bool {
	switch errcode.Of(err) {
	case errcode.NotLeaderOrFollower, errcode.LeaderNotAvailable, errcode.FencedLeaderEpoch, errcode.UnknownLeaderEpoch,
		errcode.LeaderEpochEnded, errcode.UnknownTopicID, errcode.UnknownTopicOrPartition, errcode.OffsetNotAvailable:
		return true
	default:
		return false
	}
}
