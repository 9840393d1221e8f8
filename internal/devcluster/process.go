package devcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/faults"
)

const (
	livePath = "/livez"
	// Not /readyz, which waits for a broker's ISRs: a fault that is in force may keep it out of them.
	joinedPath = "/joinedz"
	// supervisorArgument ends a node's command line. Descriptor 3 is the first of ExtraFiles.
	supervisorArgument = "--" + faults.Flag + "=3"

	// startTimeout is how long a node has to become ready, recovery of its logs included.
	startTimeout = 2 * time.Minute
	pollInterval = 20 * time.Millisecond
	// An error quotes at most the last quotedLines lines within the last quotedBytes of a node's output.
	quotedLines = 5
	quotedBytes = 4096
)

// process is one run of a node.
type process struct {
	place     place
	node      Node // as it was before this run: for its name, addresses and paths
	cmd       *exec.Cmd
	faults    *faults.Remote
	logOffset int64         // where this run's output begins
	ended     chan struct{} // closed once the process is reaped and noted as down
	// suspending orders pauses and resumptions, since a pause waits for a state that a resumption ends.
	suspending sync.Mutex

	state State // guarded by the cluster's mu
}

// RunsNode reports whether a supervisor wrote a command line. A program that is its own [Options.Binary] must
// then act as the sluice program.
func RunsNode(arguments []string) bool {
	return len(arguments) > 3 && arguments[2] == "run" && arguments[len(arguments)-1] == supervisorArgument
}

// spawn starts a process whose output goes to the node's log, and calls ended once it has been reaped.
func spawn(binary string, arguments []string, plan faults.Plan, place place, node Node, ended func(*process)) (*process, error) {
	log, err := os.OpenFile(node.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", node, err)
	}
	defer log.Close()
	remote, line, err := faults.NewRemote(plan)
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", node, err)
	}
	defer line.Close()
	p := &process{place: place, node: node, faults: remote, ended: make(chan struct{})}
	p.cmd = exec.Command(binary, append(arguments, supervisorArgument)...)
	p.cmd.ExtraFiles = []*os.File{line}
	p.logOffset, _ = log.Seek(0, io.SeekEnd)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, childAttributes()
	// A variable would reach both roles, and one of them may not have the setting.
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, config.EnvironmentPrefix) })

	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that started the child ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer remote.Close()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // ProcessState tells how it ended
			ended(p)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", node, err)
	}
	return p, nil
}

// signal does nothing once the process has been reaped, so it cannot reach a later owner of the pid.
func (p *process) signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// standStill sends SIGSTOP, and waits for it to take effect. The caller holds suspending.
func (p *process) standStill() {
	p.signal(syscall.SIGSTOP)
	awaitPause(p.cmd.Process.Pid)
}

// freeze stops a process that is about to be killed, and so notes no change of state.
func (p *process) freeze() {
	p.suspending.Lock()
	defer p.suspending.Unlock()
	if !p.hasEnded() {
		p.standStill()
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) awaitEnd(ctx context.Context) error {
	select {
	case <-p.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await polls one of the node's health checks until it passes.
func (p *process) await(ctx context.Context, path string, security *Security) error {
	limited, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for security.Probe(limited, p.node, path) != nil {
		select {
		case <-time.After(pollInterval):
		case <-p.ended:
			return p.failure()
		case <-limited.Done():
			if ctx.Err() != nil {
				return fmt.Errorf("waiting for %s: %w", p.node, ctx.Err())
			}
			return fmt.Errorf("%s is not ready after %s. %s", p.node, startTimeout, p.lastWords())
		}
	}
	return nil
}

// Probe asks one of a node's health checks, over plain HTTP if s is nil.
func (s *Security) Probe(ctx context.Context, node Node, path string) error {
	scheme := "http://"
	if s != nil {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+node.HTTP+path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: s.TLS()}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// failure explains a process that has ended.
func (p *process) failure() error {
	return fmt.Errorf("%s ended (%s). %s", p.node, p.cmd.ProcessState, p.lastWords())
}

func (p *process) lastWords() string {
	log, err := os.Open(p.node.Log)
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	size, _ := log.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(log, max(p.logOffset, size-quotedBytes), quotedBytes))
	lines := strings.Split(strings.TrimSpace(string(tail)), "\n")
	lines = lines[max(0, len(lines)-quotedLines):]
	return fmt.Sprintf("The end of %s:\n  %s", p.node.Log, strings.Join(lines, "\n  "))
}
