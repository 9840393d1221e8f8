package client

import (
	"strings"

	"github.com/sluicemq/sluice/client/internal/cluster"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/credential"
)

// Mechanism is a way to prove a password, under its SASL name.
type Mechanism string

// The mechanisms. With SCRAM the password never leaves the client; Plain sends it, and so needs [WithTLS].
const (
	SCRAMSHA256 Mechanism = "SCRAM-SHA-256"
	SCRAMSHA512 Mechanism = "SCRAM-SHA-512"
	Plain       Mechanism = cluster.PlainMechanism
)

// WithPassword makes the client log in as a user on every connection. By default it sends no credentials, other
// than a certificate given to [WithTLS].
func WithPassword(user, password string) Option {
	return option(func(c *cluster.Config) { c.User, c.Password = user, func() string { return password } })
}

// WithMechanism chooses how the password is proved. The default is [SCRAMSHA256].
func WithMechanism(m Mechanism) Option {
	return option(func(c *cluster.Config) { c.Mechanism = string(m) })
}

func checkLogin(config cluster.Config) error {
	switch m := Mechanism(config.Mechanism); {
	case m != SCRAMSHA256 && m != SCRAMSHA512 && m != Plain:
		return errcode.New(errcode.InvalidConfig, "the mechanism %.40q is unknown: use %s, %s or %s", m, SCRAMSHA256, SCRAMSHA512, Plain)
	case config.Password == nil && config.MustLogIn:
		return errcode.New(errcode.InvalidConfig, "security.protocol asks for a login: set sasl.username and sasl.password, or sasl.jaas.config")
	case config.Password == nil:
		return nil
	case config.User == "" || strings.ContainsRune(config.User, 0):
		return errcode.New(errcode.InvalidConfig, "a password needs the name of its user, and %.100q is none", config.User)
	case m == Plain && config.TLS == nil:
		return errcode.New(errcode.InvalidConfig, "%s would send the password in the clear: turn on TLS, or use %s", Plain, SCRAMSHA256)
	}
	if err := credential.CheckPassword(config.Password()); err != nil {
		return errcode.New(errcode.InvalidConfig, "cannot log in as %.100q: %s", config.User, errcode.Message(err))
	}
	return nil
}
