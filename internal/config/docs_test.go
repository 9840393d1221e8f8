package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/golden"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

const page = "../../docs/settings.md"

func code(text string) string {
	if text == "" {
		return "none"
	}
	return "`" + strings.ReplaceAll(text, ",", "`, `") + "`"
}

func nodeTable(roles ...id.Role) string {
	rows := []string{"| Setting | Default | Allowed | Meaning |", "|---|---|---|---|"}
	for _, s := range slices.Concat(nodeSettings, tlsSettings) {
		if fmt.Sprint(s.Roles()) != fmt.Sprint(roles) {
			continue
		}
		defaults := code(s.Defaults[roles[0]])
		if last := code(s.Defaults[roles[len(roles)-1]]); last != defaults {
			defaults = fmt.Sprintf("broker: %s<br>controller: %s", defaults, last)
		}
		mark := ""
		if _, err := metadata.FindClusterSetting(s.Name); err == nil {
			mark = " ([live](#the-whole-cluster))"
		}
		rows = append(rows, fmt.Sprintf("| `%s`%s | %s | %s | %s |", s.Name, mark, defaults, s.Allowed, s.Doc))
	}
	return strings.Join(rows, "\n")
}

func TestTheSettingsPageIsCurrent(t *testing.T) {
	golden.Section(t, page, "nodes", nodeTable(id.RoleBroker, id.RoleController))
	golden.Section(t, page, "brokers", nodeTable(id.RoleBroker))
	golden.Section(t, page, "controllers", nodeTable(id.RoleController))

	live := []string{"| Setting | Default | Allowed | Meaning |", "|---|---|---|---|"}
	for _, s := range metadata.ClusterSettings() {
		if s.TopicName == "" {
			live = append(live, fmt.Sprintf("| `%s` | %s | %s | %s |", s.Name, code(s.Default), s.Allowed, s.Doc))
		}
	}
	golden.Section(t, page, "live", strings.Join(live, "\n"))

	topics := []string{"| Topic setting | Broker setting ([live](#the-whole-cluster)) | Default | Allowed | Meaning |", "|---|---|---|---|---|"}
	fixed := []string{"| Topic setting | Only value | Why |", "|---|---|---|"}
	for _, s := range metadata.TopicSettings() {
		if s.Fixed {
			fixed = append(fixed, fmt.Sprintf("| `%s` | %s | %s |", s.Name, code(s.Default), s.Doc))
			continue
		}
		topics = append(topics, fmt.Sprintf("| `%s` | %s | %s | %s | %s |", s.Name, code(s.BrokerName), code(s.Default), s.Allowed, s.Doc))
	}
	golden.Section(t, page, "topics", strings.Join(topics, "\n"))
	golden.Section(t, page, "fixed", strings.Join(fixed, "\n"))
}

func TestLiveSettingsHaveTheNodesDefaults(t *testing.T) {
	for _, live := range metadata.ClusterSettings() {
		if s, err := Find(live.Name); err == nil && s.Defaults[id.RoleBroker] != live.Default {
			t.Errorf("%s is %s for a broker, and %s for the cluster", s.Name, s.Defaults[id.RoleBroker], live.Default)
		}
	}
}
