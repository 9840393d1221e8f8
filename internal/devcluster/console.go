package devcluster

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
)

// ConsoleURL returns the address of a web console, or "" if they are turned off. It is that of the last broker, since
// people kill the first to see what happens.
func (c *Cluster) ConsoleURL() string {
	if slices.ContainsFunc(c.settings, func(a config.Assignment) bool {
		return a.Name == config.Console && strings.EqualFold(strings.TrimSpace(a.Value), "false")
	}) {
		return ""
	}
	scheme, addresses := "http://", c.layout.addresses(id.RoleBroker, config.HTTP)
	if c.security != nil {
		scheme = "https://"
	}
	return scheme + addresses[len(addresses)-1] + "/console/"
}
