package peer

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/sluicemq/sluice/internal/certs"
)

// errSpeaksTLS is what a node without TLS makes of the first bytes of one that has it.
var errSpeaksTLS = fmt.Errorf("%w: the other side uses TLS, and this node has no peer.ssl.keystore.location", ErrStranger)

// securedConn closes as promptly as a plain connection. The protocols frame their own messages, so they need no
// goodbye from TLS to notice one that is cut short.
type securedConn struct{ *tls.Conn }

func (c securedConn) NetConn() net.Conn { return c.Conn }
func (c securedConn) Close() error      { return c.Conn.NetConn().Close() }

// secureDialled puts TLS on a connection, if the network has it. The node that answers must have a certificate for
// host, unless that is empty.
func (n *Network) secureDialled(tcp net.Conn, host string) (net.Conn, error) {
	if n.config.TLS == nil {
		return tcp, nil
	}
	secured := tls.Client(&certs.Socket{Conn: tcp}, n.config.TLS.Dialling(host))
	return securedConn{secured}, secured.Handshake() //nolint:noctx // the caller closes tcp to end it
}

// secureAccepted is the other side of secureDialled.
func (n *Network) secureAccepted(tcp net.Conn) (net.Conn, error) {
	if n.config.TLS == nil {
		return tcp, nil
	}
	secured, err := certs.Accept(tcp, n.config.TLS.Accepting(), certs.DeclineWithAlert)
	return securedConn{secured}, err
}

// turnAway closes a connection whose handshake has failed, so that both sides learn why.
func (n *Network) turnAway(tcp net.Conn, cause error) {
	certs.NoteFailure(n.failures, tcp.RemoteAddr().String(), cause)
	if errors.Is(cause, errSpeaksTLS) {
		_, _ = io.WriteString(tcp, magic+" has no TLS") // anything but a TLS record
	}
	certs.Linger(tcp)
}

// explainDial marks and words a disagreement about TLS, and logs it, since most diallers only try again.
func (n *Network) explainDial(address string, err error) error {
	if cause := certs.Cause(err); cause != "" {
		err = fmt.Errorf("%w: %s", ErrStranger, cause)
	} else if !errors.Is(err, errSpeaksTLS) {
		return err
	}
	certs.NoteFailure(n.failures, address, err)
	return err
}
