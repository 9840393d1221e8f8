package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/cli/connect"
	"github.com/sluicemq/sluice/internal/profile"
)

// TestMain keeps every test from the profiles of whoever runs it.
func TestMain(m *testing.M) {
	for _, variable := range []string{connect.ProfileVariable, connect.PasswordVariable, connect.BrokersVariable} {
		_ = os.Unsetenv(variable)
	}
	_ = os.Setenv(profile.FileVariable, filepath.Join(os.DevNull, "profiles.json"))
	m.Run()
}

func ownProfiles(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "sluice", "profiles.json")
	t.Setenv(profile.FileVariable, path)
	return path
}

func TestProfilesArePrivateAndShowNoPassword(t *testing.T) {
	path := ownProfiles(t)
	for _, step := range []struct {
		line   string
		status int
		want   string
	}{
		{"profile add p --brokers a:1 --user ann -o json", exitDone, `"passwordSaved":true`},
		{"profile add p --brokers b:1", exitFailed, "--replace"},
		{"profile add q", exitUsage, "--brokers is missing"},
		{"profile add q --brokers a:1 --user ann --mechanism plain", exitUsage, "needs --tls"},
		{"profile add q --brokers a:1 --user ann --password-file hunter2", exitFailed, "does not exist"},
		{"user create ann hunter2", exitUsage, "never taken from the command line"},
		{"user create ann --password-file f", exitUsage, "--new-password-file"},
		{"topic list --brokers x:1 --user ann", exitUsage, "needs a password"},
		{"profile use q", exitFailed, "only p"},
		{"profile use p", exitDone, "in use"},
		{"profile show", exitDone, "ann"},
		{"profile list", exitDone, "a:1"},
		{"profile add q --brokers a:1 --user ann", exitDone, "Saved"},
		{"profile remove p -o json", exitDone, `{"profiles":[{"name":"q","inUse":false`},
		{"profile show", exitFailed, "no profile is in use"},
	} {
		got := invoke(t, "hunter2\n", strings.Fields(step.line)...)
		if all := got.stdout + got.stderr; got.status != step.status || !strings.Contains(all, step.want) || strings.Contains(all, "hunter2") {
			t.Errorf("%s: got %+v, want status %d and %q", step.line, got, step.status, step.want)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestADoubtfulProfilesFileIsRefusedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "profiles.json")
	t.Setenv(profile.FileVariable, path)
	for text, want := range map[string]string{
		`{"version":2,"new":1}`:   "run a newer release",
		"{\n\"password\":hunter2": "line 2 is not JSON",
		`{"version":1,"profiles":{"p":{"brokers":["a:1"],"tsl":true}}}`:           `"tsl"`,
		`{"version":1,"profiles":{"p":{"password":"hunter2"}}}`:                   "has no brokers",
		`{"version":1,"profiles":{"p":{"brokers":["a:1"],"password":"hunter2"}}}`: "chmod 600",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil || os.Chmod(path, 0o644) != nil {
			t.Fatal(err)
		}
		got := invoke(t, "", "profile", "use", "--none")
		if kept, _ := os.ReadFile(path); !strings.Contains(got.stderr, want) || string(kept) != text {
			t.Errorf("%s gave %+v", text, got)
		}
	}
}
