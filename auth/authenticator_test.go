package auth

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/xdg-go/scram"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// logins is an authenticator and the users that it sees.
type logins struct {
	*Authenticator
	t       *testing.T
	current atomic.Pointer[metadata.Image]
	log     strings.Builder
}

var stranger = &Caller{Principal: Anonymous}

// withLogins runs a test on a fake clock, with the user alice, whose password is "right".
func withLogins(t *testing.T, test func(*testing.T, *logins)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l := &logins{t: t}
		l.current.Store(metadata.Empty())
		handler := slog.NewTextHandler(&l.log, nil)
		l.Authenticator = NewAuthenticator(Methods{Mechanisms(), true}, l.current.Load, NewAudit(handler, handler))
		l.put("alice", "right", credential.Mechanisms()...)
		test(t, l)
	})
}

// put sets a user's password, or with no mechanisms removes the user.
func (l *logins) put(name, password string, mechanisms ...credential.Mechanism) {
	u := metadata.User{Name: name}
	for _, m := range mechanisms {
		c, err := credential.New(m, password, credential.DefaultIterations)
		if err != nil {
			l.t.Error(err)
		}
		u.Credentials = append(u.Credentials, metadata.Credential{Credential: c, Stamp: id.New[id.Stamp]()})
	}
	edit := l.current.Load().Edit()
	edit.PutUser(u)
	l.current.Store(edit.Image)
}

func (l *logins) begin(m Mechanism) Exchange {
	exchange, err := l.Begin(stranger, m, true)
	if err != nil {
		l.t.Fatal(err)
	}
	return exchange
}

// logIn takes a library's client through an exchange.
func (l *logins) logIn(m Mechanism, user, password string) (*Session, error) {
	exchange := l.begin(m)
	if m == Plain {
		_, s, err := exchange.Step(l.t.Context(), []byte("\x00"+user+"\x00"+password))
		return s, err
	}
	client, _ := map[Mechanism]scram.HashGeneratorFcn{SCRAMSHA256: scram.SHA256, SCRAMSHA512: scram.SHA512}[m].NewClientUnprepped(user, password, "")
	conversation := client.NewConversation()
	var reply []byte
	var s *Session
	for {
		message, err := conversation.Step(string(reply))
		if err != nil {
			l.t.Fatalf("the client refuses %q: %v", reply, err)
		}
		if conversation.Valid() {
			return s, nil
		}
		if reply, s, err = exchange.Step(l.t.Context(), []byte(message)); err != nil {
			return nil, err
		}
	}
}

func (l *logins) mustLogIn(m Mechanism, user, password string) *Session {
	l.t.Helper()
	s, err := l.logIn(m, user, password)
	if err != nil || s.Principal != User(user) || s.Err() != nil {
		l.t.Fatalf("%s as %q gave %v, %v", m, user, s, err)
	}
	return s
}

func (l *logins) audited() string {
	ctx, cancel := context.WithCancel(l.t.Context())
	cancel()
	l.audit.Run(ctx)
	return l.log.String()
}

func wantLoginRefused(t *testing.T, s *Session, err error, text string) {
	t.Helper()
	if s != nil || !errors.Is(err, errcode.SASLAuthenticationFailed) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v and %v, want a refusal with %q", s, err, text)
	}
}

func TestEveryMechanismTakesAnyNameAndPassword(t *testing.T) {
	withLogins(t, func(_ *testing.T, l *logins) {
		name, password := "a,b=2C é"+strings.Repeat("=", 240), "\u00aa ,=:"+strings.Repeat("p", 1000)
		l.put(name, password, credential.Mechanisms()...)
		l.put("only-512", "right", credential.SHA512)
		for _, m := range Mechanisms() {
			l.mustLogIn(m, name, password)
		}
		l.mustLogIn(Plain, "only-512", "right")
	})
}

func TestUnknownUserLooksLikeWrongPassword(t *testing.T) {
	withLogins(t, func(t *testing.T, l *logins) {
		for _, m := range Mechanisms() {
			l.mustLogIn(m, "alice", "right")
			for _, user := range []string{"alice", "nobody"} {
				began := time.Now()
				s, err := l.logIn(m, user, "guess")
				wantLoginRefused(t, s, err, fmt.Sprintf("the user %q or its password is wrong (%s)", user, m))
				if took := time.Since(began); took != failureDelay {
					t.Errorf("%s refused %s after %v", m, user, took)
				}
			}
		}
		if log := l.audited(); strings.Count(log, noSuchUser) != 3 || strings.Count(log, wrongPassword) != 3 || strings.Contains(log, "guess") {
			t.Errorf("the audit log is:\n%s", log)
		}

		other := NewAuthenticator(l.methods, l.current.Load, nil)
		recipe := func(a *Authenticator, m Mechanism, user string) string {
			exchange, _ := a.Begin(stranger, m, false)
			reply, _, _ := exchange.Step(t.Context(), []byte("n,,n="+user+",r=x"))
			_, salt, _ := strings.Cut(string(reply), ",")
			return salt
		}
		known, decoy := recipe(other, SCRAMSHA256, "alice"), recipe(other, SCRAMSHA256, "nobody")
		if len(decoy) != len(known) || !strings.HasSuffix(decoy, ",i=8192") || decoy != recipe(l.Authenticator, SCRAMSHA256, "nobody") ||
			decoy == recipe(other, SCRAMSHA512, "nobody") || decoy == recipe(other, SCRAMSHA256, "nobody2") {
			t.Errorf("the decoy %q can be told from %q", decoy, known)
		}
		edit := l.current.Load().Edit()
		edit.SetDecoyKey("a secret")
		if l.current.Store(edit.Image); decoy == recipe(other, SCRAMSHA256, "nobody") {
			t.Error("the decoy can be worked out without the cluster's secret")
		}
	})
}

func TestFinalMessageMustBelongToItsExchange(t *testing.T) {
	withLogins(t, func(t *testing.T, l *logins) {
		c := l.current.Load().User("alice").Credential(credential.SHA256)
		salted, _ := pbkdf2.Key(sha256.New, "right", c.Salt, c.Iterations, sha256.Size)
		// finish signs whatever final message it is given, with the right password.
		finish := func(final string, meanwhile func()) (*Session, error) {
			exchange := l.begin(SCRAMSHA256)
			reply, _, _ := exchange.Step(t.Context(), []byte("n,,n=alice,r=mine"))
			nonce, _, _ := strings.Cut(string(reply[2:]), ",")
			final = strings.ReplaceAll(final, "NONCE", nonce)
			proof := sign(c.Mechanism, c.StoredKey, "n=alice,r=mine,"+string(reply)+","+final)
			subtle.XORBytes(proof, proof, sign(c.Mechanism, salted, "Client Key"))
			meanwhile()
			_, s, err := exchange.Step(t.Context(), []byte(final+",p="+base64.StdEncoding.EncodeToString(proof)))
			return s, err
		}
		for _, final := range []string{"c=biws,r=NONCE", "c=biws,r=mineNONCE", "c=biws,r=NONCE,x=1"} {
			if s, err := finish(final, func() {}); s == nil {
				t.Errorf("%q: %v", final, err)
			}
		}
		for _, final := range []string{"c=biws,r=mine", "c=biws,r=otherNONCE", "c=eSws,r=NONCE"} {
			s, err := finish(final, func() {})
			wantLoginRefused(t, s, err, "another exchange")
		}
		s, err := finish("c=biws,r=NONCE", func() { l.put("alice", "") })
		wantLoginRefused(t, s, err, "is wrong")
	})
}

func TestMalformedLoginsAreRefusedWithoutEcho(t *testing.T) {
	withLogins(t, func(t *testing.T, l *logins) {
		long := strings.Repeat("x", MaxLoginMessage)
		for m, messages := range map[Mechanism][]string{
			Plain:       {"", "secret", "\x00secret", "bob\x00alice\x00right", "\x00alice\x00right\x00", "\x00alice\x00" + long},
			SCRAMSHA256: {"", "secret", "n,,n=,r=x", "n,,n=a=b,r=x", "p=tls-unique,,n=alice,r=x", "n,,m=x,n=alice,r=x", "n,a=bob,n=alice,r=x", "n,,n=a,r=" + long},
		} {
			for _, message := range messages {
				_, s, err := l.begin(m).Step(t.Context(), []byte(message))
				wantLoginRefused(t, s, err, "login failed")
			}
		}
		for _, header := range []string{"Bearer secret", "Basic secret", "Basic", basic("alice:right\x00")} {
			s, err := l.Basic(t.Context(), stranger, header, true)
			wantLoginRefused(t, s, err, "PLAIN")
		}
		if log := l.audited(); strings.Contains(log, "secret") || strings.Contains(log, "right") {
			t.Errorf("the audit log is:\n%s", log)
		}
	})
}

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestPlainNeedsTLS(t *testing.T) {
	withLogins(t, func(t *testing.T, l *logins) {
		_, begun := l.Begin(stranger, Plain, false)
		_, checked := l.Basic(t.Context(), stranger, basic("alice:right"), false)
		for _, err := range []error{begun, checked} {
			if !errors.Is(err, errcode.UnsupportedSASLMechanism) || !strings.Contains(err.Error(), "only over TLS") {
				t.Errorf("got %v", err)
			}
		}
		if got := list(l.Offered(false)); got != "SCRAM-SHA-256,SCRAM-SHA-512" {
			t.Errorf("without TLS it offers %s", got)
		}
	})
}

func TestSaltingIsBoundedAndKnownPasswordsNeedNone(t *testing.T) {
	withLogins(t, func(t *testing.T, l *logins) {
		l.mustLogIn(Plain, "alice", "right")
		for range cap(l.salting) {
			l.salting <- struct{}{}
		}
		l.mustLogIn(Plain, "alice", "right")
		for _, user := range []string{"alice", "nobody"} {
			if _, err := l.logIn(Plain, user, "guess"); !errors.Is(err, errcode.BrokerNotAvailable) {
				t.Errorf("%s got %v", user, err)
			}
		}
	})
}

func TestPlainWaitsForNewsOfAUser(t *testing.T) {
	withLogins(t, func(_ *testing.T, l *logins) {
		time.AfterFunc(failureDelay/2, func() { l.put("bob", "new", credential.SHA256) })
		l.mustLogIn(Plain, "bob", "new")
	})
}

func TestSessionEndsWithItsCredential(t *testing.T) {
	for name, change := range map[string]func(*logins){
		"removed":      func(l *logins) { l.put("alice", "") },
		"new password": func(l *logins) { l.put("alice", "other", credential.Mechanisms()...) },
	} {
		t.Run(name, func(t *testing.T) {
			withLogins(t, func(t *testing.T, l *logins) {
				l.put("bob", "right", credential.SHA256)
				var ended atomic.Int32
				bob := l.mustLogIn(Plain, "bob", "right")
				bob.OnEnd(func() { t.Error("bob's session ended") })
				var sessions []*Session
				for _, m := range Mechanisms() {
					sessions = append(sessions, l.mustLogIn(m, "alice", "right"))
					sessions[len(sessions)-1].OnEnd(func() { ended.Add(1) })
				}
				change(l)
				for _, s := range sessions {
					wantLoginRefused(t, nil, s.Err(), "removed, or its password was changed")
				}
				s, err := l.logIn(Plain, "alice", "right")
				wantLoginRefused(t, s, err, "is wrong")
				l.Review()
				if synctest.Wait(); ended.Load() != 3 || len(l.sessions) != 1 {
					t.Errorf("%d sessions ended, and %d are kept", ended.Load(), len(l.sessions))
				}
			})
		})
	}
}

func verified(subject pkix.Name) *tls.ConnectionState {
	leaf := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	leaf.RawSubject, _ = asn1.Marshal(subject.ToRDNSequence())
	leaf.Subject.FillFromRDNSequence(new(subject.ToRDNSequence()))
	return &tls.ConnectionState{PeerCertificates: []*x509.Certificate{leaf}, VerifiedChains: [][]*x509.Certificate{{leaf}}}
}

func TestCertificateIsItsWholeSubjectUntilItExpires(t *testing.T) {
	withLogins(t, func(t *testing.T, l *logins) {
		for want, subject := range map[Principal]pkix.Name{
			"User:CN=alice":         {CommonName: "alice"},
			"User:CN=ANONYMOUS":     {CommonName: "ANONYMOUS"},
			"User:CN=alice,O=Acme":  {CommonName: "alice", Organization: []string{"Acme"}},
			`User:CN=alice\,O=Acme`: {CommonName: "alice,O=Acme"},
		} {
			if s := l.Certificate(stranger, verified(subject)); s.Principal != want {
				t.Errorf("got %q, want %q", s.Principal, want)
			}
		}
		unverified := verified(pkix.Name{CommonName: "alice"})
		s := l.Certificate(stranger, unverified)
		unverified.VerifiedChains = nil
		if l.Certificate(stranger, unverified) != nil || l.Certificate(stranger, verified(pkix.Name{})) != nil {
			t.Error("a certificate that is unverified or names nobody was taken")
		}
		ended := make(chan struct{})
		s.OnEnd(func() { close(ended) })
		<-ended
		wantLoginRefused(t, nil, s.Err(), "expired at 2000-01-01T01:00:00Z")
	})
}

func TestHTTPRequestNeverFallsBackOnItsCertificate(t *testing.T) {
	withLogins(t, func(t *testing.T, l *logins) {
		holder := verified(pkix.Name{CommonName: "bob"})
		for _, c := range []struct {
			header string
			tls    *tls.ConnectionState
			want   Principal
		}{
			{"", &tls.ConnectionState{}, ""},
			{"", holder, "User:CN=bob"},
			{basic("alice:right"), holder, "User:alice"},
			{basic("alice:guess"), holder, ""},
			{basic("alice:right"), nil, ""},
		} {
			r := httptest.NewRequestWithContext(t.Context(), "GET", "/", nil)
			r.Header.Set("Authorization", c.header)
			r.TLS = c.tls
			if caller, err := l.HTTP(r); (err != nil) != (c.want == "") || err == nil && caller.Principal != c.want {
				t.Errorf("got %v and %v, want %q", caller, err, c.want)
			}
		}
	})
}
