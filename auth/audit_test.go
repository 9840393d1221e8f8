package auth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/errcode"
)

type auditLine struct {
	Event, Principal, Host, Action, Resource, Outcome string
	Count                                             int
}

func auditLines(t *testing.T, log *bytes.Buffer) (lines []auditLine) {
	t.Helper()
	for text := range strings.Lines(log.String()) {
		var line auditLine
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		lines = append(lines, line)
	}
	return lines
}

func auditedGuard(t *testing.T) (g *guarded, changes, failures *bytes.Buffer) {
	g, changes, failures = newGuarded(t, Policy{Enabled: true}), new(bytes.Buffer), new(bytes.Buffer)
	quiet := &slog.HandlerOptions{Level: slog.LevelError}
	g.audit = NewAudit(slog.NewJSONHandler(changes, quiet), slog.NewJSONHandler(failures, quiet))
	return g, changes, failures
}

// Nothing writes the log during the flood, as if its disk had stalled.
func TestAFloodIsSummedUpAndHidesNothingElse(t *testing.T) {
	g, changes, failures := auditedGuard(t)
	const flood = 5000
	for i := range flood {
		_ = g.Check(callerNamed("loud"), Write, Topic(fmt.Sprint("t", i%1000)))
		g.audit.LoginFailed(callerNamed(fmt.Sprint("guess", i)), "PLAIN", errors.New("no such user"))
		g.Changed(callerNamed(fmt.Sprint("clumsy", i)), "create topic", Topic("x"), errcode.TopicAlreadyExists)
	}
	_ = g.Check(callerNamed("quiet"), Read, Group("a\n{\"event\":\"changed\"}"))
	g.Changed(callerNamed("admin"), "delete topic", Topic("orders"), nil)
	g.Changed(callerNamed("admin"), "delete topic", Topic("slow"), errcode.RequestTimedOut)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	g.audit.Run(ctx)

	want := fmt.Sprint([]auditLine{
		{"changed", "User:admin", "10.0.0.1", "delete topic", "orders", "OK", 1},
		{"changed", "User:admin", "10.0.0.1", "delete topic", "slow", "REQUEST_TIMED_OUT", 1},
	})
	if got := fmt.Sprint(auditLines(t, changes)); got != want {
		t.Errorf("the changes are %s", got)
	}
	lines, sums, quiet := auditLines(t, failures), map[string]int{}, 0
	for _, line := range lines {
		if sums[line.Event] += line.Count; line.Principal == "User:quiet" {
			quiet++
		}
	}
	if len(lines) > 2*maxFailures || quiet != 1 || sums["refused"] != flood+1 || sums["login-failed"] != flood || sums["change-failed"] != flood {
		t.Errorf("%d lines, %d of them of the quiet user, stand for %v", len(lines), quiet, sums)
	}
}

func TestRepeatsAreSummedEachMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _, failures := auditedGuard(t)
		go g.audit.Run(t.Context())
		for range 2 {
			for range 10 {
				_ = g.Check(callerNamed("a"), Write, Topic("orders"))
			}
			time.Sleep(auditWindow)
			synctest.Wait()
		}
		var counts []int
		for _, line := range auditLines(t, failures) {
			counts = append(counts, line.Count)
		}
		if fmt.Sprint(counts) != "[1 9 1 9]" {
			t.Errorf("the counts are %v", counts)
		}
	})
}

func TestAnAuditFileIsBoundedAndKeepsWholeLines(t *testing.T) {
	path := filepath.Join(t.TempDir(), "changes.log")
	if err := os.WriteFile(path, []byte("torn"), 0o600); err != nil {
		t.Fatal(err)
	}
	var nodeLog bytes.Buffer
	f, err := OpenAuditFile(path, 15, slog.New(slog.NewTextHandler(&nodeLog, nil)))
	if err != nil {
		t.Fatal(err)
	}
	expect := func(want string, lines ...string) {
		t.Helper()
		for _, line := range lines {
			fmt.Fprintln(f, line)
		}
		older, _ := os.ReadFile(path + ".1")
		newer, _ := os.ReadFile(path)
		if got := string(older) + "|" + string(newer); got != want {
			t.Errorf("the files have %q, want %q", got, want)
		}
	}
	expect("|torn\nline 1\n", "line 1")
	expect("line 2\nline 3\n|line 4\n", "line 2", "line 3", "line 4")
	if err := f.file.Close(); err != nil {
		t.Fatal(err)
	}
	expect("line 2\nline 3\n|line 4\nline 6\n", "line 5", "line 6")
	if err := f.Close(); err != nil || !strings.Contains(nodeLog.String(), "line 5") {
		t.Errorf("got %v, and the node's log has %q", err, nodeLog.String())
	}
}

func TestASumStandsOnlyForWhatItSays(t *testing.T) {
	g, _, failures := auditedGuard(t)
	for _, clientID := range []string{"a", "b", "c"} {
		g.audit.LoginFailed(callerNamed("x").Named(clientID), "PLAIN", errors.New("no TLS"))
	}
	for _, clientID := range []string{"d", "e"} {
		g.audit.LoginFailed(callerNamed("x").Named(clientID), "PLAIN", errors.New("wrong password"))
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	g.audit.Run(ctx)

	var got []string
	for text := range strings.Lines(failures.String()) {
		var line map[string]any
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprintf("%v %v %v", line["detail"], line["client_id"], line["count"]))
	}
	slices.Sort(got)
	if want := []string{"no TLS <nil> 2", "no TLS a 1", "wrong password d 1", "wrong password e 1"}; !slices.Equal(got, want) {
		t.Errorf("the lines are %q, want %q", got, want)
	}
}

func TestAnAuditFileThatIsTakenAwayIsBegunAnew(t *testing.T) {
	for name, takeAway := range map[string]func(path string) error{
		"removed": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"rotated": func(path string) error {
			return errors.Join(os.Rename(path, path+".old"), os.WriteFile(path, nil, 0o600))
		},
	} {
		path := filepath.Join(t.TempDir(), "changes.log")
		f, err := OpenAuditFile(path, 15, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(f, "line 1")
		if err := takeAway(path); err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(f, "line 2")
		fmt.Fprintln(f, "line 3")
		got, err := os.ReadFile(path)
		if err := errors.Join(err, f.Close()); err != nil || string(got) != "line 2\nline 3\n" {
			t.Errorf("once it is %s, the file has %q: %v", name, got, err)
		}
	}
}
