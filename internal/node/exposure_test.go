package node

import (
	"bytes"
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/id"
)

func TestTheWarningNamesWhatEachListenerLacks(t *testing.T) {
	const (
		encrypted = "ssl.keystore.location=a "
		peers     = "peer.ssl.keystore.location=a peer.ssl.truststore.location=b "
		passwords = "sasl.enabled.mechanisms=SCRAM-SHA-512 "
		acls      = "authorizer.enable=true super.users=User:a "
	)
	warning := regexp.MustCompile(`WITHOUT (.*?):.* listener=(\w+)`)
	for given, want := range map[string]string{
		"":                                   "KAFKA: AUTHENTICATION OR ENCRYPTION OR ACLS; PEER: AUTHENTICATION OR ENCRYPTION; ",
		encrypted + peers:                    "KAFKA: AUTHENTICATION OR ACLS; ",
		passwords + acls + peers:             "KAFKA: ENCRYPTION; ",
		encrypted + passwords + acls:         "PEER: AUTHENTICATION OR ENCRYPTION; ",
		encrypted + passwords + acls + peers: "",
	} {
		assignments, err := config.FromFlags(strings.Fields(given))
		if err != nil {
			t.Fatal(err)
		}
		settings, err := config.Resolve(id.RoleBroker, assignments)
		if err != nil {
			t.Fatal(err)
		}
		var log, got bytes.Buffer
		warnOfGaps(settings, config.Addresses{config.Kafka: ":9092", config.Peer: ":7091"}, slog.New(slog.NewTextHandler(&log, nil)))
		for _, found := range warning.FindAllStringSubmatch(log.String(), -1) {
			got.WriteString(found[2] + ": " + found[1] + "; ")
		}
		if got.String() != want {
			t.Errorf("with %q it warns of %q, want %q", given, &got, want)
		}
	}
}
