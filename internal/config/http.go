package config

import (
	"regexp"
	"strings"
)

// Console is the setting that turns the web console off.
const Console = "http.console.enable"

var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?)$`)

func setHTTPHosts(n *Node, text string) bool {
	n.HTTPHosts = nil
	if text == "" {
		return true
	}
	for name := range strings.SplitSeq(text, ",") {
		if name = strings.TrimSpace(name); !hostPattern.MatchString(name) {
			return false
		}
		n.HTTPHosts = append(n.HTTPHosts, name)
	}
	return true
}
