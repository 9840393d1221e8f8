package records

import (
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/terminal"
)

type benchJSON struct {
	Topic            string      `json:"topic"`
	Partitions       int         `json:"partitions"`
	Replicas         int         `json:"replicas"`
	Records          int64       `json:"records"`
	Bytes            int64       `json:"bytes"`
	Seconds          float64     `json:"seconds"`
	RecordsPerSecond float64     `json:"recordsPerSecond"`
	BytesPerSecond   float64     `json:"bytesPerSecond"`
	Latency          latencyJSON `json:"latency"`
}

type latencyJSON struct {
	Of      string  `json:"of"`
	Samples int64   `json:"samples"`
	P50     float64 `json:"p50Ms"`
	P99     float64 `json:"p99Ms"`
	P999    float64 `json:"p999Ms"`
	Max     float64 `json:"maxMs"`
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func showMeter(screen io.Writer, doing string, meter *bench.Meter) *terminal.Progress {
	return terminal.ShowProgress(screen, func() string {
		r := meter.Result()
		return fmt.Sprintf("%s: %s, %s, p99 %s", doing, terminal.Count(r.Records, "record"), throughput(r), terminal.Duration(r.Latency.P99))
	})
}

func throughput(r bench.Result) string {
	return fmt.Sprintf("%s records/s, %s/s", terminal.Number(int64(math.Round(r.PerSecond(r.Records)))), terminal.Bytes(int64(r.PerSecond(r.Bytes))))
}

func printBenchResult(cmd *cobra.Command, out command.Output, topic benchTopic, r bench.Result, latencyOf string) error {
	l := r.Latency
	if out == command.OutputJSON {
		return command.PrintJSON(cmd, benchJSON{
			Topic: topic.Name, Partitions: topic.Partitions, Replicas: topic.Replicas,
			Records: r.Records, Bytes: r.Bytes, Seconds: command.Seconds(r.Elapsed),
			RecordsPerSecond: math.Round(r.PerSecond(r.Records)), BytesPerSecond: math.Round(r.PerSecond(r.Bytes)),
			Latency: latencyJSON{latencyOf, l.Samples, milliseconds(l.P50), milliseconds(l.P99), milliseconds(l.P999), milliseconds(l.Max)},
		})
	}
	table := terminal.NewTable()
	table.Add("Topic", fmt.Sprintf("%s, %s of %s", topic.Name, terminal.Count(topic.Partitions, "partition"), terminal.Count(topic.Replicas, "replica")))
	table.Add("Records", fmt.Sprintf("%s (%s) in %s", terminal.Number(r.Records), terminal.Bytes(r.Bytes), terminal.Duration(r.Elapsed)))
	table.Add("Throughput", throughput(r))
	if l.Samples > 0 {
		table.Add("Latency", fmt.Sprintf("p50 %s, p99 %s, p99.9 %s, max %s (%s)", terminal.Duration(l.P50), terminal.Duration(l.P99),
			terminal.Duration(l.P999), terminal.Duration(l.Max), latencyOf))
	}
	return table.Print(cmd.OutOrStdout())
}
