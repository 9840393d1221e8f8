package integration

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func TestGatewayPythonExample(t *testing.T) {
	t.Parallel()
	var python string
	for _, candidate := range []string{"python3", "/usr/bin/python3"} {
		if exec.CommandContext(t.Context(), candidate, "-c", "import grpc, grpc_tools.protoc").Run() == nil {
			python = candidate
		}
	}
	const missing = "no python3 has grpcio and grpcio-tools (in Debian, python3-grpcio and python3-grpc-tools)"
	if python == "" && os.Getenv("CI") != "" {
		t.Fatal(missing)
	} else if python == "" {
		t.Skip(missing)
	}
	brokers := strings.Join(sharedCluster(t).GRPCAddresses(), ",")
	example := exec.CommandContext(testContext(t), python, "../examples/python/orders.py", "--brokers", brokers, "--topic", topicName(t))
	example.Stderr = t.Output()
	output, err := example.Output()
	must(t, err)
	grpcWantEqual(t, strings.Split(strings.TrimSpace(string(output)), "\n"),
		"sequence 1 is at 2@0, 0@0",
		"sequence 1 is at 2@0, 0@0",
		"sequence 2 is at 2@1",
		"0@0 b'grace' b'1 tea' {}",
		"2@0 b'ada' b'2 coffees' {'table': b'7'}",
		"2@1 b'ada' None {}",
		"run 1 of the group handled 3",
		"run 2 of the group handled 0",
	)
}

func TestGatewayCommandsInTheDocs(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"grpcurl", "jq"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(tool + " is not installed")
		}
	}
	page, err := os.ReadFile("../docs/grpc.md")
	must(t, err)
	c, topic := sharedCluster(t), topicName(t)
	localize := strings.NewReplacer(`"orders"`, `"`+topic+`"`,
		"127.0.0.1:7071", c.node(1).GRPC, "127.0.0.1:7072", c.node(2).GRPC, "127.0.0.1:7073", c.node(3).GRPC)
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		script += localize.Replace(block[1])
	}
	output, err := exec.CommandContext(testContext(t), "sh", "-ec", script).CombinedOutput()
	if err != nil || !strings.Contains(string(output), `"valueText": "2 coffees"`) {
		t.Fatalf("the commands ended with %v:\n%s", err, output)
	}
	values := c.grpcStubs(1).readValues(t, &sluicev1.ReadRequest{Topic: topic})
	slices.Sort(values)
	grpcWantEqual(t, values, "2 coffees", "once")
}
