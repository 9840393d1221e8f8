package node

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/config"
)

// gap is a protection that a listener lacks.
type gap struct{ what, setting, risk string }

// warnOfGaps names, for each listener that other machines may reach, what it lacks.
func warnOfGaps(settings *config.Node, exposed config.Addresses, logger *slog.Logger) {
	for _, name := range slices.Sorted(maps.Keys(exposed)) {
		var lacks, remedies, risks []string
		for _, g := range gapsOf(settings, name) {
			lacks, remedies, risks = append(lacks, g.what), append(remedies, g.setting), append(risks, g.risk)
		}
		if len(lacks) > 0 {
			logger.Warn("LISTENING BEYOND LOOPBACK WITHOUT "+strings.Join(lacks, " OR ")+": "+strings.Join(risks, "; "),
				"listener", config.Addresses{name: exposed[name]}.String(), "set", strings.Join(remedies, ","))
		}
	}
}

func gapsOf(settings *config.Node, name config.Listener) (gaps []gap) {
	if name == config.Peer {
		if !settings.PeerTLS.On() {
			gaps = append(gaps, gap{
				"AUTHENTICATION OR ENCRYPTION", config.PeerPrefix + config.Keystore,
				"whoever can reach this port can pass for a node or for any user, and read, change and delete all data and users",
			})
		}
		return gaps
	}
	authenticates, authorizes := settings.Authenticates(), settings.Policy.Enabled
	if !authenticates {
		gaps = append(gaps, gap{"AUTHENTICATION", config.Mechanisms, "whoever can reach this port is let in"})
	}
	if !settings.TLS.On() {
		gaps = append(gaps, gap{"ENCRYPTION", config.Keystore, "the network can read and change what passes"})
	}
	if !authorizes {
		gaps = append(gaps, gap{"ACLS", "authorizer.enable", "whoever is let in can read, change and delete all data"})
	}
	return gaps
}
