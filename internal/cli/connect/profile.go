package connect

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/profile"
	"github.com/sluicemq/sluice/internal/terminal"
)

// NewProfileCommand returns "sluice profile".
func NewProfileCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "profile", Short: "Keep clusters' addresses and credentials under names"}
	cmd.AddCommand(newProfileAddCommand(), newProfileListCommand(), newProfileUseCommand(), newProfileShowCommand(), newProfileRemoveCommand())
	return cmd
}

func newProfileAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Save a way to connect",
		Long: `Save a cluster's addresses, and how to log in to it. Files are named in the
profile, and read at each use.

With --user and neither --password-file nor --no-password, the password is asked
for, or read from standard input. It is then kept in the profiles' file, which
is not encrypted and which only you can read.`,
		Example: `  sluice profile add prod --brokers b1.example.com:7071 --tls-ca ca.pem --user alice
  sluice topic list --profile prod`,
		Args:              command.Takes("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var p profile.Profile
	addConnectionFlags(cmd, &p, "")
	cmd.Flags().Lookup("password-file").Usage = "the `file` with that user's password"
	noPassword := cmd.Flags().Bool("no-password", false, "keep no password, but take $"+PasswordVariable+" or ask at each use")
	replace := cmd.Flags().Bool("replace", false, "replace a profile of that name")
	use := cmd.Flags().Bool("use", false, `also do what "sluice profile use" does`)
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := args[0]
		if err := cmp.Or(profile.CheckName(name), command.Exclusive(cmd, "no-password", "password-file")); err != nil {
			return command.AsUsage(err)
		}
		isFree := func(file *profile.File) error {
			if _, taken := file.Profiles[name]; taken && !*replace {
				return fmt.Errorf("profile %q exists already; add --replace to replace it", name)
			}
			return nil
		}
		file, _, err := loadProfiles()
		if err == nil {
			err = cmp.Or(completeNewProfile(&p), isFree(file))
		}
		if err == nil && p.User != "" && p.PasswordFile == "" && !*noPassword {
			if p.Password, err = TakePassword(cmd, fmt.Sprintf("Password of %s: ", p.User)); err != nil && !terminal.Is(cmd.InOrStdin()) {
				err = fmt.Errorf("%w\nType or pipe one in, or give --password-file or --no-password", err)
			}
		}
		if err != nil {
			return err
		}
		note := fmt.Sprintf(`Saved profile %q. Choose it with --profile %[1]s, or with "sluice profile use %[1]s".`, name)
		if *use {
			note = fmt.Sprintf("Saved profile %q, which is now in use.", name)
		}
		return changeProfiles(cmd, *out, note, func(file *profile.File) error {
			if err := isFree(file); err != nil {
				return err
			}
			if file.Profiles[name] = p; *use {
				file.Current = name
			}
			return nil
		})
	}
	return cmd
}

// completeNewProfile tries a new profile's files, and makes their paths good from any folder.
func completeNewProfile(p *profile.Profile) (err error) {
	if p.Brokers, err = addressesIn("--brokers", strings.Join(p.Brokers, ",")); err != nil {
		return err
	}
	if len(p.Brokers) == 0 {
		return command.Usagef("--brokers is missing")
	}
	if err := checkConnection(*p); err != nil {
		return err
	}
	if _, err := tlsConfigOf(*p); err != nil {
		return err
	}
	if p.PasswordFile != "" {
		if info, err := os.Stat(p.PasswordFile); err == nil && !info.Mode().IsRegular() {
			return command.Usagef("--password-file must be a file that lasts; to keep the password in the profile, pipe it in instead")
		}
		if _, err := ReadPasswordFile(p.PasswordFile); err != nil {
			return err
		}
	}
	here, err := filepath.Abs(".")
	*p = p.From(here)
	return err
}

func newProfileUseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "use NAME",
		Short:             "Choose the profile that commands use unless told otherwise",
		Example:           "  sluice profile use prod\n  sluice profile use --none   # the local cluster again",
		ValidArgsFunction: completeProfile,
	}
	none, out := cmd.Flags().Bool("none", false, "use no profile"), command.AddOutputFlag(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *none {
			return command.Takes()(cmd, args)
		}
		return command.Takes("NAME")(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *none {
			return changeProfiles(cmd, *out, "No profile is in use.", func(file *profile.File) error {
				file.Current = ""
				return nil
			})
		}
		defer noteOverrides(cmd)
		return changeProfiles(cmd, *out, fmt.Sprintf("Profile %q is in use.", args[0]), func(file *profile.File) error {
			file.Current = args[0]
			return haveProfile(file, args[0])
		})
	}
	return cmd
}

// noteOverrides tells of variables that take the place of the profile in use.
func noteOverrides(cmd *cobra.Command) {
	for _, variable := range []string{ProfileVariable, BrokersVariable} {
		if value := os.Getenv(variable); value != "" {
			command.Notef(cmd, "In this shell %s is %q, and that comes before the profile in use.", variable, value)
		}
	}
}

func newProfileRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove NAME", Short: "Forget a profile", Args: command.Takes("NAME"), ValidArgsFunction: completeProfile}
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return changeProfiles(cmd, *out, fmt.Sprintf("Removed profile %q.", args[0]), func(file *profile.File) error {
			err := haveProfile(file, args[0])
			if delete(file.Profiles, args[0]); file.Current == args[0] {
				file.Current = ""
			}
			return err
		})
	}
	return cmd
}

// changeProfiles saves a change, and then prints a note, or as JSON the profiles that result.
func changeProfiles(cmd *cobra.Command, out command.Output, note string, change func(*profile.File) error) error {
	path, err := profile.Path()
	if err != nil {
		return err
	}
	var after *profile.File
	if err := profile.Update(path, func(file *profile.File) error {
		after = file
		return change(file)
	}); err != nil {
		return err
	}
	if out == command.OutputJSON {
		return command.PrintJSON(cmd, profilesAsJSON(after))
	}
	command.Notef(cmd, "%s", note)
	return nil
}

// profileJSON is a profile without its password.
type profileJSON struct {
	Name  string `json:"name"`
	InUse bool   `json:"inUse"`
	profile.Profile
	PasswordSaved bool `json:"passwordSaved"`
}

func profileAsJSON(file *profile.File, name string) profileJSON {
	p := file.Profiles[name]
	saved := p.Password != ""
	p.Password, p.TLS = "", p.UsesTLS()
	return profileJSON{name, name == file.Current, p, saved}
}

type profilesJSON struct {
	Profiles []profileJSON `json:"profiles"`
}

func profilesAsJSON(file *profile.File) profilesJSON {
	list := []profileJSON{}
	for _, name := range slices.Sorted(maps.Keys(file.Profiles)) {
		list = append(list, profileAsJSON(file, name))
	}
	return profilesJSON{list}
}

func newProfileListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the profiles", Args: command.Takes(), ValidArgsFunction: cobra.NoFileCompletions}
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, _, err := loadProfiles()
		switch {
		case err != nil:
			return err
		case *out == command.OutputJSON:
			return command.PrintJSON(cmd, profilesAsJSON(file))
		case len(file.Profiles) == 0:
			command.Notef(cmd, `There are no profiles. "sluice profile add" makes one.`)
			return nil
		}
		defer noteOverrides(cmd)
		table := terminal.NewTable("NAME", "IN USE", "TLS", "USER", "BROKERS")
		for _, p := range profilesAsJSON(file).Profiles {
			table.Add(p.Name, yesOrNo(p.InUse), yesOrNo(p.TLS), cmp.Or(p.User, "-"), strings.Join(p.Brokers, ","))
		}
		return table.Print(cmd.OutOrStdout())
	}
	return cmd
}

func newProfileShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "show [NAME]",
		Short:             "Show a profile, by default the one in use, without its password",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeProfile,
	}
	out := command.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, path, err := loadProfiles()
		if err != nil {
			return err
		}
		name := cmp.Or(strings.Join(args, ""), os.Getenv(ProfileVariable), file.Current)
		if name == "" {
			return fmt.Errorf("no profile is in use; \"sluice profile list\" shows those in %q", path)
		}
		if err := haveProfile(file, name); err != nil {
			return err
		}
		p := profileAsJSON(file, name)
		if *out == command.OutputJSON {
			return command.PrintJSON(cmd, p)
		}
		defer noteOverrides(cmd)
		table := terminal.NewTable("SETTING", "VALUE")
		for _, row := range [][2]string{
			{"name", p.Name}, {"in use", yesOrNo(p.InUse)}, {"kept in", path}, {"brokers", strings.Join(p.Brokers, ",")},
			{"tls", yesOrNo(p.TLS)}, {"tls-ca", p.CAFile}, {"tls-cert", p.CertFile}, {"tls-key", p.KeyFile}, {"tls-server-name", p.ServerName},
			{"user", p.User}, {"mechanism", p.Mechanism}, {"password-file", p.PasswordFile}, {"password saved", yesOrNo(p.PasswordSaved)},
		} {
			if row[1] != "" {
				table.Add(row[:]...)
			}
		}
		return table.Print(cmd.OutOrStdout())
	}
	return cmd
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func loadProfiles() (file *profile.File, path string, err error) {
	if path, err = profile.Path(); err == nil {
		file, err = profile.Load(path)
	}
	return file, path, err
}

func completeProfile(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	file, _, err := loadProfiles()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return slices.Sorted(maps.Keys(file.Profiles)), cobra.ShellCompDirectiveNoFileComp
}
