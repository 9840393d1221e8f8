package secretfile_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/secretfile"
)

func TestEveryUsualWayToSaveALineGivesTheSame(t *testing.T) {
	for _, saved := range []string{
		"ä b", "ä b\n", "ä b\r\n", "ä b\r", "\ufeffä b\r\n", "\n \nä b\n\n", "ä b\r\n\x1a",
		"\xff\xfe\xe4\x00 \x00b\x00\r\x00\n\x00", "\xfe\xff\x00\xe4\x00 \x00b",
	} {
		if got, err := secretfile.ReadFrom(strings.NewReader(saved)); got != "ä b" || err != nil {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
}

func TestADoubtfulFileIsRefusedWithoutShowingIt(t *testing.T) {
	for saved, want := range map[string]string{
		"\n": "empty", "secret\nsecret": "2 lines", "secret\xe4": "not UTF-8", "\ufeffsecret\xe4": "not UTF-8", "s\x00e\x00": "not UTF-8",
		strings.Repeat("secret", 1<<12): "more than",
	} {
		if _, err := secretfile.ReadFrom(strings.NewReader(saved)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.20q gave %v, want %q", saved, err, want)
		}
	}
}
