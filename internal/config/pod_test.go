package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
)

func TestIdAndPortsComeFromAPodsName(t *testing.T) {
	n, err := fromFlags(id.RoleBroker, "node.id=100+eu-1-broker-12", "listeners=EXTERNAL_KAFKA://[::]:9094+3",
		"advertised.listeners=EXTERNAL_KAFKA://edge.example:30920+eu-1-broker-12", "advertised.listeners=GRPC://b-12.sluice:7071")
	if err != nil {
		t.Fatal(err)
	}
	if n.ID != 112 || n.value(NodeID).Text != "112" || n.Listeners[ExternalKafka] != "[::]:9097" || n.Listeners[ExternalGRPC] != "" ||
		n.Advertised.String() != "EXTERNAL_KAFKA://edge.example:30932,GRPC://b-12.sluice:7071" {
		t.Errorf("node %d binds %s and advertises %s", n.ID, n.Listeners, n.Advertised)
	}
}

func TestBadPodSettingsAreExplained(t *testing.T) {
	for flag, want := range map[string]string{
		"node.id=1+$(POD_NAME)":                     "BASE+NAME",
		"node.id=1+sluice-7d9f8-x2k47":              "ends in a dash and a number",
		"node.id=2147483647+b-1":                    "from 0 to 2147483647",
		"listeners=GRPC://:65535+b-1":               "up to 65535",
		"listeners=GRPC://:7071+":                   "BASE+NAME",
		"advertised.listeners=EXTERNAL_GRPC://a:70": "add EXTERNAL_GRPC://HOST:PORT to listeners",
	} {
		if _, err := fromFlags(id.RoleBroker, flag); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
}

func TestServiceVariablesAreNotSettings(t *testing.T) {
	environ := []string{"SLUICE_SET_NODE_ID=2", "SLUICE_SET_TYPO_PORT=1"}
	for _, service := range []string{"SLUICE", "SLUICE_BROKERS", "SLUICE_SET", "SLUICE_SET_NODE"} {
		for _, suffix := range []string{"SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_GRPC", "PORT", "PORT_7071_TCP", "PORT_7071_TCP_ADDR"} {
			environ = append(environ, service+"_"+suffix+"=x")
		}
	}
	var names []string
	for _, a := range FromEnvironment(environ) {
		names = append(names, a.Name)
	}
	if want := []string{"node.id", "typo.port"}; !slices.Equal(names, want) {
		t.Errorf("the settings are %v, want %v", names, want)
	}
}

func TestOnlyDefaultBudgetsShrinkWithMemory(t *testing.T) {
	for _, c := range []struct {
		limit int64
		flags []string
		want  [3]int // tail, queue and keys, in MiB
	}{
		{limit: 1 << 40, want: [3]int{64, 128, 128}},
		{limit: 768 * mebibyte, want: [3]int{64, 128, 128}},
		{limit: 192 * mebibyte, want: [3]int{16, 32, 32}},
		{limit: 192 * mebibyte, flags: []string{tailBytes + "=67108864"}, want: [3]int{64, 32, 32}},
		{limit: 1, want: [3]int{1, 1, 1}},
	} {
		n, err := fromFlags(id.RoleBroker, c.flags...)
		if err != nil {
			t.Fatal(err)
		}
		n.FitMemory(c.limit)
		if got := [3]int{int(n.TailBytes) / mebibyte, n.QueuedRequestBytes / mebibyte, n.CompactionKeyBytes / mebibyte}; got != c.want {
			t.Errorf("with %d bytes and %v the budgets are %v MiB, want %v", c.limit, c.flags, got, c.want)
		}
	}
}
