package config

import (
	"fmt"

	"github.com/sluicemq/sluice/internal/certs"
)

// The settings of TLS. Those of the peer listener have the same names behind PeerPrefix.
const (
	Keystore   = "ssl.keystore.location"
	Key        = "ssl.key.location"
	Truststore = "ssl.truststore.location"
	ClientAuth = "ssl.client.auth"
	PeerPrefix = "peer."
)

const maxPath = 4096

var tlsSettings = []Setting{
	Setting{
		Name: Keystore, Defaults: both(""),
		Doc: "A PEM file with the certificate, and then its intermediates, of every listener but PEER. It turns TLS on for them. " +
			"This file and the other TLS files are read again when they change.",
	}.text(0, maxPath, func(n *Node, v string) { n.TLS.Keystore = v }),
	Setting{
		Name: Key, Defaults: both(""),
		Doc: "A PEM file with that certificate's key, unencrypted. By default the key is in the certificate's file.",
	}.text(0, maxPath, func(n *Node, v string) { n.TLS.Key = v }),
	Setting{
		Name: Truststore, Defaults: both(""),
		Doc: "A PEM file with the authorities of clients' certificates.",
	}.text(0, maxPath, func(n *Node, v string) { n.TLS.Truststore = v }),
	Setting{
		Name: ClientAuth, Defaults: both(string(certs.None)),
		Doc: "Whether clients may, or must, authenticate with a certificate. The HTTP listener never insists, so that probes reach it.",
	}.oneOf([]string{string(certs.None), string(certs.Requested), string(certs.Required)},
		func(n *Node, v string) { n.ClientAuth = certs.ClientAuth(v) }),
	Setting{
		Name: PeerPrefix + Keystore, Defaults: both(""),
		Doc: "A PEM file with the node's certificate for the PEER listener. It turns on mutual TLS between nodes, so give one to all or none. " +
			"It must have OU=" + certs.NodeUnit + " in its subject, and name the host that the node advertises.",
	}.text(0, maxPath, func(n *Node, v string) { n.PeerTLS.Keystore = v }),
	Setting{
		Name: PeerPrefix + Key, Defaults: both(""),
		Doc: "A PEM file with that certificate's key, unencrypted. By default the key is in the certificate's file.",
	}.text(0, maxPath, func(n *Node, v string) { n.PeerTLS.Key = v }),
	Setting{
		Name: PeerPrefix + Truststore, Defaults: both(""),
		Doc: "A PEM file with the authorities of nodes' certificates.",
	}.text(0, maxPath, func(n *Node, v string) { n.PeerTLS.Truststore = v }),
}

// checkTLS refuses half a configuration, which would leave open what its writer meant to close.
func (n *Node) checkTLS() error {
	for _, need := range []struct {
		given         bool
		name          string
		value, needed string
	}{
		{n.TLS.Key != "", Key, n.TLS.Keystore, Keystore},
		{n.TLS.Truststore != "", Truststore, n.TLS.Keystore, Keystore},
		{n.ClientAuth.Asks(), ClientAuth, n.TLS.Keystore, Keystore},
		{n.ClientAuth.Asks(), ClientAuth, n.TLS.Truststore, Truststore},
		{n.PeerTLS.Key != "", PeerPrefix + Key, n.PeerTLS.Keystore, PeerPrefix + Keystore},
		{n.PeerTLS.Truststore != "", PeerPrefix + Truststore, n.PeerTLS.Keystore, PeerPrefix + Keystore},
		{n.PeerTLS.On(), PeerPrefix + Keystore, n.PeerTLS.Truststore, PeerPrefix + Truststore},
	} {
		if need.given && need.value == "" {
			return fmt.Errorf("%s has no effect without %s; give that too", need.name, need.needed)
		}
	}
	return nil
}
