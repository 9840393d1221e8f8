package records

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
)

// producerFlags are a producer's settings. A flag of its own overrides --set, which overrides --config.
type producerFlags struct {
	acks, compression string
	batchSize         int
	linger            time.Duration
	config            string
	settings          command.Pairs
}

func addProducerFlags(cmd *cobra.Command) *producerFlags {
	f := &producerFlags{acks: "all", compression: "none"}
	command.AddChoiceFlag(cmd, &f.acks, "acks", "", "wait for no replica, the leader, or all that are in sync", "0", "1", "all")
	command.AddChoiceFlag(cmd, &f.compression, "compression", "", "codec for the batches", "none", "gzip", "snappy", "lz4", "zstd")
	flags := cmd.Flags()
	flags.Var(command.AtLeast(1, &f.batchSize), "batch-size", "most bytes in a batch, as batch.size (default 16384)")
	flags.DurationVar(&f.linger, "linger", 0, "how long a batch waits for more records, as linger.ms (default 5ms)")
	flags.Var(&f.settings, "set", "a producer setting, by Kafka's name; may be repeated")
	flags.StringVar(&f.config, "config", "", "read producer settings from this .properties `file`")
	return f
}

// gather returns the settings from all their sources, by Kafka's names.
func (f *producerFlags) gather(cmd *cobra.Command, timeout time.Duration) (client.Settings, error) {
	settings := client.Settings{}
	if f.config != "" {
		var err error
		if settings, err = client.LoadSettings(f.config); err != nil {
			return nil, err
		}
	}
	maps.Copy(settings, f.settings.Settings())
	if f.linger < 0 {
		return nil, command.Usagef("--linger is %s, and cannot be negative", f.linger)
	}
	for _, s := range []struct{ flag, name, value string }{
		{"acks", "acks", f.acks},
		{"compression", "compression.type", f.compression},
		{"batch-size", "batch.size", strconv.Itoa(f.batchSize)},
		{"linger", "linger.ms", wholeMilliseconds(f.linger)},
		{"timeout", "delivery.timeout.ms", wholeMilliseconds(timeout)},
		{"timeout", "max.block.ms", wholeMilliseconds(timeout)},
	} {
		// Only the time-out has a default that differs from the SDK's.
		if _, set := settings[s.name]; cmd.Flags().Changed(s.flag) || s.flag == "timeout" && !set {
			settings[s.name] = s.value
		}
	}
	return settings, nil
}

func wholeMilliseconds(d time.Duration) string {
	return strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10)
}

// openProducer returns a producer, and the client that the caller must close after it.
func openProducer(cmd *cobra.Command, cluster *connect.Target, settings client.Settings) (*client.Client, *client.Producer, error) {
	c, err := cluster.Connect(settings, connect.WarnOn(cmd.ErrOrStderr()))
	if err != nil {
		return nil, nil, err
	}
	producer, err := c.NewProducer(settings)
	if err != nil {
		if !errors.As(err, new(*fs.PathError)) {
			err = command.AsUsage(err)
		}
		return nil, nil, errors.Join(err, c.Close())
	}
	return c, producer, nil
}

// abandon closes a producer without waiting for its records.
func abandon(producer *client.Producer) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = producer.Close(ctx) // it says only that it did not wait
}
