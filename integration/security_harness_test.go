package integration

import (
	"crypto/tls"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/devcluster"
)

// withSecurity turns on TLS, passwords, optional client certificates and ACLs. [devcluster.Cluster.Security] then has
// the authority, and an administrator that is a super user.
func withSecurity() clusterOption { return func(o *devcluster.Options) { o.Secure = true } }

// sharedSecureCluster is like [sharedCluster], with [withSecurity]. Name users with [topicName] too.
func sharedSecureCluster(t testing.TB) *cluster {
	t.Helper()
	return sharedSecure.get(t, filepath.Join(scratch, "shared-secure"), withSecurity(), withSetting("http.pprof.enable", "true"))
}

// clientCertificate returns a configuration that trusts the cluster and authenticates as CN=name. A zero time
// gives a certificate that is valid.
func (c *cluster) clientCertificate(name string, expires time.Time) *tls.Config {
	c.t.Helper()
	pair, err := c.Security().Authority.Issue(certs.Subject{Use: certs.ForClient, Name: name, NotAfter: expires})
	must(c.t, err)
	certificate, err := pair.TLS()
	must(c.t, err)
	config := c.Security().TLS()
	config.Certificates = []tls.Certificate{certificate}
	return config
}

// secureClient returns an SDK client that trusts the cluster, and is whoever the options say.
func (c *cluster) secureClient(options ...client.Option) *client.Client {
	c.t.Helper()
	own := []client.Option{client.WithBrokers(c.GRPCAddresses()...), client.WithConnectTimeout(patience), client.WithTLS(c.Security().TLS())}
	sdk, err := client.New(append(own, options...)...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = sdk.Close() })
	return sdk
}

// superClient returns an SDK client that is logged in as the administrator.
func (c *cluster) superClient() *client.Client {
	c.t.Helper()
	return c.secureClient(client.WithPassword(c.Security().Admin, c.Security().Password))
}
