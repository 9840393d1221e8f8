package connect

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/profile"
)

func TestAProfilesPasswordGoesOnlyToItsOwnBrokers(t *testing.T) {
	t.Setenv(profile.FileVariable, filepath.Join(t.TempDir(), "profiles.json"))
	t.Setenv(PasswordVariable, "")
	for password, line := range map[string]string{"pa": "add a --brokers a:1,a:2 --user ann --use", "pb": "add b --brokers b:1 --user bob"} {
		cmd := NewProfileCommand()
		cmd.SetArgs(strings.Fields(line))
		cmd.SetIn(strings.NewReader(password + "\n"))
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ flags, profile, brokers, setting, want string }{
		{want: "[a:1 a:2] ann pa"},
		{profile: "b", want: "[b:1] bob pb"},
		{flags: "--profile a", profile: "b", brokers: "x:1", want: "[a:1 a:2] ann pa"},
		{flags: "--brokers a:2", want: "[a:2] ann pa"},
		{flags: "--user eve", want: "[a:1 a:2] eve "},
		{flags: "--brokers a:1,x:1", want: "[a:1 x:1]  "},
		{flags: "--brokers x:1 --user ann", want: "[x:1] ann "},
		{flags: "--brokers x:1", profile: "b", setting: "y:1", want: "[x:1]  "},
		{brokers: "x:1", want: "[x:1]  "},
		{brokers: "a:1", setting: "x:1", want: "[x:1]  "},
		{flags: "--profile a --brokers x:1", want: "--brokers names brokers that are not"},
		{flags: "--profile a", setting: "x:1", want: "bootstrap.servers names brokers that are not"},
		{profile: "b", brokers: "x:1", want: "SLUICE_BROKERS names brokers that are not"},
		{profile: "c", want: `there is no profile "c", only a, b`},
	} {
		t.Setenv(ProfileVariable, c.profile)
		t.Setenv(BrokersVariable, c.brokers)
		cmd := &cobra.Command{}
		cluster := AddFlags(cmd, AnAnswer)
		if err := cmd.ParseFlags(strings.Fields(c.flags)); err != nil {
			t.Fatal(err)
		}
		p, err := cluster.resolve([]client.Option{client.Settings{"bootstrap.servers": c.setting}})
		if got := fmt.Sprintf("%s %s %s", p.Brokers, p.User, p.Password); got != c.want && (err == nil || !strings.HasPrefix(err.Error(), c.want)) {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
}
