package cli

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/cli/connect"
)

// A result is how a command line ended.
type result struct {
	stdout, stderr string
	status         int
}

func invoke(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	root := newRootCommand()
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	status := execute(t.Context(), root, args)
	return result{stdout.String(), stderr.String(), status}
}

func TestWrongUsageIsRefusedBeforeAnyWork(t *testing.T) {
	for line, want := range map[string]string{
		"topci":                         `did you mean "topic"?`,
		"doctor":                        `did you mean "cluster doctor"?`,
		"help topic crate":              `did you mean "create"?`,
		"topic crate t":                 `did you mean "create"?`,
		"topic create":                  "NAME is missing",
		"topic create a b":              `unexpected argument "b"`,
		"topic create t --partitions 0": "from 1 to",
		"topic create t --set x":        "KEY=VALUE",
		"topic alter t":                 "nothing to change",
		"topic list -o yaml":            "choose one of text, json",
		"topic list --brokers host":     "not HOST:PORT",
		"topic list --timeout 5":        "with its unit",
		"version --colour":              "unknown flag",

		"produce":                                          "TOPIC is missing",
		"produce t --acks 2":                               "choose one of 0, 1, all",
		"produce t --key-field id":                         "--key-field is for --format json or csv",
		"produce t a.csv --key k --key-field id":           "cannot be used together",
		"produce t a.csv --delimiter ab":                   "not one character",
		"produce t --encoding klingon":                     "unknown encoding",
		"produce t --timestamp 2026-03-01":                 "names no time zone",
		"produce t --set lingr.ms=5":                       "linger.ms",
		"produce t --acks 1 --set enable.idempotence=true": "acks",
		"produce --replay j --key k":                       "cannot be used together",
		"consume t --from yesterday":                       "give earliest, latest",
		"consume t --from -1":                              "give earliest, latest",
		"consume t --count 0":                              "from 1 to",
		"bench produce --topic t --partitions 2":           "cannot be used together",
		"bench consume --rate 5 --record-size 8":           "16 or more",
	} {
		got := invoke(t, "", strings.Fields(line)...)
		if got.status != exitUsage || got.stdout != "" || !strings.Contains(got.stderr, want) || !strings.Contains(got.stderr, "--help") {
			t.Errorf("%s: got %+v, want status 2 and %q", line, got, want)
		}
	}
}

func TestBrokersComeFromTheFlagAndThenTheEnvironment(t *testing.T) {
	t.Setenv(connect.BrokersVariable, "from-variable")
	if got := invoke(t, "", "topic", "list"); !strings.Contains(got.stderr, `SLUICE_BROKERS has "from-variable"`) {
		t.Errorf("got %+v", got)
	}
	if got := invoke(t, "", "--brokers", "from-flag", "topic", "list"); !strings.Contains(got.stderr, `--brokers has "from-flag"`) {
		t.Errorf("got %+v", got)
	}
}

func TestErrorsCannotSteerTheTerminal(t *testing.T) {
	if got := invoke(t, "", "version", "--\x1b[2J"); strings.Contains(got.stderr, "\x1b") || !strings.Contains(got.stderr, `\x1b[2J`) {
		t.Errorf("got %q", got.stderr)
	}
}

func TestVersion(t *testing.T) {
	var b build
	if err := json.Unmarshal([]byte(invoke(t, "", "version", "-o", "json").stdout), &b); err != nil || b.Version == "" || b.Go != runtime.Version() {
		t.Errorf("got %+v, %v", b, err)
	}
	if got := invoke(t, "", "--version"); got != invoke(t, "", "version") {
		t.Errorf("--version differs from the command: %+v", got)
	}
}
