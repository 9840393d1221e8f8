package client

import (
	"cmp"
	"crypto/tls"

	"github.com/sluicemq/sluice/client/internal/cluster"
)

// WithTLS encrypts every connection. The configuration is copied. A nil or empty one trusts the system's authorities,
// and expects each broker's certificate to name the host that is dialled. A certificate in it authenticates the client.
//
// A handshake that fails for a certificate, or because only one side speaks TLS, gives TLS_HANDSHAKE_FAILED with the
// cause, and is not tried again within the call.
func WithTLS(config *tls.Config) Option {
	own := cmp.Or(config, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
	return option(func(c *cluster.Config) { c.TLS = own })
}
