// Package quota holds clients to rates of bytes: which quota is a client's, and how long it must wait.
//
// A [Set] is what the cluster has agreed on. A [Ledger] is one broker's account of what clients have used, which each
// connection or stream reaches through a [Meter]. Bytes are never refused for their number: they are a debt, and the
// next ones wait until time has paid it. The package does no I/O and reads no clock.
package quota

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluicemq/sluice/errcode"
)

// The limits on quotas.
const (
	MaxQuotas   = 20_000
	MaxNameSize = 255
	// MaxRate is the largest whole number that Kafka's requests, which carry a float, keep exactly.
	MaxRate Rate = 1 << 53
)

// Rate is in bytes a second, on each broker. 0 is no quota.
type Rate int64

// Key says which bytes a rate is for.
type Key int8

// The keys.
const (
	Produce Key = iota
	Fetch
	keyCount
)

// Rates has a rate for each [Key].
type Rates [keyCount]Rate

var keyNames = [keyCount]string{Produce: "producer_byte_rate", Fetch: "consumer_byte_rate"}

// String returns Kafka's name for the key.
func (k Key) String() string { return keyNames[k] }

// ParseKey is the reverse of [Key.String].
func ParseKey(name string) (Key, error) {
	for key := range keyCount {
		if key.String() == name {
			return key, nil
		}
	}
	return 0, errcode.New(errcode.InvalidRequest, "there is no quota %.100q, only %s and %s", name, Produce, Fetch)
}

// BadRate returns the error for a value that is no rate.
func BadRate[Number Rate | float64](key Key, value Number) error {
	return errcode.New(errcode.InvalidRequest, "%s is %v; give a whole number of bytes a second, from 1 to %d", key, value, MaxRate)
}

// Name is the user or the client id of an [Entity]. The zero value leaves that part out.
type Name struct {
	Text string
	// Default stands for every name, each with an allowance of its own.
	Default bool
}

// Given reports whether the entity has this part.
func (n Name) Given() bool { return n != Name{} }

func (n Name) describe(part string) string {
	if n.Default {
		return "the default " + part
	}
	return fmt.Sprintf("%s %.300q", part, n.Text)
}

func (n Name) check(part string) error {
	var fault string
	switch {
	case n.Default && n.Text != "":
		fault = "the default is asked for too"
	case len(n.Text) > MaxNameSize:
		fault = fmt.Sprintf("it is longer than %d bytes", MaxNameSize)
	case !utf8.ValidString(n.Text) || strings.ContainsFunc(n.Text, unicode.IsControl):
		fault = "it has a character that cannot be printed"
	default:
		return nil
	}
	return errcode.New(errcode.InvalidRequest, "a quota cannot be for the %s %.100q: %s", part, n.Text, fault)
}

// compare puts names first, then the default, then the missing part.
func (n Name) compare(other Name) int {
	rank := func(n Name) int {
		switch {
		case n.Text != "":
			return 0
		case n.Default:
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(rank(n), rank(other)), strings.Compare(n.Text, other.Text))
}

// Entity is whom a quota is for: a user, a client id, or a user with a client id.
type Entity struct{ User, ClientID Name }

func (e Entity) String() string {
	switch {
	case !e.ClientID.Given():
		return e.User.describe("user")
	case !e.User.Given():
		return e.ClientID.describe("client id")
	}
	return e.User.describe("user") + " with " + e.ClientID.describe("client id")
}

// Check says why no quota can be for the entity, if none can.
func (e Entity) Check() error {
	switch {
	case e == Entity{}:
		return errcode.New(errcode.InvalidRequest, "a quota needs a user, a client id or both")
	case strings.HasPrefix(e.User.Text, "User:"):
		return errcode.New(errcode.InvalidRequest, `a quota names a user without "User:", so not as %.100q`, e.User.Text)
	}
	return cmp.Or(e.User.check("user"), e.ClientID.check("client id"))
}

// Quota is an entity's rates.
type Quota struct {
	Entity
	Rates Rates
}

// Change sets and removes some of an entity's rates. Making it twice is the same as making it once.
type Change struct {
	Entity
	// Set is 0 for a rate that is not to be set.
	Set    Rates
	Remove [keyCount]bool
}

func (c Change) String() string {
	var steps []string
	for key := range keyCount {
		if c.Remove[key] {
			steps = append(steps, "remove "+key.String())
		} else if c.Set[key] != 0 {
			steps = append(steps, fmt.Sprintf("set %s=%d", key, c.Set[key]))
		}
	}
	return strings.Join(steps, " and ") + " for " + c.Entity.String()
}

// Check says why the change cannot be made, if it cannot.
func (c Change) Check() error {
	if err := c.Entity.Check(); err != nil {
		return err
	}
	if c == (Change{Entity: c.Entity}) {
		return errcode.New(errcode.InvalidRequest, "no rate is given for %s; give %s, %s or both", c.Entity, Produce, Fetch)
	}
	for key := range keyCount {
		switch rate := c.Set[key]; {
		case rate < 0 || rate > MaxRate:
			return BadRate(key, rate)
		case rate != 0 && c.Remove[key]:
			return errcode.New(errcode.InvalidRequest, "%s is both set and removed", key)
		}
	}
	return nil
}

// Apply returns the rates that the change leaves.
func (c Change) Apply(rates Rates) Rates {
	for key := range keyCount {
		if c.Remove[key] || c.Set[key] != 0 {
			rates[key] = c.Set[key]
		}
	}
	return rates
}
