package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
)

func TestMechanisms(t *testing.T) {
	for text, want := range map[string]string{
		"SCRAM-SHA-512, SCRAM-SHA-256": "[SCRAM-SHA-512 SCRAM-SHA-256]",
		"PLAIN":                        "only over TLS",
		"GSSAPI":                       "any of SCRAM-SHA-256",
		",":                            "any of SCRAM-SHA-256",
	} {
		n, err := Resolve(id.RoleBroker, []Assignment{{Name: Mechanisms, Value: text}})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(n.Authentication().Mechanisms)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}
