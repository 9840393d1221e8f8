package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/golden"
)

func TestEachMetricHasOneWholeRow(t *testing.T) {
	seen := map[string]bool{}
	for i, spec := range Table() {
		if !strings.HasPrefix(spec.Name, "sluice_") || spec.Help == "" || seen[spec.Name] {
			t.Errorf("metric %d has the row %+v", i, spec)
		}
		seen[spec.Name] = true
	}
}

const pageHead = `# Metrics

Every node serves these at ` + "`/metrics`" + `, beside the standard ` + "`go_*` and `process_*`" + ` series.
[Monitoring](monitoring.md#scrape-the-metrics) says how to scrape them. Counters begin at 0 when the process starts.
`

const pageFoot = `
## Labels

| label | values |
|---|---|
| ~door~ | ~grpc~ or ~kafka~, and for connections also ~http~. What [the gateway](grpc.md#publish-and-read) does for a caller counts under ~grpc~ again, on the broker that it calls. |
| ~kind~ | the name of the gRPC method or [Kafka request](kafka.md), such as ~Produce~. Health checks and reflection are not counted. |
| ~error~ | the [error](errors.md) as the client is told it. A series appears with its first error. |
| ~quota~ | ~producer_byte_rate~ or ~consumer_byte_rate~ |

## Histograms

Their buckets end at %s.
The duration of a kind of request appears with the first such request. That of a write leaves out its wait for a quota.
`

func TestThePageIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(pageHead)
	sections := map[Metric]string{
		Requests: "Requests", TopicBytesIn: "Traffic", Connections: "Clients", Brokers: "Partitions and replication",
		GroupMembers: "Groups and transactions", DiskSize: "Disk", RaftState: "Controllers and metadata",
		PartitionStartOffset: "By partition\n\nThese need `metrics.partitions.enable=true`.", NodeInfo: "The node",
	}
	for i, spec := range Table() {
		if heading, ok := sections[Metric(i)]; ok {
			fmt.Fprintf(&page, "\n## %s\n\n| metric | type | labels | on | meaning |\n|---|---|---|---|---|\n", heading)
		}
		var labels []string
		for _, label := range spec.Labels {
			labels = append(labels, "`"+label+"`")
		}
		nodes := "all"
		if !spec.OnControllers {
			nodes = "brokers"
		} else if !spec.OnBrokers {
			nodes = "controllers"
		}
		fmt.Fprintf(&page, "| `%s` | %s | %s | %s | %s |\n", spec.Name, spec.Kind, strings.Join(labels, ", "), nodes, spec.Help)
	}
	fmt.Fprintf(&page, strings.ReplaceAll(pageFoot, "~", "`"), strings.ReplaceAll(strings.Trim(fmt.Sprint(Bounds()), "[]"), " ", ", "))
	golden.File(t, "../../docs/metrics.md", page.String())
}
