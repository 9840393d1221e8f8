package client

import "github.com/sluicemq/sluice/client/internal/cluster"

// Mechanism is a way to prove a password, under its SASL name.
type Mechanism string

// The mechanisms. With SCRAM the password never leaves the client; Plain sends it, and so needs [WithTLS].
const (
	SCRAMSHA256 Mechanism = "SCRAM-SHA-256"
	SCRAMSHA512 Mechanism = "SCRAM-SHA-512"
	Plain       Mechanism = "PLAIN"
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
