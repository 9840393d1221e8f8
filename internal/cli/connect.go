package cli

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
)

const (
	brokersVariable = "SLUICE_BROKERS"
	clientID        = "sluice-cli"

	// defaultTimeout outlasts a failover, even of a broker that hangs while the controller changes.
	defaultTimeout = 30 * time.Second

	// completionTimeout is how long a shell may hang after a Tab.
	completionTimeout = time.Second
)

// A target is the cluster that a command talks to.
type target struct {
	brokers []string
	timeout time.Duration
}

// addTargetFlags gives cmd --brokers and --timeout. Waits says what the time-out is for.
func addTargetFlags(cmd *cobra.Command, waits string) *target {
	t := &target{timeout: defaultTimeout}
	cmd.Flags().StringSliceVar(&t.brokers, "brokers", nil,
		"gRPC `addresses` of one or more brokers (default $"+brokersVariable+", or else the local cluster)")
	cmd.Flags().Var(positiveDuration{&t.timeout}, "timeout", "how long to wait for "+waits)
	return t
}

// connect returns a client, which dials when it is first used.
func (t *target) connect(options ...client.Option) (*client.Client, error) {
	source, list := "--brokers", strings.Join(t.brokers, ",")
	if list == "" {
		source, list = brokersVariable, os.Getenv(brokersVariable)
	}
	addresses := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, address := range addresses {
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.Contains(address, "/") {
			return nil, usagef("%s has %q, which is not HOST:PORT, such as 127.0.0.1:7071", source, address)
		}
	}
	all := []client.Option{client.WithClientID(clientID)}
	if t.timeout != defaultTimeout { // by default, a cluster that is not there is given up on sooner
		all = append(all, client.WithConnectTimeout(t.timeout))
	}
	if len(addresses) > 0 {
		all = append(all, client.WithBrokers(addresses...))
	}
	if all = append(all, options...); len(t.brokers) > 0 { // a setting overrides the variable, but not the flag
		all = append(all, client.WithBrokers(addresses...))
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
