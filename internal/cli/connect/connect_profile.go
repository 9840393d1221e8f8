package connect

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/cli/command"
	"github.com/sluicemq/sluice/internal/profile"
)

// resolve returns the connection that flags, settings, variables and profiles come to.
//
// A profile is for its own brokers. If others are named, none of it is used, so its password cannot go astray.
func (t *Target) resolve(options []client.Option) (profile.Profile, error) {
	source, addresses, err := t.namedBrokers(options)
	if err != nil {
		return profile.Profile{}, err
	}
	asked := cmp.Or(t.profile, os.Getenv(ProfileVariable))
	name, base, err := findProfile(asked)
	if err != nil {
		return profile.Profile{}, err
	}
	if !base.Covers(addresses) {
		if t.profile != "" || asked != "" && source == BrokersVariable {
			return profile.Profile{}, command.Usagef("%s names brokers that are not those of profile %q (%s); leave one of the two out",
				source, name, strings.Join(base.Brokers, ","))
		}
		base = profile.Profile{}
	}
	if len(addresses) > 0 {
		base.Brokers = addresses
	}
	return overlay(base, t.Given), nil
}

// namedBrokers returns the addresses that are given outside a profile, and who gives them.
func (t *Target) namedBrokers(options []client.Option) (source string, addresses []string, err error) {
	const setting = "bootstrap.servers"
	var list string
	if t.profile == "" { // a flag outranks a variable
		source, list = BrokersVariable, os.Getenv(BrokersVariable)
	}
	for _, option := range options {
		if settings, ok := option.(client.Settings); ok && strings.Trim(settings[setting], ", \t") != "" {
			source, list = setting, settings[setting]
		}
	}
	if given := strings.Join(t.Given.Brokers, ","); given != "" {
		source, list = "--brokers", given
	}
	addresses, err = addressesIn(source, list)
	return source, addresses, err
}

// overlay returns a profile with what the flags give in place of its own.
func overlay(p, given profile.Profile) profile.Profile {
	p.TLS = p.TLS || given.TLS
	p.CAFile, p.ServerName = cmp.Or(given.CAFile, p.CAFile), cmp.Or(given.ServerName, p.ServerName)
	if given.CertFile != "" {
		p.CertFile, p.KeyFile = given.CertFile, ""
	}
	p.KeyFile = cmp.Or(given.KeyFile, p.KeyFile)
	if given.PasswordFile != "" || given.User != "" && given.User != p.User {
		p.Password, p.PasswordFile = "", given.PasswordFile
	}
	p.User, p.Mechanism = cmp.Or(given.User, p.User), cmp.Or(given.Mechanism, p.Mechanism)
	return p
}

// findProfile returns the profile that is asked for, or else the one in use, or else none.
func findProfile(asked string) (name string, p profile.Profile, err error) {
	path, err := profile.Path()
	if err != nil && asked == "" { // as in a container whose user has no home
		return "", p, nil
	} else if err != nil {
		return "", p, err
	}
	file, err := profile.Load(path)
	if err != nil {
		return "", p, err
	}
	if name = cmp.Or(asked, file.Current); name == "" {
		return "", p, nil
	}
	if err := haveProfile(file, name); err != nil {
		return "", p, err
	}
	return name, file.Profiles[name].From(filepath.Dir(path)), nil
}

func haveProfile(file *profile.File, name string) error {
	if _, ok := file.Profiles[name]; ok {
		return nil
	}
	if len(file.Profiles) == 0 {
		return fmt.Errorf(`there is no profile %q; "sluice profile add" makes one`, name)
	}
	return fmt.Errorf("there is no profile %q, only %s", name, strings.Join(slices.Sorted(maps.Keys(file.Profiles)), ", "))
}
