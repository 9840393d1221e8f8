// Package connect finds the cluster that a command talks to, from flags, variables and profiles, and has
// "sluice profile". A profile's password goes only to that profile's brokers.
package connect

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/profile"
)

// The environment variables that stand in for flags.
const (
	BrokersVariable  = "SLUICE_BROKERS"
	ProfileVariable  = "SLUICE_PROFILE"
	PasswordVariable = "SLUICE_PASSWORD"
)

const (
	clientID = "sluice-cli"

	// defaultTimeout outlasts a failover, even of a broker that hangs while the controller changes.
	defaultTimeout = 30 * time.Second

	// completionTimeout is how long a shell may hang after a Tab.
	completionTimeout = time.Second
)

// A Target is the cluster that a command talks to.
type Target struct {
	cmd     *cobra.Command
	profile string
	// Given is what the flags say of the connection.
	Given   profile.Profile
	Timeout time.Duration
	// password is kept, so that a command that connects twice asks once.
	password string
}

// AddFlags gives cmd the connection flags and --timeout. Waits says what the time-out is for.
func AddFlags(cmd *cobra.Command, waits string) *Target {
	t := &Target{cmd: cmd, Timeout: defaultTimeout}
	cmd.Flags().Var(command.PositiveDuration(&t.Timeout), "timeout", "how long to wait for "+waits)
	cmd.Flags().StringVar(&t.profile, "profile", "", "connect as the profile with this `name` says (default $"+ProfileVariable+", or else the one in use)")
	_ = cmd.RegisterFlagCompletionFunc("profile", completeProfile)
	addConnectionFlags(cmd, &t.Given, " (default $"+BrokersVariable+", the profile's, or else the local cluster)")
	listConnectionFlagsApart(cmd)
	return t
}

// Connect returns a client, which dials when it is first used.
func (t *Target) Connect(options ...client.Option) (*client.Client, error) {
	chosen, err := t.resolve(options)
	if err != nil {
		return nil, err
	}
	security, err := t.securityOptions(chosen)
	if err != nil {
		return nil, err
	}
	all := []client.Option{client.WithClientID(clientID)}
	if t.Timeout != defaultTimeout { // by default, a cluster that is not there is given up on sooner
		all = append(all, client.WithConnectTimeout(t.Timeout))
	}
	if all = slices.Concat(all, options, security); len(chosen.Brokers) > 0 {
		all = append(all, client.WithBrokers(chosen.Brokers...))
	}
	c, err := client.New(all...)
	if err != nil {
		return nil, command.AsUsage(err)
	}
	return c, nil
}

// WarnOn has the SDK tell of trouble that no call returns, such as a partition that it keeps trying to read.
func WarnOn(stderr io.Writer) client.Option {
	return client.WithLogger(slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
}

// Administer runs work against the cluster, within the time-out.
func (t *Target) Administer(cmd *cobra.Command, work func(context.Context, *client.Admin) error) error {
	c, err := t.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), t.Timeout)
	defer cancel()
	return work(ctx, c.Admin())
}

// CompleteTopic completes a command's first argument with the cluster's topics. Later is what follows it.
func (t *Target) CompleteTopic(later cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, later
		}
		var names []cobra.Completion
		t.Timeout = completionTimeout
		// A cluster that is down offers nothing: there is no place for an error in the middle of a command line.
		_ = t.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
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

// AnAnswer is what most commands tell [AddFlags] that they wait for.
const AnAnswer = "the cluster's answer"

// Within makes one call under the command's time-out.
func Within[Answer any](cmd *cobra.Command, cluster *Target, call func(context.Context) (Answer, error)) (Answer, error) {
	ctx, cancel := context.WithTimeout(cmd.Context(), cluster.Timeout)
	defer cancel()
	return call(ctx)
}

// CompleteGroup completes a command's one argument with the cluster's groups.
func (t *Target) CompleteGroup(cmd *cobra.Command, args []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	t.Timeout = completionTimeout
	_ = t.Administer(cmd, func(ctx context.Context, admin *client.Admin) error { // a cluster that is down offers nothing
		groups, err := admin.ListGroups(ctx)
		for _, g := range groups {
			// A group's name can be any text, and a shell would act on some of it.
			if strings.HasPrefix(g.Name, typed) && command.ShellWord(g.Name) == g.Name {
				names = append(names, g.Name)
			}
		}
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}
