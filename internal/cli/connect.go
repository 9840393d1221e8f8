package cli

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/profile"
)

const (
	brokersVariable  = "SLUICE_BROKERS"
	profileVariable  = "SLUICE_PROFILE"
	passwordVariable = "SLUICE_PASSWORD"
	clientID         = "sluice-cli"

	// defaultTimeout outlasts a failover, even of a broker that hangs while the controller changes.
	defaultTimeout = 30 * time.Second

	// completionTimeout is how long a shell may hang after a Tab.
	completionTimeout = time.Second
)

// A target is the cluster that a command talks to.
type target struct {
	cmd     *cobra.Command
	profile string
	// given is what the flags say of the connection.
	given   profile.Profile
	timeout time.Duration
	// password is kept, so that a command that connects twice asks once.
	password string
}

// addTargetFlags gives cmd the connection flags and --timeout. Waits says what the time-out is for.
func addTargetFlags(cmd *cobra.Command, waits string) *target {
	t := &target{cmd: cmd, timeout: defaultTimeout}
	cmd.Flags().Var(positiveDuration{&t.timeout}, "timeout", "how long to wait for "+waits)
	cmd.Flags().StringVar(&t.profile, "profile", "", "connect as the profile with this `name` says (default $"+profileVariable+", or else the one in use)")
	_ = cmd.RegisterFlagCompletionFunc("profile", completeProfile)
	addConnectionFlags(cmd, &t.given, " (default $"+brokersVariable+", the profile's, or else the local cluster)")
	listConnectionFlagsApart(cmd)
	return t
}

// connect returns a client, which dials when it is first used.
func (t *target) connect(options ...client.Option) (*client.Client, error) {
	chosen, err := t.resolve(options)
	if err != nil {
		return nil, err
	}
	security, err := t.securityOptions(chosen)
	if err != nil {
		return nil, err
	}
	all := []client.Option{client.WithClientID(clientID)}
	if t.timeout != defaultTimeout { // by default, a cluster that is not there is given up on sooner
		all = append(all, client.WithConnectTimeout(t.timeout))
	}
	if all = slices.Concat(all, options, security); len(chosen.Brokers) > 0 {
		all = append(all, client.WithBrokers(chosen.Brokers...))
	}
	c, err := client.New(all...)
	if err != nil {
		return nil, usageError{err}
	}
	return c, nil
}

// warnOn has the SDK tell of trouble that no call returns, such as a partition that it keeps trying to read.
func warnOn(stderr io.Writer) client.Option {
	return client.WithLogger(slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
}

// administer runs work against the cluster, within the time-out.
func (t *target) administer(cmd *cobra.Command, work func(context.Context, *client.Admin) error) error {
	c, err := t.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), t.timeout)
	defer cancel()
	return work(ctx, c.Admin())
}

// completeTopic completes a command's first argument with the cluster's topics. Later is what follows it.
func (t *target) completeTopic(later cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, later
		}
		var names []cobra.Completion
		t.timeout = completionTimeout
		// A cluster that is down offers nothing: there is no place for an error in the middle of a command line.
		_ = t.administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			topics, err := admin.ListTopics(ctx)
			for _, topic := range topics {
				if strings.HasPrefix(topic.Name, typed) {
					names = append(names, topic.Name)
				}
			}
			return err
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
