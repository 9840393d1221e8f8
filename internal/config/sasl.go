package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/auth"
)

// Mechanisms is the setting that turns on authentication by password.
const Mechanisms = "sasl.enabled.mechanisms"

func setMechanisms(n *Node, text string) bool {
	n.Mechanisms = nil
	for _, name := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		m := auth.Mechanism(name)
		if !slices.Contains(auth.Mechanisms(), m) || slices.Contains(n.Mechanisms, m) {
			return false
		}
		n.Mechanisms = append(n.Mechanisms, m)
	}
	return len(n.Mechanisms) > 0 || text == ""
}

// Authentication returns the ways in which the node's clients authenticate.
func (n *Node) Authentication() auth.Methods {
	return auth.Methods{Mechanisms: n.Mechanisms, Certificates: n.ClientAuth.Asks()}
}

func (n *Node) checkMechanisms() error {
	if slices.Contains(n.Mechanisms, auth.Plain) && !n.TLS.On() {
		return fmt.Errorf("%s has %s, which shows the password and is taken only over TLS; give %s, or leave it out", Mechanisms, auth.Plain, Keystore)
	}
	return nil
}

// Authenticates reports whether clients must say who they are.
func (n *Node) Authenticates() bool { return len(n.Mechanisms) > 0 || n.ClientAuth.Asks() }
