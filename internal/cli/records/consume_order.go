package records

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/priority"
)

// alignIdle is how long a partition that has no more records holds the others under --align.
const alignIdle = time.Second

// orderFlags say which lane's or topic's record is printed next.
type orderFlags struct {
	strict         bool
	maxWait, align time.Duration
	weights        []int
}

func (f *orderFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.strict, "strict", false, "serve the highest lane, or the first TOPIC, that has records (default all by weight)")
	flags.Var(command.PositiveDuration(&f.maxWait), "max-wait", "with --strict, give a turn to one that has waited this long (default 5s)")
	flags.IntSliceVar(&f.weights, "weights", nil, "serve the topics in the ratio of these `numbers`, one for each TOPIC (default in turn)")
	flags.Var(command.PositiveDuration(&f.align), "align", "let no partition run further ahead of the slowest than this, by the records' timestamps")
}

func (f *orderFlags) options(cmd *cobra.Command, topics []string) (options []client.ReadOption, _ error) {
	switch err := command.Exclusive(cmd, "align", "strict", "weights"); {
	case err != nil:
		return nil, err
	case f.maxWait > 0 && !f.strict:
		return nil, command.Usagef("--max-wait needs --strict")
	case len(f.weights) > 0 && len(f.weights) != len(topics):
		return nil, command.Usagef("--weights needs one number for each TOPIC, and has %d for %d; a topic's lanes have their own", len(f.weights), len(topics))
	case f.align > 0:
		return []client.ReadOption{client.WithTimeAlignment(f.align, alignIdle)}, nil
	case f.strict:
		options = append(options, client.WithStrictPriority(f.maxWait))
	}
	if len(f.weights) == 0 && (!f.strict || len(topics) == 1) {
		return options, nil
	}
	ranked := make(priority.Levels, len(topics))
	for i, topic := range topics {
		if ranked[i] = (priority.Level{Name: topic, Weight: 1}); len(f.weights) > 0 {
			ranked[i].Weight = f.weights[i]
		}
	}
	if err := ranked.Check(); err != nil {
		return nil, command.Usagef("the topics cannot be ranked: %w", err)
	}
	return append(options, client.WithTopicPriorities(ranked...)), nil
}
