package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// Setting is one row of the table of node settings.
type Setting struct {
	Name string
	// Defaults has an entry for each role that has the setting.
	Defaults Defaults
	Doc      string
	// Allowed says in words which values are accepted.
	Allowed string
	// TopicName is the topic setting that this one gives the default of, or "".
	TopicName string

	set func(n *Node, text string) error
}

// Defaults is a setting's default by role.
type Defaults map[id.Role]string

func brokers(text string) Defaults     { return Defaults{id.RoleBroker: text} }
func controllers(text string) Defaults { return Defaults{id.RoleController: text} }
func both(text string) Defaults        { return Defaults{id.RoleBroker: text, id.RoleController: text} }

// Roles returns the roles that have the setting, brokers first.
func (s Setting) Roles() []id.Role { return slices.Sorted(maps.Keys(s.Defaults)) }

// Settings returns the table: the nodes' own settings, and then the defaults that brokers give to topics.
func Settings() []Setting {
	all := slices.Concat(nodeSettings, tlsSettings)
	for _, t := range metadata.TopicSettings() {
		if t.BrokerName == "" {
			continue
		}
		s := Setting{Name: t.BrokerName, Defaults: brokers(t.Default), Doc: t.Doc, TopicName: t.Name}
		all = append(all, s.checked(t.Allowed, func(n *Node, text string) bool {
			n.TopicDefaults[t.Name] = text
			return t.Check(text) == nil
		}))
	}
	return all
}

// Check says why a text is not a value of the setting, whatever else is given.
func (s Setting) Check(text string) error {
	n := &Node{Role: s.Roles()[0], Listeners: Addresses{}, Advertised: Addresses{}, TopicDefaults: map[string]string{}}
	n.Values = []Value{{Setting: s}}
	return n.assign(s.Name, strings.TrimSpace(text))
}

// The methods below finish a row of the table with its type.

// parsed takes a function that explains its own refusals.
func (s Setting) parsed(allowed string, set func(n *Node, text string) error) Setting {
	s.Allowed, s.set = allowed, set
	return s
}

// checked takes a function that only says whether the text is allowed.
func (s Setting) checked(allowed string, set func(n *Node, text string) bool) Setting {
	return s.parsed(allowed, func(n *Node, text string) error {
		if !set(n, text) {
			return errors.New("it must be " + allowed)
		}
		return nil
	})
}

func (s Setting) integer(low, high int64, store func(*Node, int64)) Setting {
	return s.checked(fmt.Sprintf("a whole number from %d to %d", low, high), func(n *Node, text string) bool {
		number, err := strconv.ParseInt(text, 10, 64)
		store(n, number)
		return err == nil && low <= number && number <= high
	})
}

func (s Setting) milliseconds(low, high time.Duration, store func(*Node, time.Duration)) Setting {
	return s.integer(low.Milliseconds(), high.Milliseconds(), func(n *Node, ms int64) {
		store(n, time.Duration(ms)*time.Millisecond)
	})
}

func (s Setting) boolean(store func(*Node, bool)) Setting {
	return s.checked("true or false", func(n *Node, text string) bool {
		on := strings.EqualFold(text, "true")
		store(n, on)
		return on || strings.EqualFold(text, "false")
	})
}

func (s Setting) oneOf(words []string, store func(*Node, string)) Setting {
	return s.checked("one of "+strings.Join(words, ", "), func(n *Node, text string) bool {
		word := strings.ToLower(text)
		store(n, word)
		return slices.Contains(words, word)
	})
}

func (s Setting) text(shortest, longest int, store func(*Node, string)) Setting {
	allowed := fmt.Sprintf("text of %d to %d bytes", shortest, longest)
	return s.parsed(allowed, func(n *Node, text string) error {
		if len(text) < shortest || len(text) > longest {
			return errors.New("it must be " + allowed)
		}
		store(n, text)
		return checkPlain(text)
	})
}

// checkPlain refuses text that would be taken as it stands although it is almost surely a slip.
func checkPlain(text string) error {
	switch {
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("it must be UTF-8 without control characters")
	case strings.HasPrefix(text, `"`) || strings.HasPrefix(text, `'`):
		return errors.New("the quotes would be part of the value; leave them out")
	case strings.Contains(text, " #"):
		return errors.New("the comment would be part of the value; give it a line of its own")
	}
	return nil
}
