package grpcapi

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/metadata"
)

func TestStrangerIsHeldToItsBytesAndTime(t *testing.T) {
	for name, want := range map[string]time.Duration{"silent": auth.LoginTimeout, "talkative": auth.LoginTimeout, "refused": partingTime} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := &gate{authenticator: auth.NewAuthenticator(auth.Methods{Certificates: true}, metadata.Empty, nil)}
				near, far := net.Pipe()
				c, began := g.receive(near), time.Now()
				defer c.Close()
				wantRead, wantErr := int64(0), io.ErrClosedPipe
				if name != "silent" {
					wantRead, wantErr = maxStrangerBytes, errStranger
					go func() { _, _ = far.Write(make([]byte, 1<<20)) }()
				}
				if name == "refused" {
					c.markRefused()
				}
				if read, err := io.Copy(io.Discard, c); read != wantRead || !errors.Is(err, wantErr) || time.Since(began) != want {
					t.Errorf("read %d bytes in %v, and then: %v", read, time.Since(began), err)
				}
			})
		})
	}
}
