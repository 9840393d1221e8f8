package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// Listener names one of a node's ports by what it speaks.
type Listener string

// The listeners.
const (
	GRPC  Listener = "GRPC"
	Kafka Listener = "KAFKA"
	Peer  Listener = "PEER"
	HTTP  Listener = "HTTP"

	// A broker has these only if they are named. They serve clients that need other addresses of the brokers.
	ExternalGRPC  Listener = "EXTERNAL_GRPC"
	ExternalKafka Listener = "EXTERNAL_KAFKA"
)

// PossibleListeners returns the listeners that a node of the role may have.
func PossibleListeners(role id.Role) []Listener {
	if role == id.RoleController {
		return ListenersOf(role)
	}
	return append(ListenersOf(role), ExternalGRPC, ExternalKafka)
}

// ListenersOf returns the listeners that every node of the role has.
func ListenersOf(role id.Role) []Listener {
	if role == id.RoleController {
		return []Listener{Peer, HTTP}
	}
	return []Listener{GRPC, Kafka, Peer, HTTP}
}

// kafkaListeners maps the names that Kafka's own files give to listeners.
var kafkaListeners = map[Listener]Listener{"PLAINTEXT": Kafka, "CONTROLLER": Peer}

const listenerList = "a comma-separated list of NAME://host:port"

// Addresses is a host:port for each of some listeners.
type Addresses map[Listener]string

// String spells the addresses as a value of the listeners setting.
func (a Addresses) String() string {
	var items []string
	for name, address := range a {
		items = append(items, fmt.Sprintf("%s://%s", name, address))
	}
	slices.Sort(items)
	return strings.Join(items, ",")
}

// Wildcard reports whether a host stands for every interface.
func Wildcard(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.IsUnspecified()
}

func setListeners(n *Node, text string) error {
	if text == "" {
		return errors.New("it must be " + listenerList)
	}
	return n.Listeners.merge(n.Role, text, checkBindable)
}

func setAdvertised(n *Node, text string) error {
	return n.Advertised.merge(n.Role, text, checkDialable)
}

// checkAdvertisedAreBound refuses an address that would send clients to a listener that the node does not have.
func (n *Node) checkAdvertisedAreBound() error {
	for _, name := range PossibleListeners(n.Role) {
		if n.Advertised[name] != "" && n.Listeners[name] == "" {
			return fmt.Errorf("%s names %s, which is not bound; add %[2]s://HOST:PORT to %s", AdvertisedListeners, name, Listeners)
		}
	}
	return nil
}

func setSeeds(n *Node, text string) error {
	if n.Seeds = items(text); len(n.Seeds) == 0 {
		return errors.New("it needs at least one host:port")
	}
	for _, seed := range n.Seeds {
		if err := checkDialable(seed); err != nil {
			return err
		}
	}
	return nil
}

// merge overrides the addresses that text names, and keeps the others.
func (a Addresses) merge(role id.Role, text string, check func(address string) error) error {
	var named []Listener
	for _, item := range items(text) {
		scheme, address, found := strings.Cut(item, "://")
		name := Listener(strings.ToUpper(scheme))
		if ours, ok := kafkaListeners[name]; ok {
			name = ours
		}
		switch known := PossibleListeners(role); {
		case !found:
			return fmt.Errorf("%q must have the form NAME://host:port, with a NAME from %s", item, known)
		case !slices.Contains(known, name):
			return fmt.Errorf("a %s has no listener %q, only %s", role, scheme, known)
		case slices.Contains(named, name):
			return fmt.Errorf("it names the %s listener twice", name)
		}
		address, err := addOrdinalToPort(address)
		if err != nil {
			return err
		}
		if err := check(address); err != nil {
			return err
		}
		a[name], named = address, append(named, name)
	}
	return nil
}

// items splits a list, and forgives a comma at its end.
func items(text string) []string {
	return slices.DeleteFunc(metadata.SplitList(text), func(item string) bool { return item == "" })
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9._-]{0,253}$`)

func splitAddress(address string) (host string, port uint64, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, fmt.Errorf("%q must have the form host:port, with an IPv6 address in brackets", address)
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return "", 0, fmt.Errorf("%q is neither a host name nor an IP address", host)
	}
	if port, err = strconv.ParseUint(digits, 10, 16); err != nil {
		return "", 0, fmt.Errorf("the port of %q must be a number up to 65535", address)
	}
	return host, port, nil
}

func checkBindable(address string) error {
	_, _, err := splitAddress(address)
	return err
}

func checkDialable(address string) error {
	host, port, err := splitAddress(address)
	if err == nil && (Wildcard(host) || port == 0) {
		return fmt.Errorf("nobody can dial %q; give a real host and port", address)
	}
	return err
}
