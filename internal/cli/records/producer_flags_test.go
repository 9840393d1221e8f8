package records

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/connect"
)

func TestProducerSettingsOverrideEachOtherInOrder(t *testing.T) {
	cmd := new(cobra.Command)
	flags, cluster := addProducerFlags(cmd), connect.AddFlags(cmd, "")
	file := filepath.Join(t.TempDir(), "p.properties")
	if err := os.WriteFile(file, []byte("acks=0\nretries=1\nbatch.size=1\nmax.block.ms=7\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := cmd.ParseFlags([]string{"--config", file, "--set", "retries=2", "--set", "acks=all", "--acks", "1", "--linger", "0s"}); err != nil {
		t.Fatal(err)
	}
	got, err := flags.gather(cmd, cluster.Timeout)
	want := client.Settings{"acks": "1", "retries": "2", "batch.size": "1", "linger.ms": "0", "max.block.ms": "7", "delivery.timeout.ms": "30000"}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
