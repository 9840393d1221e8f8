package records

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
)

// A groupSource reads as a member of a group, and commits exactly what was printed.
type groupSource struct {
	*client.Consumer
	connection *client.Client
}

func (c *consumeCommand) newGroupSource(cmd *cobra.Command, connection *client.Client) (messageSource, error) {
	options := []client.ConsumerOption{
		client.WithGroup(c.group), client.WithOffsetReset(c.from.Position),
		client.OnSkipped(func(s client.Skip) {
			if !errors.Is(s.Cause, client.ErrNoOffset) { // that one is what --from asked for
				command.Notef(cmd, "%s/%d goes on at offset %d instead of %d: %v", s.Topic, s.Partition, s.To, s.From, s.Cause)
			}
		}),
	}
	for _, option := range c.readOptions(cmd) {
		options = append(options, option)
	}
	consumer, err := connection.NewConsumer(options...)
	if err != nil {
		return nil, command.AsUsage(err)
	}
	return groupSource{consumer, connection}, nil
}

func (s groupSource) begin(ctx context.Context, topics []string, partitions []client.Partition) error {
	for _, topic := range topics {
		// A member would wait for a topic that is missing, which here is far more likely a typing error.
		_, err := s.connection.Topic(ctx, topic)
		if err == nil && len(partitions) > 0 {
			err = s.Assign(ctx, topic, partitions...)
		}
		if err != nil {
			return err
		}
	}
	if len(partitions) > 0 {
		return nil
	}
	return s.Subscribe(ctx, topics...)
}

func (s groupSource) next(ctx context.Context) ([]client.Message, error) {
	batch, err := s.Poll(ctx)
	return batch.Messages(), err
}

func (s groupSource) printed(messages []client.Message) { s.Done(messages...) }

func (s groupSource) end() error {
	if err := s.Close(); err != nil {
		return fmt.Errorf("the last records were printed but perhaps not committed, so they may come again: %w", err)
	}
	return nil
}

// A readerSource reads by itself, and remembers nothing.
type readerSource struct {
	*client.Reader
	from client.Position
}

func (c *consumeCommand) newReaderSource(cmd *cobra.Command, connection *client.Client) (messageSource, error) {
	var options []client.ReaderOption
	for _, option := range c.readOptions(cmd) {
		options = append(options, option)
	}
	reader, err := connection.NewReader(options...)
	return readerSource{reader, c.from.Position}, err
}

func (s readerSource) begin(ctx context.Context, topics []string, partitions []client.Partition) error {
	for _, topic := range topics {
		if err := s.Assign(ctx, topic, s.from, partitions...); err != nil {
			return err
		}
	}
	return nil
}

func (s readerSource) next(ctx context.Context) ([]client.Message, error) { return s.Poll(ctx) }

func (readerSource) printed([]client.Message) {}

func (s readerSource) end() error { return s.Close() }
