package certs

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	certificateBlock = "CERTIFICATE"
	// maxFileBytes is several times a system's whole bundle of authorities.
	maxFileBytes = 4 << 20
)

// Files names the PEM files of one certificate, and of the authorities that the other side must have.
type Files struct {
	// Keystore has the certificate and then its intermediates. It also has the key, unless Key is given.
	Keystore, Key string
	// Truststore may be empty.
	Truststore string
}

// On reports whether there is a certificate, which is what turns TLS on.
func (f Files) On() bool { return f.Keystore != "" }

// contents is what the files held at one time.
type contents struct{ chain, key, authorities string }

// material is contents that were found to fit together.
type material struct {
	from        contents
	certificate tls.Certificate
	chain       []*x509.Certificate
	authorities []*x509.Certificate
	pool        *x509.CertPool // nil without a truststore
}

// read follows symbolic links anew, since Kubernetes replaces a Secret's files by swapping one.
func (f Files) read() (c contents, err error) {
	if c.chain, err = readFile(f.Keystore); err != nil {
		return c, err
	}
	if c.key = c.chain; f.Key != "" {
		if c.key, err = readFile(f.Key); err != nil {
			return c, err
		}
	}
	if f.Truststore != "" {
		c.authorities, err = readFile(f.Truststore)
	}
	return c, err
}

func readFile(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // opening a pipe would block
		return "", fmt.Errorf("%q is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("%q has more than %d bytes", path, maxFileBytes)
	}
	return string(data), err
}

func (f Files) parse(c contents) (m *material, err error) {
	m = &material{from: c}
	if m.chain, err = parseCertificates([]byte(c.chain)); err != nil {
		return nil, fmt.Errorf("%q %w", f.Keystore, err)
	}
	if m.certificate, err = tls.X509KeyPair([]byte(c.chain), []byte(c.key)); err != nil {
		return nil, fmt.Errorf("%q must hold the unencrypted key of the first certificate in %q: %w", cmp.Or(f.Key, f.Keystore), f.Keystore, err)
	}
	if f.Truststore == "" {
		return m, nil
	}
	if m.authorities, err = parseCertificates([]byte(c.authorities)); err != nil {
		return nil, fmt.Errorf("%q %w", f.Truststore, err)
	}
	m.pool = poolOf(m.authorities)
	return m, nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool
}

// parseCertificates refuses what the standard library would skip, so that half a file is not taken for a whole one.
func parseCertificates(data []byte) (found []*x509.Certificate, err error) {
	begun := bytes.Count(data, []byte("-----BEGIN"))
	block, rest := pem.Decode(data)
	for ; block != nil; block, rest = pem.Decode(rest) {
		if begun--; block.Type != certificateBlock {
			continue
		}
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("has a damaged certificate: %w", err)
		}
		found = append(found, c)
	}
	switch {
	case begun > 0 || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")):
		return nil, errors.New("has a PEM block that is damaged or cut short")
	case len(found) == 0:
		return nil, errors.New("has no PEM certificate; convert a JKS or PKCS #12 store to PEM")
	}
	return slices.Clip(found), nil
}
