package grpcapi

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/sluicemq/sluice/api/limit"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func TestOneAddressCannotKeepOthersFromLoggingIn(t *testing.T) {
	const login = sluicev1.LoginService_Login_FullMethodName
	// The gate is never ready, so a call with a password waits for its check.
	for name, method := range map[string]string{"public": login, "with a password": sluicev1.LogService_Metadata_FullMethodName} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := &gate{authenticator: auth.NewAuthenticator(auth.Methods{Mechanisms: auth.Mechanisms()}, metadata.Empty, nil)}
				ctx, hangUp := context.WithCancel(grpcmetadata.NewIncomingContext(t.Context(), grpcmetadata.Pairs("authorization", "Basic")))
				connect := func(host *limit.Host) context.Context {
					near, _ := net.Pipe()
					c := g.receive(near)
					c.host = host
					t.Cleanup(func() { _ = c.Close() })
					return peer.NewContext(ctx, &peer.Peer{Addr: c.remote})
				}
				var calls sync.WaitGroup
				var open atomic.Int32
				crowd := new(limit.Host)
				for range maxStrangerCalls / maxPublicCalls {
					from := connect(crowd)
					for range maxPublicCalls {
						calls.Go(func() {
							open.Add(1)
							defer open.Add(-1)
							_ = g.pass(from, method, func(context.Context, *auth.Session) error { <-ctx.Done(); return nil })
						})
					}
				}
				synctest.Wait()
				err := g.pass(connect(new(limit.Host)), login, func(context.Context, *auth.Session) error { return nil })
				if err != nil || open.Load() > maxStrangerCallsPerHost {
					t.Errorf("one address has %d calls open, and a login from another gets %v", open.Load(), err)
				}
				hangUp()
				calls.Wait()
				if own, all := crowd.Strangers.Load(), g.strangerCalls.Load(); own != 0 || all != 0 {
					t.Errorf("%d and %d calls are still counted", own, all)
				}
			})
		})
	}
}
