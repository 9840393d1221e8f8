package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/internal/secretfile"
	"github.com/sluicemq/sluice/internal/terminal"
	"github.com/sluicemq/sluice/metadata"
)

const newPasswordHelp = `The password is asked for twice, without echo. If standard input is not a
terminal, it is read from there. It is salted here, and never sent.`

// NewUserCommand returns "sluice user".
func NewUserCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "user", Short: "Manage the users that log in with a password"}
	cmd.AddCommand(newUserCreateCommand(), newUserListCommand(), newUserPasswordCommand(), newUserDeleteCommand())
	return cmd
}

func newUserCreateCommand() *cobra.Command {
	return withNewPassword(&cobra.Command{
		Use:   "create NAME",
		Short: "Create a user",
		Long:  "Create a user, which ACLs and quotas know as User:NAME.\n\n" + newPasswordHelp,
		Example: `  sluice user create alice
  (umask 077; sluice user create billing --generate > billing.password)`,
	}, (*client.Admin).CreateUser, "Created user %q.")
}

func newUserPasswordCommand() *cobra.Command {
	return withNewPassword(&cobra.Command{
		Use:     "password NAME",
		Short:   "Change a user's password",
		Long:    "Change a user's password, and end the sessions that began with the old one.\n\n" + newPasswordHelp,
		Example: "  sluice user password billing --new-password-file billing.password",
	}, (*client.Admin).SetPassword, "Changed the password of user %q.")
}

// withNewPassword completes a command that gives a user a password.
func withNewPassword(cmd *cobra.Command, give func(*client.Admin, context.Context, string, string) error, done string) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = takesUser, cobra.NoFileCompletions
	file := cmd.Flags().String("new-password-file", "", "read the new password from this `file`")
	generate := cmd.Flags().Bool("generate", false, "make up a password, and print it this once")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := command.Exclusive(cmd, "generate", "new-password-file"); err != nil {
			return err
		}
		if cluster.Given.PasswordFile != "" && cluster.Given.User == "" && *file == "" && !*generate {
			return command.Usagef("--password-file has your own password; give that of %q with --new-password-file", args[0])
		}
		result := userChangeJSON{Name: args[0]}
		password, err := newPassword(cmd, result.Name, *file, *generate)
		if err != nil {
			return err
		}
		if err := cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			return adviseOnUser(give(admin, ctx, result.Name, password))
		}); err != nil {
			return err
		}
		if *generate {
			result.Password = password
		}
		if *out == command.OutputJSON {
			return command.PrintJSON(cmd, result)
		}
		command.Notef(cmd, done, result.Name)
		if *generate {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), password)
		}
		return err
	}
	return cmd
}

type userChangeJSON struct {
	Name string `json:"name"`
	// Password is there only with --generate.
	Password string `json:"password,omitempty"`
}

// takesUser does not repeat a second argument, which is likely to be a password.
func takesUser(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return command.Usagef("give only NAME; a password is never taken from the command line")
	}
	if err := command.Takes("NAME")(cmd, args); err != nil {
		return err
	}
	return metadata.CheckUserName(args[0])
}

func newPassword(cmd *cobra.Command, name, file string, generate bool) (password string, err error) {
	switch {
	case generate:
		return rand.Text(), nil
	case file != "" && file != command.StandardStream:
		password, err = connect.ReadPasswordFile(file)
	default:
		if password, err = connect.TakePassword(cmd, fmt.Sprintf("New password of %s: ", name), "The same again: "); err != nil && !terminal.Is(cmd.InOrStdin()) {
			err = fmt.Errorf("%w\nType or pipe one in, or give --new-password-file or --generate", err)
		}
	}
	if err != nil {
		return "", err
	}
	return password, errors.Join(secretfile.CheckNew(password), credential.CheckPassword(password))
}

func adviseOnUser(err error) error {
	switch {
	case errors.Is(err, errcode.DuplicateResource):
		return fmt.Errorf("%w\n\"sluice user password\" changes a user's password", err)
	case errors.Is(err, errcode.ResourceNotFound):
		return fmt.Errorf("%w\n\"sluice user list\" shows the users", err)
	}
	return err
}

type userJSON struct {
	Name        string           `json:"name"`
	Credentials []credentialJSON `json:"credentials"`
}

type credentialJSON struct {
	Mechanism  client.Mechanism `json:"mechanism"`
	Iterations int              `json:"iterations"`
}

func newUserListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the users", Args: command.Takes(), ValidArgsFunction: cobra.NoFileCompletions}
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			users, err := admin.Users(ctx)
			if err != nil {
				return err
			}
			list, table := []userJSON{}, terminal.NewTable("NAME", "MECHANISMS")
			for _, u := range users {
				user := userJSON{Name: u.Name}
				var names []string
				for _, c := range u.Credentials {
					user.Credentials, names = append(user.Credentials, credentialJSON(c)), append(names, string(c.Mechanism))
				}
				list = append(list, user)
				table.Add(u.Name, strings.Join(names, ", "))
			}
			switch {
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, map[string][]userJSON{"users": list})
			case len(users) == 0:
				command.Notef(cmd, `There are no users. "sluice user create NAME" makes one.`)
				return nil
			}
			return table.Print(cmd.OutOrStdout())
		})
	}
	return cmd
}

func newUserDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a user",
		Long: `Delete a user, and end its sessions. Its ACLs and quotas stay, and would apply
to a new user of that name.`,
		Args:              command.Takes("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	ifExists := cmd.Flags().Bool("if-exists", false, "succeed if there is no such user")
	cluster, out := connect.AddFlags(cmd, connect.AnAnswer), command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return cluster.Administer(cmd, func(ctx context.Context, admin *client.Admin) error {
			err := admin.DeleteUser(ctx, args[0])
			switch {
			case err != nil && (!*ifExists || !errors.Is(err, errcode.ResourceNotFound)):
				return adviseOnUser(err)
			case *out == command.OutputJSON:
				return command.PrintJSON(cmd, struct {
					Name    string `json:"name"`
					Deleted bool   `json:"deleted"`
				}{args[0], err == nil})
			case err != nil:
				command.Notef(cmd, "There is no user %q.", args[0])
			default:
				command.Notef(cmd, "Deleted user %q. Its ACLs and quotas stay.", args[0])
			}
			return nil
		})
	}
	return cmd
}
