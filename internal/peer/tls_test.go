package peer

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/peer/porttest"
)

// issuer makes the networks and certificates of one test.
type issuer struct {
	t *testing.T
	*certs.Authority
}

func (i issuer) check(err error) {
	i.t.Helper()
	if err != nil {
		i.t.Fatal(err)
	}
}

func newIssuer(t *testing.T) issuer {
	t.Helper()
	a, err := certs.NewAuthority("test")
	issuer{t: t}.check(err)
	return issuer{t, a}
}

// node returns the TLS of a node that has its certificate from i, and trusts another.
func (i issuer) node(trusted issuer, host string, expires time.Time) *certs.Peers {
	pair, err := i.Issue(certs.Subject{Use: certs.ForNode, Hosts: []string{host}, NotAfter: expires})
	i.check(err)
	files := certs.Files{Keystore: filepath.Join(i.t.TempDir(), "node.pem"), Truststore: filepath.Join(i.t.TempDir(), "ca.crt")}
	i.check(errors.Join(os.WriteFile(files.Keystore, pair.PEM(), 0o600), os.WriteFile(files.Truststore, trusted.Certificate, 0o600)))
	peers, err := certs.OpenPeers(files, host, slog.New(slog.DiscardHandler))
	i.check(err)
	return peers
}

func (i issuer) listen(peers *certs.Peers) *Network {
	n, err := Listen(Config{Node: 1, Address: porttest.Reserve(i.t), TLS: peers})
	i.check(err)
	i.t.Cleanup(func() { _ = n.Close() })
	return n
}

func TestTLSCarriesAProtocolAndKeepsTheProbe(t *testing.T) {
	ca := newIssuer(t)
	good := ca.node(ca, "127.0.0.1", time.Time{})
	dialler, target := ca.listen(good), ca.listen(good)
	l, address := target.Listener(Raft), target.Addr().String()
	conn, err := dialler.Dial(t.Context(), Raft, address)
	ca.check(err)
	accepted, err := l.Accept()
	ca.check(err)
	defer accepted.Close()
	_, err = io.WriteString(conn, "vote")
	ca.check(errors.Join(err, conn.Close()))
	if got, err := io.ReadAll(accepted); string(got) != "vote" || err != nil || certs.StateOf(accepted) == nil {
		t.Errorf("got %q, %v", got, err)
	}
	if dialler.Refuses(t.Context(), 1, address) || ca.listen(nil).Refuses(t.Context(), 1, address) {
		t.Error("a live node is taken for dead")
	}
	ca.check(target.Close())
	for !dialler.Refuses(t.Context(), 1, address) { // a probe that is starved of time says no
		time.Sleep(time.Millisecond)
	}
}

func TestTLSFailuresNameTheirCause(t *testing.T) {
	ca, other := newIssuer(t), newIssuer(t)
	good, foreign := ca.node(ca, "127.0.0.1", time.Time{}), other.node(ca, "127.0.0.1", time.Time{})
	expired := ca.node(ca, "127.0.0.1", time.Now().Add(-time.Hour))
	for cause, ends := range map[string][2]*certs.Peers{
		"our certificate has expired":             {expired, good},
		"other side's certificate has expired":    {good, expired},
		"does not trust the authority":            {foreign, good},
		"from an unknown authority":               {good, foreign},
		"for another host name":                   {good, ca.node(ca, "elsewhere", time.Time{})},
		"does not speak TLS":                      {good, nil},
		"this node has no peer.ssl.keystore.loca": {nil, good},
	} {
		target := ca.listen(ends[1])
		target.Listener(Raft)
		_, err := ca.listen(ends[0]).Dial(t.Context(), Raft, target.Addr().String())
		if !errors.Is(err, ErrStranger) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestOnlyANodesCertificateIsAPeer(t *testing.T) {
	ca := newIssuer(t)
	good := ca.node(ca, "127.0.0.1", time.Time{})
	n := ca.listen(good)
	n.Listener(Raft)
	certificate := func(use certs.Use) []tls.Certificate {
		pair, err := ca.Issue(certs.Subject{Use: use, Name: "admin", Hosts: []string{"127.0.0.1"}})
		ca.check(err)
		c, err := pair.TLS()
		ca.check(err)
		return []tls.Certificate{c}
	}
	for name, own := range map[string][]tls.Certificate{"none": nil, "a client's": certificate(certs.ForClient), "a node's": certificate(certs.ForNode)} {
		conn, err := tls.Dial("tcp", n.Addr().String(), &tls.Config{RootCAs: ca.Pool(), Certificates: own})
		ca.check(err)
		_ = n.preamble(Raft).write(conn) // the read tells
		if _, err := readPreamble(conn); (err == nil) != (name == "a node's") {
			t.Errorf("with the certificate %s: %v", name, err)
		}
		_ = conn.Close()
	}

	// Nor does a client listener's certificate pass for a node that is dialled.
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	ca.check(err)
	impostor := certs.Listen(socket, &tls.Config{Certificates: certificate(certs.ForServer)}, certs.DeclineWithAlert, slog.New(slog.DiscardHandler))
	defer impostor.Close()
	if _, err := n.Dial(t.Context(), Raft, socket.Addr().String()); !errors.Is(err, ErrStranger) || !strings.Contains(err.Error(), "not a node's") {
		t.Errorf("dialling a server that is no node: %v", err)
	}
}
