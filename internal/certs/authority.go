package certs

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	// issuedLife is below the 398 days that some clients accept at most.
	issuedLife = 365 * 24 * time.Hour
	// backdating allows for clocks that are behind.
	backdating = time.Hour
)

// Use is what a certificate is issued for.
type Use int

// The uses.
const (
	ForClient Use = iota // a user, on a client listener
	ForServer            // a client listener
	ForNode              // both ends of a connection between nodes
)

// Subject describes a certificate to be issued.
type Subject struct {
	Use Use
	// Name is the common name.
	Name string
	// Hosts are DNS names and IP addresses.
	Hosts []string
	// NotAfter may lie in the past. Zero means a year from now.
	NotAfter time.Time
}

// Pair is a certificate and its private key, in PEM.
type Pair struct{ Certificate, Key []byte }

// PEM returns both as the content of one file.
func (p Pair) PEM() []byte { return append(append([]byte{}, p.Certificate...), p.Key...) }

// TLS returns the pair for a [tls.Config].
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair(p.Certificate, p.Key) }

// Authority issues certificates for local clusters and tests.
type Authority struct {
	// Pair is the authority's own.
	Pair
	certificate *x509.Certificate
	key         crypto.PrivateKey
}

// NewAuthority makes an authority with a new key.
func NewAuthority(name string) (*Authority, error) {
	pair, err := sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	return OpenAuthority(pair.PEM())
}

// OpenAuthority returns the authority that [Pair.PEM] has saved.
func OpenAuthority(saved []byte) (*Authority, error) {
	own, err := tls.X509KeyPair(saved, saved)
	if err != nil {
		return nil, err
	}
	if !own.Leaf.IsCA {
		return nil, errors.New("the certificate is not an authority's")
	}
	pair, err := encode(own.Leaf.Raw, own.PrivateKey)
	return &Authority{Pair: pair, certificate: own.Leaf, key: own.PrivateKey}, err
}

// Pool returns a pool that trusts only this authority.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.certificate)
	return pool
}

// Issue makes a new key, and a certificate for it.
func (a *Authority) Issue(s Subject) (Pair, error) {
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: s.Name}, KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
		NotBefore: now.Add(-backdating), NotAfter: cmp.Or(s.NotAfter, now.Add(issuedLife)),
	}
	if template.NotAfter.Before(now) {
		template.NotBefore = template.NotAfter.Add(-backdating)
	}
	switch s.Use {
	case ForClient:
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	case ForServer:
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	case ForNode:
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
		template.Subject.OrganizationalUnit = []string{NodeUnit}
	}
	for _, host := range s.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, a)
}

// sign gives the template a new key. Without an issuer, that key signs.
func sign(template *x509.Certificate, issuer *Authority) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if issuer == nil {
		issuer = &Authority{certificate: template, key: key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	if err != nil {
		return Pair{}, err
	}
	return encode(signed, key)
}

func encode(signed []byte, key crypto.PrivateKey) (Pair, error) {
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: signed}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}),
	}, nil
}
