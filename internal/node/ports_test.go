package node

import (
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/datadir"
)

func TestWhatIsAdvertised(t *testing.T) {
	machine, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ given, asked, want string }{
		{"b1.example:19092", ":9092", "b1.example:19092"},
		{"", "localhost:0", "localhost:4000"},
		{"", "[::1]:4000", "[::1]:4000"},
		{"", ":4000", machine + ":4000"},
		{"", "0.0.0.0:4000", machine + ":4000"},
	} {
		if got, err := advertise(c.given, c.asked, &net.TCPAddr{Port: 4000}); err != nil || got != c.want {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
}

func TestListeningBeyondLoopbackIsWarnedOf(t *testing.T) {
	for address, warns := range map[string]bool{"127.0.0.1:1": false, "[::1]:1": false, "[::]:1": true, "192.0.2.1:1": true} {
		var log strings.Builder
		p := &process{
			settings: &config.Node{}, dir: &datadir.Dir{}, ports: &ports{bound: config.Addresses{config.Kafka: address}},
			logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		}
		p.announce()
		if strings.Contains(log.String(), "KAFKA://"+address) != warns {
			t.Errorf("binding %s logged %q", address, log.String())
		}
	}
}
