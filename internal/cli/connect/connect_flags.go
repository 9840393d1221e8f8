package connect

import (
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/profile"
)

// FlagAnnotation is the annotation of the flags that every command that connects has.
const FlagAnnotation = "connection"

// addConnectionFlags adds a flag for each part of a profile. There is none for the password itself, since other
// users of a machine can read command lines.
func addConnectionFlags(cmd *cobra.Command, p *profile.Profile, brokersDefault string) {
	flags := cmd.Flags()
	flags.StringSliceVar(&p.Brokers, "brokers", nil, "gRPC `addresses` of one or more brokers"+brokersDefault)
	flags.BoolVar(&p.TLS, "tls", false, "use TLS, and trust the system's authorities; any other --tls flag turns TLS on too")
	flags.StringVar(&p.CAFile, "tls-ca", "", "trust only the authorities in this PEM `file`")
	flags.StringVar(&p.CertFile, "tls-cert", "", "present the client certificate in this PEM `file`")
	flags.StringVar(&p.KeyFile, "tls-key", "", "the PEM `file` with that certificate's key (default the same file)")
	flags.StringVar(&p.ServerName, "tls-server-name", "", "expect this `name` in brokers' certificates, in place of their addresses")
	flags.StringVar(&p.User, "user", "", "log in under this `name`")
	flags.StringVar(&p.PasswordFile, "password-file", "", "the `file` with that user's password (default $"+PasswordVariable+", or else ask)")
	flags.Var(mechanismFlag{&p.Mechanism}, "mechanism", "how to prove the password: SCRAM-SHA-256 (the default), SCRAM-SHA-512 or PLAIN")
	_ = cmd.RegisterFlagCompletionFunc("mechanism", cobra.FixedCompletions(mechanisms(), cobra.ShellCompDirectiveNoFileComp))
}

// listConnectionFlagsApart keeps the connection flags from crowding a command's own in its help.
func listConnectionFlagsApart(cmd *cobra.Command) {
	apart := pflag.NewFlagSet("", pflag.ContinueOnError)
	apart.SortFlags = false
	for name := range strings.FieldsSeq("profile brokers tls tls-ca tls-cert tls-key tls-server-name user password-file mechanism") {
		_ = cmd.Flags().SetAnnotation(name, FlagAnnotation, []string{})
		apart.AddFlag(cmd.Flags().Lookup(name))
	}
	usage := cmd.UsageFunc()
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		apart.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
		err := usage(cmd)
		apart.VisitAll(func(flag *pflag.Flag) { flag.Hidden = false })
		cmd.Printf("\nConnection flags:\n%s", apart.FlagUsages())
		return err
	})
}

func mechanisms() []string {
	return []string{string(client.SCRAMSHA256), string(client.SCRAMSHA512), string(client.Plain)}
}

// A mechanismFlag takes a mechanism's name in either case.
type mechanismFlag struct{ name *string }

func (m mechanismFlag) Type() string { return "name" }

func (m mechanismFlag) String() string { return *m.name }

func (m mechanismFlag) Set(text string) error {
	for _, name := range mechanisms() {
		if strings.EqualFold(text, name) {
			*m.name = name
			return nil
		}
	}
	return fmt.Errorf("choose one of %s", strings.Join(mechanisms(), ", "))
}

// addressesIn splits a list of brokers. Source names where it came from.
func addressesIn(source, list string) ([]string, error) {
	addresses := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, address := range addresses {
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.Contains(address, "/") {
			return nil, command.Usagef("%s has %q, which is not HOST:PORT, such as 127.0.0.1:7071", source, address)
		}
	}
	return addresses, nil
}
