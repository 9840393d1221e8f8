package records

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/record"
)

const (
	// With no bound given, a run ends at the first of these, which keeps it short and the disks empty.
	defaultBenchRecords  = 5_000_000
	defaultBenchBytes    = 512 << 20
	defaultBenchDuration = 10 * time.Second

	defaultBenchRecordSize = 100
	defaultBenchPartitions = 6
	mostBenchWriters       = 10_000

	// cleanUpTimeout is how long the deletion of a throw-away topic may take.
	cleanUpTimeout = 5 * time.Second
)

// A benchCommand holds the flags of sluice bench produce or consume.
type benchCommand struct {
	load     bench.Load
	topic    client.NewTopic
	settings command.Pairs
	producer *producerFlags
	cluster  *connect.Target
	out      *command.Output
}

// A benchRun measures something on a topic that is ready, and says what its latencies are the times of.
type benchRun func(ctx context.Context, session benchSession) (latencyOf string, err error)

// A benchSession is what a run works with.
type benchSession struct {
	client   *client.Client
	producer *client.Producer
	meter    *bench.Meter
	screen   io.Writer
}

// NewBenchCommand returns "sluice produce".
func NewBenchCommand() *cobra.Command {
	produce := &cobra.Command{
		Use:   "produce",
		Short: "Measure writing",
		Long: `Write records of random letters, and report throughput and the latency from each
send to its acknowledgement.

At full speed, latency is mostly the wait in the producer's buffer, and one
record in 17 is timed. Use --sync or --rate to measure the cluster's latency.
With --rate, it runs from the moment at which a record was due; from 50,000 a
second for each writer, again one in 17 is timed.`,
		Example: `  sluice bench produce
  sluice bench produce --record-size 1024 --batch-size 1048576 --duration 5s
  sluice bench produce --sync --writers 48 --topic-set flush.messages=1
  sluice bench produce --rate 50000 --linger 0s -o json`,
	}
	writing := addBenchFlags(produce)
	produce.RunE = func(cmd *cobra.Command, _ []string) error { return writing.run(cmd, writing.produce) }

	consume := &cobra.Command{
		Use:   "consume",
		Short: "Measure reading",
		Long: `Fill a topic, then read it back as fast as possible, and report throughput and
the wait for each poll. With --topic, read what that topic already holds.

With --rate or --sync, write while a reader waits at the end instead, and report
the latency from each record's send to its arrival.`,
		Example: `  sluice bench consume
  sluice bench consume --topic orders
  sluice bench consume --rate 1000 --linger 0s`,
	}
	reading := addBenchFlags(consume)
	consume.RunE = func(cmd *cobra.Command, _ []string) error {
		if !reading.load.Sync && reading.load.Rate == 0 {
			return reading.run(cmd, reading.drain)
		}
		if reading.load.RecordSize < bench.MarkSize {
			return command.Usagef("--record-size must be %d or more, for a record to carry its time of sending", bench.MarkSize)
		}
		return reading.run(cmd, reading.follow)
	}

	cmd := &cobra.Command{Use: "bench", Short: "Measure throughput and latency"}
	cmd.AddCommand(produce, consume)
	return cmd
}

func addBenchFlags(cmd *cobra.Command) *benchCommand {
	b := &benchCommand{
		load:  bench.Load{RecordSize: defaultBenchRecordSize, Writers: 1},
		topic: client.NewTopic{Partitions: defaultBenchPartitions},
	}
	cmd.Args, cmd.ValidArgsFunction = command.Takes(), cobra.NoFileCompletions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(command.Between(1, math.MaxInt64, &b.load.Records), "count", "stop after N records (with no bound: at 5 million, 512 MiB or 10s)")
	flags.Var(command.PositiveDuration(&b.load.Duration), "duration", "stop after this long")
	flags.Var(command.Between(0, record.MaxBatchSize, &b.load.RecordSize), "record-size", "bytes in each value")
	flags.Var(command.AtLeast(1, &b.load.Keys), "keys", "give the records N different keys in turn, as a compacted topic needs (default no key)")
	flags.Var(command.AtLeast(1, &b.load.Rate), "rate", "send N records a second on a fixed schedule (default as fast as possible)")
	flags.Var(command.Between(1, mostBenchWriters, &b.load.Writers), "writers", "goroutines that share the producer")
	flags.BoolVar(&b.load.Sync, "sync", false, "each writer waits for an acknowledgement before it sends again")
	flags.StringVar(&b.load.Topic, "topic", "", "use the topic with this `name` (default a new one, deleted afterwards)")
	flags.Var(command.AtLeast(1, &b.topic.Partitions), "partitions", "partitions of the new topic")
	flags.Var(command.AtLeast(1, &b.topic.Replicas), "replicas", "replicas of the new topic (default the brokers' default.replication.factor)")
	flags.Var(&b.settings, "topic-set", "a setting of the new topic; may be repeated")
	b.producer = addProducerFlags(cmd)
	b.cluster, b.out = connect.AddFlags(cmd, "each record to be written, retries included"), command.AddOutputFlag(cmd)
	_ = cmd.RegisterFlagCompletionFunc("topic", b.cluster.CompleteTopic(cobra.ShellCompDirectiveNoFileComp))
	return b
}

func (b *benchCommand) run(cmd *cobra.Command, measure benchRun) (err error) {
	if err := command.Exclusive(cmd, "topic", "partitions", "replicas", "topic-set"); err != nil {
		return err
	}
	settings, err := b.producer.gather(cmd, b.cluster.Timeout)
	if err != nil {
		return err
	}
	c, producer, err := openProducer(cmd, b.cluster, settings)
	if err != nil {
		return err
	}
	defer c.Close()
	topic, err := b.prepareTopic(cmd.Context(), c.Admin())
	if err != nil {
		return err
	}
	if b.topic.Name != "" {
		defer func() { err = errors.Join(err, b.removeTopic(cmd.Context(), c.Admin())) }()
	}
	meter := bench.NewMeter()
	latencyOf, err := measure(cmd.Context(), benchSession{c, producer, meter, cmd.ErrOrStderr()})
	abandon(producer)
	if err != nil && (cmd.Context().Err() == nil || meter.Result().Records == 0) {
		return err
	}
	// Ctrl-C only ends the run early: what was measured until then holds.
	return printBenchResult(cmd, *b.out, topic, meter.Result(), latencyOf)
}

// A benchTopic is what a result says of its topic.
type benchTopic struct {
	Name                 string
	Partitions, Replicas int
}

func benchTopicOf[Partition interface{ ReplicaCount() int }](name string, partitions []Partition) benchTopic {
	topic := benchTopic{Name: name, Partitions: len(partitions)}
	if len(partitions) > 0 {
		topic.Replicas = partitions[0].ReplicaCount()
	}
	return topic
}

// prepareTopic makes or finds the topic, and waits for its leaders, so that the run times neither.
func (b *benchCommand) prepareTopic(ctx context.Context, admin *client.Admin) (benchTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, b.cluster.Timeout)
	defer cancel()
	if b.load.Topic == "" {
		const nameLength = 8
		b.topic.Name, b.topic.Settings = "bench-"+strings.ToLower(rand.Text()[:nameLength]), b.settings.Settings()
		b.load.Topic = b.topic.Name
		created, err := admin.CreateTopic(ctx, b.topic)
		if err == nil {
			_, _ = admin.DescribeTopic(ctx, created.Name) // whatever is wrong, the run will say
		}
		return benchTopicOf(created.Name, created.Partitions), err
	}
	described, err := admin.DescribeTopic(ctx, b.load.Topic)
	return benchTopicOf(described.Name, described.Partitions), err
}

func (b *benchCommand) removeTopic(ctx context.Context, admin *client.Admin) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	if err := admin.DeleteTopic(ctx, b.topic.Name); err != nil {
		return fmt.Errorf("%w\nThe topic is left over; remove it with \"sluice topic delete %s\"", err, b.topic.Name)
	}
	return nil
}

// boundedLoad returns the load, with the default bounds if it has none.
func (b *benchCommand) boundedLoad() bench.Load {
	load := b.load
	if load.Records == 0 && load.Duration == 0 {
		load.Records = min(defaultBenchRecords, defaultBenchBytes/int64(max(load.RecordSize, 1)))
		load.Duration = defaultBenchDuration
	}
	return load
}

func (b *benchCommand) produce(ctx context.Context, s benchSession) (string, error) {
	defer showMeter(s.screen, "Writing", s.meter).Stop()
	return "acknowledgement", bench.Produce(ctx, s.producer, b.boundedLoad(), s.meter)
}

func (b *benchCommand) drain(ctx context.Context, s benchSession) (string, error) {
	if b.topic.Name != "" {
		filling := s
		filling.meter = bench.NewMeter()
		if _, err := b.produce(ctx, filling); err != nil {
			return "", err
		}
	}
	reader, err := b.openReader(ctx, s.client, client.Earliest(), client.UntilEnd())
	if err != nil {
		return "", err
	}
	defer reader.Close()
	defer showMeter(s.screen, "Reading", s.meter).Stop()
	return "poll", bench.Drain(ctx, reader, b.load, s.meter)
}

func (b *benchCommand) follow(ctx context.Context, s benchSession) (string, error) {
	reader, err := b.openReader(ctx, s.client, client.Latest())
	if err != nil {
		return "", err
	}
	defer reader.Close()
	defer showMeter(s.screen, "Reading", s.meter).Stop()
	return "delivery", bench.Follow(ctx, s.producer, reader, b.boundedLoad(), b.cluster.Timeout, s.meter)
}

func (b *benchCommand) openReader(ctx context.Context, c *client.Client, from client.Position, options ...client.ReaderOption) (*client.Reader, error) {
	reader, err := c.NewReader(options...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, b.cluster.Timeout)
	defer cancel()
	if err := reader.Assign(ctx, b.load.Topic, from); err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	return reader, nil
}
