package auth

import (
	"crypto/x509/pkix"
	"errors"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/record"
)

func TestAClaimHoldsAsLongAsItsCredential(t *testing.T) {
	withLogins(t, func(t *testing.T, l *logins) {
		other := NewAuthenticator(l.methods, l.current.Load, nil)
		password := stranger.As(l.mustLogIn(SCRAMSHA512, "alice", "right")).Claim()
		certificate := stranger.As(l.Certificate(stranger, verified(pkix.Name{CommonName: "bob"}))).Claim()
		for _, claim := range []Claim{password, certificate} {
			if s, err := other.Resume(claim, 0); err != nil || s.Principal != claim.Principal {
				t.Errorf("%s gave %v, %v", claim.Principal, s, err)
			}
		}
		l.put("alice", "right", credential.Mechanisms()...)
		time.Sleep(time.Hour)
		for _, claim := range []Claim{password, certificate, stranger.Claim(), {Principal: "User:alice"}} {
			if _, err := other.Resume(claim, 0); !errors.Is(err, errcode.SASLAuthenticationFailed) {
				t.Errorf("%+v gave %v, want a refusal", claim, err)
			}
		}
		if _, err := other.Resume(password, l.current.Load().Version()+1); !errors.Is(err, errcode.BrokerNotAvailable) {
			t.Errorf("a broker that is behind gave %v", err)
		}
	})
}

func TestOnlyItsOwnerWritesUnderAReservedProducer(t *testing.T) {
	alice, bob := &Caller{Principal: User("alice")}, &Caller{Principal: User("bob")}
	for _, issued := range []record.ProducerID{0, 7, issuedMask} {
		reserved := alice.Principal.Reserve(issued)
		if reserved&issuedMask != issued || alice.CheckProducer(reserved) != nil || bob.CheckProducer(issued) != nil {
			t.Errorf("%d, reserved as %d, was changed or refused", issued, reserved)
		}
		for _, c := range []*Caller{bob, stranger, nil} {
			if c.CheckProducer(reserved) == nil {
				t.Errorf("%v may write under %d", c, reserved)
			}
		}
	}
	// The marks are in the logs and in publisher ids, so they must never change.
	if got := alice.Principal.Reserve(7); got != 0x6f49800000000007 {
		t.Errorf("alice's 7 is %#x", got)
	}
}
