package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
)

// NodeUnit is the organizational unit (OU) that makes a certificate a node's.
const NodeUnit = "sluice-node"

// ClientAuth says whether a client listener asks for certificates. One that is presented is always verified.
type ClientAuth string

// The values of ssl.client.auth.
const (
	None      ClientAuth = "none"
	Requested ClientAuth = "requested"
	Required  ClientAuth = "required"
)

// Asks reports whether clients can authenticate with certificates.
func (a ClientAuth) Asks() bool { return a == Requested || a == Required }

func isNode(c *x509.Certificate) bool { return slices.Contains(c.Subject.OrganizationalUnit, NodeUnit) }

// ServerConfig is for a client listener. protocols are its ALPN names.
func (s *Store) ServerConfig(auth ClientAuth, protocols ...string) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := s.current.Load().serverConfig()
		config.NextProtos = protocols
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) > 0 && isNode(state.PeerCertificates[0]) {
				return errors.New("the certificate has OU=" + NodeUnit + ", so it is a node's and cannot be a client's")
			}
			return nil
		}
		switch auth {
		case Requested:
			config.ClientAuth = tls.VerifyClientCertIfGiven
		case Required:
			config.ClientAuth = tls.RequireAndVerifyClientCert
		case None:
		}
		return config, nil
	}}
}

func (m *material) serverConfig() *tls.Config {
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{m.certificate}, ClientCAs: m.pool,
		// Every connection is judged by the files as they are now.
		SessionTicketsDisabled: true,
		// Small first records are for browsers.
		DynamicRecordSizingDisabled: true,
	}
	if m.pool == nil {
		config.ClientCAs = x509.NewCertPool() // nil would stand for the system's authorities
	}
	return config
}

// Peers is the store of a node's peer port, with the configurations of mutual TLS between nodes.
type Peers struct{ *Store }

// OpenPeers reads the files of the peer port. They must hold a certificate that other nodes would accept from a node
// that advertises host.
func OpenPeers(files Files, host string, logger *slog.Logger) (*Peers, error) {
	if files.Truststore == "" {
		return nil, errors.New("TLS between nodes needs a truststore")
	}
	store, err := open(files, func(m *material) error { return m.fitsNode(host) }, logger)
	if err != nil {
		return nil, err
	}
	return &Peers{store}, nil
}

func (m *material) fitsNode(host string) error {
	leaf := m.chain[0]
	if !isNode(leaf) {
		return fmt.Errorf("is for %q, and a node's must have OU=%s in its subject", leaf.Subject, NodeUnit)
	}
	if err := leaf.VerifyHostname(host); err != nil {
		return fmt.Errorf("must name the host that the node advertises for PEER: %w", err)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if len(leaf.ExtKeyUsage) > 0 && !slices.Contains(leaf.ExtKeyUsage, usage) && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny) {
			return errors.New("must allow both serverAuth and clientAuth, since a node both answers and dials")
		}
	}
	return nil
}

// Accepting returns the configuration for one connection from a node.
func (p *Peers) Accepting() *tls.Config {
	config := p.current.Load().serverConfig()
	config.MinVersion, config.ClientAuth = tls.VersionTLS13, tls.RequireAndVerifyClientCert
	config.VerifyConnection = func(state tls.ConnectionState) error { return requireNode(state.PeerCertificates[0]) }
	return config
}

// Dialling returns the configuration for one connection to a node. If host is empty, any node will do.
func (p *Peers) Dialling(host string) *tls.Config {
	m := p.current.Load()
	return &tls.Config{
		MinVersion: tls.VersionTLS13, DynamicRecordSizingDisabled: true,
		// Even to a node that names other authorities, which can then say what is wrong.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &m.certificate, nil },
		InsecureSkipVerify:   true, //nolint:gosec // verified below, because the built-in check cannot do without a host
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if _, err := chain[0].Verify(x509.VerifyOptions{DNSName: host, Roots: m.pool, Intermediates: poolOf(chain[1:])}); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
			}
			return requireNode(chain[0])
		},
	}
}

// errNotNode marks a certificate that is valid, but may be a client's.
var errNotNode = errors.New("lacks OU=" + NodeUnit + ", so it is not a node's")

func requireNode(c *x509.Certificate) error {
	if !isNode(c) {
		return fmt.Errorf("the certificate of %.200q %w", c.Subject, errNotNode)
	}
	return nil
}
