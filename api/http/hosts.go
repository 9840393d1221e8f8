package httpapi

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/errcode"
)

// Hosts are the names of a node: whole ones, "*.example.com" for all under a domain, or "*" for every name.
//
// They stop DNS rebinding, in which a site points its own name at the node so that its visitors' browsers read the node
// for it. A site cannot do that with an IP address or with localhost, so those need not be listed.
type Hosts []string

// check refuses a Host header that names another host.
func (h Hosts) check(header string) error {
	name := canonical((&url.URL{Host: header}).Hostname())
	if _, err := netip.ParseAddr(name); err == nil || name == "localhost" || header == "" { // no browser leaves it out
		return nil
	}
	if slices.ContainsFunc(h, func(own string) bool {
		domain, wild := strings.CutPrefix(canonical(own), "*")
		return name == domain || wild && strings.HasSuffix(name, domain)
	}) {
		return nil
	}
	return errcode.New(errcode.InvalidRequest,
		"this node has no authentication, so it answers only to its own names, and %.255q is not one; use its IP address, or add the name to http.allowed.hosts", name)
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
