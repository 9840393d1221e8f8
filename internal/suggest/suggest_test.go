package suggest

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	valid := []string{"flush.ms", "retention.bytes", "retention.ms"}
	for name, want := range map[string]string{
		"retension.ms":                "retention.ms",
		"RETENTION_BYTES":             "retention.bytes",
		"":                            "flush.ms",
		strings.Repeat("\xff", 1<<20): "flush.ms",
	} {
		if got := Nearest(name, valid); got != want {
			t.Errorf("Nearest(%.20q) = %q, want %q", name, got, want)
		}
	}
	if got := Nearest("x", nil); got != "" {
		t.Errorf("with no valid names, got %q", got)
	}
}
