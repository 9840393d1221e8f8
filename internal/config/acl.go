package config

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/auth"
)

// setSuperUsers splits at semicolons, as Kafka does, since the name in a certificate has commas.
func setSuperUsers(n *Node, text string) error {
	n.Policy.SuperUsers = nil
	for principal := range strings.SplitSeq(text, ";") {
		if principal = strings.TrimSpace(principal); principal == "" {
			continue
		}
		switch {
		case acl.CheckPrincipal(principal) != nil, principal == acl.Everyone:
			return fmt.Errorf("%.100q is not one principal, such as User:admin", principal)
		case strings.Contains(strings.ReplaceAll(principal, " ", ""), ",User:"):
			return fmt.Errorf("%.100q would be one principal; separate them with semicolons", principal)
		}
		n.Policy.SuperUsers = append(n.Policy.SuperUsers, auth.Principal(principal))
	}
	return checkPlain(text)
}
