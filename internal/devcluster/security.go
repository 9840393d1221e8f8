package devcluster

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/vfs"
)

// The files of a secure cluster are in a folder that only their owner can enter.
const (
	securityFolder = "security"
	administrator  = "admin"
)

// localHosts are the names of the loopback interface.
var localHosts = []string{"localhost", "127.0.0.1", "::1"}

// Security is what a client of a secure cluster needs.
type Security struct {
	// Dir holds the certificates, keys and password.
	Dir string
	// Authority issued every certificate, and can issue those of clients. AuthorityFile has its certificate.
	Authority     *certs.Authority
	AuthorityFile string
	// Admin is a super user. PasswordFile has the Password that it was made with.
	Admin, Password, PasswordFile string
	// ServerFile has the certificate and key of the client listeners, and NodeFile those of the peer listeners.
	ServerFile, NodeFile string

	adminFile string
}

// Security returns nil for an open cluster.
func (c *Cluster) Security() *Security { return c.security }

// TLS returns a new configuration that trusts the cluster. It returns nil for an open one.
func (s *Security) TLS() *tls.Config {
	if s == nil {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: s.Authority.Pool()}
}

// settings turns on all that secures a cluster.
func (s *Security) settings() map[string]string {
	if s == nil {
		return nil
	}
	return map[string]string{
		config.Mechanisms:                     "SCRAM-SHA-256,SCRAM-SHA-512,PLAIN",
		config.Keystore:                       s.ServerFile,
		config.Truststore:                     s.AuthorityFile,
		config.ClientAuth:                     string(certs.Requested),
		config.PeerPrefix + config.Keystore:   s.NodeFile,
		config.PeerPrefix + config.Truststore: s.AuthorityFile,
		config.AdminFile:                      s.adminFile,
		"authorizer.enable":                   "true",
		"super.users":                         "User:" + s.Admin,
	}
}

// secure keeps the folder's authority and password, or makes them, and issues the nodes' certificates anew.
func secure(clusterDir string) (*Security, error) {
	dir := filepath.Join(clusterDir, securityFolder)
	in := func(name string) string { return filepath.Join(dir, name) }
	s := &Security{
		Dir: dir, AuthorityFile: in("ca.crt"), ServerFile: in("server.pem"), NodeFile: in("node.pem"),
		Admin: administrator, PasswordFile: in("admin.password"), adminFile: in("bootstrap-admin"),
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	own, err := keep(in("ca.pem"), func() ([]byte, error) {
		authority, err := certs.NewAuthority("sluice dev")
		if err != nil {
			return nil, err
		}
		return authority.PEM(), nil
	})
	if err != nil {
		return nil, err
	}
	if s.Authority, err = certs.OpenAuthority(own); err != nil {
		return nil, fmt.Errorf("cannot read %q: %w; remove it to get a new authority", in("ca.pem"), err)
	}
	password, err := keep(s.PasswordFile, func() ([]byte, error) { return []byte(rand.Text() + "\n"), nil })
	if err != nil {
		return nil, err
	}
	s.Password = strings.TrimSpace(string(password))
	return s, errors.Join(
		writePrivate(s.AuthorityFile, s.Authority.Certificate),
		writePrivate(s.adminFile, []byte(s.Admin+":"+s.Password+"\n")),
		s.Issue(s.ServerFile, certs.Subject{Use: certs.ForServer, Name: "localhost", Hosts: localHosts}),
		s.Issue(s.NodeFile, certs.Subject{Use: certs.ForNode, Name: "localhost", Hosts: localHosts}),
	)
}

// Issue replaces a file with a new certificate and its key.
func (s *Security) Issue(path string, subject certs.Subject) error {
	pair, err := s.Authority.Issue(subject)
	if err != nil {
		return err
	}
	return writePrivate(path, pair.PEM())
}

// keep returns a file's content, which it makes if the file is missing.
func keep(path string, create func() ([]byte, error)) ([]byte, error) {
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if data, err = create(); err != nil {
		return nil, err
	}
	return data, writePrivate(path, data)
}

// writePrivate leaves it to the folder to hide the file until its mode is set.
func writePrivate(path string, data []byte) error {
	if err := vfs.WriteAtomic(vfs.OS{}, path, data); err != nil {
		return err
	}
	return os.Chmod(path, 0o600)
}
