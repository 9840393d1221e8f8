package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/chaos/history"
)

type chaosVerdict struct {
	OK        bool
	Totals    history.Totals
	Faults    []struct{ Kind string }
	Anomalies []history.Finding
	Dir       string
}

// newChaos prepares a light run that keeps its cluster in the program's own folder.
func newChaos(t *testing.T, args ...string) *program {
	p := newProgram(t, append([]string{"chaos", "--rate=300", "--set=broker.session.timeout.ms=1000", "-o=json"}, args...)...)
	p.Env = append(p.Env, "TMPDIR="+p.Dir)
	return p
}

func chaosVerdictOf(t *testing.T, ended outcome) (verdict chaosVerdict) {
	t.Helper()
	if err := json.Unmarshal([]byte(ended.stdout), &verdict); err != nil {
		t.Fatalf("%v, in %+v", err, ended)
	}
	return verdict
}

func expectNoChaosFolder(t *testing.T, p *program) {
	t.Helper()
	if left, _ := filepath.Glob(filepath.Join(p.Dir, "sluice-chaos-*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// The seed has every kind of fault in its first seconds.
func TestChaosFindsNoAnomaly(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"log", "transactions"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newChaos(t, "--workload", name, "--seed=88", "--duration=9s", "--report=report.html")
			ended := p.start().wait()
			verdict := chaosVerdictOf(t, ended)
			if ended.status != 0 || !verdict.OK || len(verdict.Faults) == 0 || verdict.Totals.Read == 0 {
				t.Fatalf("%+v\n%s", verdict, ended.stderr)
			}
			page, err := os.ReadFile(filepath.Join(p.Dir, "report.html"))
			if must(t, err); !strings.Contains(string(page), "No anomalies") {
				t.Errorf("the report has no verdict:\n%s", page)
			}
			expectNoChaosFolder(t, p)
		})
	}
}

// The seed cuts a leader off for longer than its session, while it goes on acknowledging. A starved machine may
// let the cut end before anybody has acted on it, so there is more than one try.
func TestChaosReportsWhatAcksOneLoses(t *testing.T) {
	t.Parallel()
	const tries = 5
	for range tries {
		ended := newChaos(t, "--acks=1", "--faults=partition", "--seed=17", "--duration=4s").start().wait()
		verdict := chaosVerdictOf(t, ended)
		if verdict.OK || verdict.Anomalies[0].Kind != history.Lost {
			continue
		}
		ended.expect(t, 1, "seed 17 found anomalies", verdict.Dir)
		if _, err := os.Stat(filepath.Join(verdict.Dir, "broker-1.out")); err != nil {
			t.Errorf("the logs were not kept: %v", err)
		}
		return
	}
	t.Fatalf("no record was reported lost in %d runs", tries)
}

func TestChaosCleansUpWhenInterrupted(t *testing.T) {
	t.Parallel()
	p := newChaos(t, "--faults=pause", "--seed=1").start()
	p.awaitStderr("freeze")
	must(t, p.Process.Signal(os.Interrupt))
	p.wait().expect(t, 1, "Interrupted.")
	expectNoChaosFolder(t, p)
}

func TestChaosRefusesWhatMakesNoRun(t *testing.T) {
	t.Parallel()
	runSluice(t, "chaos", "--faults=kill,flood").expect(t, 2, `"flood" is no kind of fault; choose from kill,term,`)
	runSluice(t, "chaos", "--duration=10h").expect(t, 2, "lower --rate or --duration")
	runSluice(t, "chaos", "--set=min.insync.replica=1").expect(t, 2, "min.insync.replicas")
	runSluice(t, "chaos", "--report=missing/report.html").expect(t, 1, "cannot write the report")
}
