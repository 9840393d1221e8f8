package connect

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/profile"
)

// securityOptions reads the files that a connection names, and asks for its password if it must.
func (t *Target) securityOptions(p profile.Profile) ([]client.Option, error) {
	if err := checkConnection(p); err != nil {
		return nil, err
	}
	var options []client.Option
	if p.UsesTLS() {
		config, err := tlsConfigOf(p)
		if err != nil {
			return nil, err
		}
		options = append(options, client.WithTLS(config))
	}
	if p.User != "" {
		if t.password == "" {
			var err error
			if t.password, err = t.passwordOf(p); err != nil {
				return nil, err
			}
		}
		options = append(options, client.WithPassword(p.User, t.password))
	}
	if p.Mechanism != "" {
		options = append(options, client.WithMechanism(client.Mechanism(p.Mechanism)))
	}
	return options, nil
}

// checkConnection refuses settings that make no sense together.
func checkConnection(p profile.Profile) error {
	switch {
	case p.User == "" && p.PasswordFile != "":
		return command.Usagef("--password-file needs --user")
	case p.User == "" && p.Mechanism != "":
		return command.Usagef("--mechanism needs --user")
	case p.KeyFile != "" && p.CertFile == "":
		return command.Usagef("--tls-key needs --tls-cert")
	case p.Mechanism == string(client.Plain) && !p.UsesTLS():
		return command.Usagef("PLAIN sends the password itself, so it needs --tls or --tls-ca")
	}
	return nil
}

func (t *Target) passwordOf(p profile.Profile) (string, error) {
	if p.PasswordFile != "" {
		password, err := ReadPasswordFile(p.PasswordFile)
		if password != strings.TrimSpace(password) {
			command.Notef(t.cmd, "The password in %q begins or ends with a space, which counts as part of it.", p.PasswordFile)
		}
		return password, err
	}
	if password := cmp.Or(p.Password, os.Getenv(PasswordVariable)); password != "" {
		return password, nil
	}
	password, err := askPassword(t.cmd, fmt.Sprintf("Password of %s: ", p.User))
	if errors.Is(err, errNoTerminal) {
		return "", command.Usagef("user %q needs a password: give --password-file, or set %s", p.User, PasswordVariable)
	}
	return password, err
}

func tlsConfigOf(p profile.Profile) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: p.ServerName}
	if p.CAFile != "" {
		authorities, err := readPEM(p.CAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the authorities of --tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf(`%q has no certificate in PEM form, which begins "-----BEGIN CERTIFICATE-----"`, p.CAFile)
		}
	}
	if p.CertFile != "" {
		chain, chainErr := readPEM(p.CertFile)
		key, keyErr := readPEM(cmp.Or(p.KeyFile, p.CertFile))
		certificate, err := tls.X509KeyPair(chain, key)
		if err := cmp.Or(chainErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("cannot use the certificate of --tls-cert with the key of --tls-key: %w", err)
		}
		// Go would withhold one of an authority that the broker does not list, and the refusal would not say why.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	}
	return config, nil
}

// readPEM reads a file without the byte order mark that would hide its first block.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}
