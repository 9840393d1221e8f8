package integration

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// program is one run of the sluice binary.
type program struct {
	*exec.Cmd
	t              testing.TB
	stdout, stderr syncBuffer
	ended          chan struct{}
}

// outcome is how a program ended.
type outcome struct {
	stdout, stderr string
	status         int
}

// newProgram prepares a run in an empty folder. Its Cmd may be adjusted before start.
func newProgram(t testing.TB, args ...string) *program {
	dependOnSources()
	p := &program{Cmd: exec.CommandContext(t.Context(), sluiceBinary, args...), t: t, ended: make(chan struct{})}
	p.Dir, p.Env, p.Stdout, p.Stderr = t.TempDir(), os.Environ(), &p.stdout, &p.stderr
	return p
}

// start runs the program in the background. It is killed when the test ends.
func (p *program) start() *program {
	p.t.Helper()
	must(p.t, p.Start())
	go func() {
		defer close(p.ended)
		_ = p.Wait() // ProcessState tells how it ended
	}()
	p.t.Cleanup(func() {
		<-p.ended
		if crashMark.MatchString(p.stderr.String()) {
			p.t.Errorf("%q crashed:\n%s", p.Args[1:], p.stderr.String())
		}
	})
	return p
}

// wait kills a program that has not ended when patience runs out.
func (p *program) wait() outcome {
	defer time.AfterFunc(patience, func() { _ = p.Process.Kill() }).Stop()
	<-p.ended
	return outcome{stdout: p.stdout.String(), stderr: p.stderr.String(), status: p.ProcessState.ExitCode()}
}

// awaitStderr waits until the program has written text to standard error.
func (p *program) awaitStderr(text string) {
	p.t.Helper()
	eventually(p.t, func() error {
		select {
		case <-p.ended:
			if !strings.Contains(p.stderr.String(), text) {
				p.t.Fatalf("%q ended without saying %q:\n%s", p.Args[1:], text, p.stderr.String())
			}
		default:
		}
		if !strings.Contains(p.stderr.String(), text) {
			return errors.New("no " + text + " in:\n" + p.stderr.String())
		}
		return nil
	})
}

// runSluice runs a command to its end.
func runSluice(t testing.TB, args ...string) outcome {
	t.Helper()
	return newProgram(t, args...).start().wait()
}

// sluice runs a command against the cluster, with stdin as its input.
func (c *cluster) sluice(stdin string, args ...string) outcome {
	c.t.Helper()
	p := newProgram(c.t, args...)
	p.Stdin = strings.NewReader(stdin)
	p.Env = append(p.Env, "SLUICE_BROKERS="+strings.Join(c.GRPCAddresses(), ","))
	return p.start().wait()
}

// expect ends the test unless the program ended with the status, and said each of the texts on standard error.
func (o outcome) expect(t testing.TB, status int, texts ...string) outcome {
	t.Helper()
	ok := o.status == status
	for _, text := range texts {
		ok = ok && strings.Contains(o.stderr, text)
	}
	if !ok {
		t.Fatalf("want status %d and %q, got status %d\nstdout: %s\nstderr: %s", status, texts, o.status, o.stdout, o.stderr)
	}
	return o
}

// syncBuffer can be read while a program writes to it.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
