package integration

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	grpcmetadata "google.golang.org/grpc/metadata"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func (a account) dialGRPC(broker id.Node, config *tls.Config) *grpc.ClientConn {
	a.t.Helper()
	conn, err := grpc.NewClient(a.node(broker).GRPC, grpc.WithTransportCredentials(credentials.NewTLS(config)))
	must(a.t, err)
	a.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (a account) basic(password string) context.Context {
	return grpcmetadata.AppendToOutgoingContext(testContext(a.t),
		"authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(a.name+":"+password)))
}

func (a account) logInPlain(conn *grpc.ClientConn, user, password string) error {
	stream, err := sluicev1.NewLoginServiceClient(conn).Login(testContext(a.t))
	must(a.t, err)
	must(a.t, stream.Send(&sluicev1.LoginRequest{Mechanism: "PLAIN", Message: []byte("\x00" + user + "\x00" + password)}))
	_, err = stream.Recv()
	return err
}

func TestLoginByHeaderHoldsForItsCallOnly(t *testing.T) {
	t.Parallel()
	a := newAccount(sharedSecureCluster(t))
	// Far more than a stranger may send, as the first call on its connection.
	large := &sluicev1.MetadataRequest{Topics: []string{strings.Repeat("t", 1<<20)}}
	ask := func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := sluicev1.NewLogServiceClient(conn).Metadata(ctx, large)
		return err
	}
	conn := a.dialGRPC(1, a.Security().TLS())
	must(t, ask(a.basic(loginPassword), conn))
	grpcWantStatus(t, ask(testContext(t), conn), codes.Unauthenticated, errcode.SASLAuthenticationFailed, "only clients that authenticate")
	for _, config := range []*tls.Config{a.Security().TLS(), a.clientCertificate(a.name, time.Time{})} {
		grpcWantStatus(t, ask(a.basic("guess"), a.dialGRPC(1, config)), codes.Unauthenticated, errcode.SASLAuthenticationFailed, "password is wrong")
	}
}

func TestLoginHoldsForItsConnectionOnly(t *testing.T) {
	t.Parallel()
	a, ctx := newAccount(sharedSecureCluster(t)), testContext(t)
	own, other := a.dialGRPC(1, a.Security().TLS()), a.dialGRPC(1, a.Security().TLS())
	must(t, a.logInPlain(own, a.name, loginPassword))
	_, err := sluicev1.NewLogServiceClient(own).Metadata(ctx, &sluicev1.MetadataRequest{})
	must(t, err)
	grpcWantStatus(t, a.logInPlain(own, a.Security().Admin, a.Security().Password), codes.FailedPrecondition, errcode.IllegalSASLState, "open another")

	_, err = sluicev1.NewLogServiceClient(other).Metadata(ctx, &sluicev1.MetadataRequest{})
	grpcWantStatus(t, err, codes.Unauthenticated, errcode.SASLAuthenticationFailed, "only clients that authenticate")
	_, err = healthv1.NewHealthClient(other).Check(ctx, &healthv1.HealthCheckRequest{})
	must(t, err)
}

func TestLoginEndsIdleGRPCStreamsAndConnections(t *testing.T) {
	t.Parallel()
	a, ctx := newAccount(sharedSecureCluster(t)), testContext(t)
	idle := a.dialGRPC(a.leader, a.Security().TLS())
	must(t, a.logInPlain(idle, a.name, loginPassword))
	log := sluicev1.NewLogServiceClient(a.dialGRPC(a.leader, a.Security().TLS()))
	produce, err := log.Produce(a.basic(loginPassword))
	must(t, err)
	grpcProducer{produce, t, a.topic}.write(0, grpcBatch("one"))
	fetch, err := log.Fetch(a.basic(loginPassword))
	must(t, err)
	must(t, fetch.Send(&sluicev1.FetchRequest{Open: []*sluicev1.OpenCursor{{Cursor: 1, TopicId: a.topic.GetId(), CreditBytes: 1 << 20}}}))
	_, err = fetch.Recv()
	must(t, err)

	must(t, a.admin.DeleteUser(ctx, a.name))
	for err == nil {
		_, err = fetch.Recv()
	}
	grpcWantStatus(t, err, codes.Unauthenticated, errcode.SASLAuthenticationFailed, "was removed")
	_, err = produce.Recv()
	grpcWantStatus(t, err, codes.Unauthenticated, errcode.SASLAuthenticationFailed, "was removed")
	if !idle.WaitForStateChange(ctx, connectivity.Ready) {
		t.Error("the idle connection is still open")
	}
}
