// Package node puts a broker or a controller together from its settings, and runs it as a process.
//
// Every listener is bound before the data folder is touched, so a start that fails for a port writes nothing.
// The peer port is closed last, because the controller takes a port that refuses for a process that has ended.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"time"

	httpapi "github.com/sluicemq/sluice/api/http"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/faults"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/internal/metrics/exporter"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/membership"
)

// ExitTimeout bounds a shutdown, which a hung disk would hold up for ever. It is below the 30 s that Kubernetes
// allows by default.
const ExitTimeout = 25 * time.Second

// mutexSampling is how many waits for a lock make one sample, on a node that serves profiles.
const mutexSampling = 16

// process is what both roles have.
type process struct {
	audit    *auth.Audit // may be nil
	settings *config.Node
	logger   *slog.Logger
	hooks    *faults.Hooks // nil in an ordinary node
	fs       vfs.FS
	tls      certificates
	ports    *ports
	dir      *datadir.Dir
	gossip   *membership.Gossip
	web      *httpapi.Server
	console  lateConsole
	health   health
	metrics  *metrics.Registry
}

// Run runs a node until ctx ends, and then returns nil once it has shut down cleanly. Messages go to output.
// After an error the process must exit, because parts of the node may still be running.
//
// hooks is nil unless a supervisor started the process. Such a node also stops when its supervisor has gone.
func Run(ctx context.Context, settings *config.Node, hooks *faults.Hooks, output io.Writer) (err error) {
	p := &process{settings: settings, hooks: hooks, fs: vfs.OS{}, logger: newLogger(settings, output)}
	var orphaned <-chan struct{}
	if hooks != nil {
		orphaned = hooks.Gone()
		if p.fs, err = hooks.FS(); err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- p.run(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-orphaned:
		stop()
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(ExitTimeout):
		return fmt.Errorf("%s %d has not stopped after %s; check the disk of %q. The next start recovers as after a crash",
			settings.Role, settings.ID, ExitTimeout, settings.Dir)
	}
}

func (p *process) run(ctx context.Context) (err error) {
	settings := p.settings
	if p.tls, err = openCertificates(settings, p.logger); err != nil {
		return err
	}
	defer p.tls.watch()()
	p.fitMemory()
	if p.ports, err = bind(settings, p.tls, p.hooks, p.logger); err != nil {
		return err
	}
	defer p.ports.close()
	if p.dir, err = datadir.Open(p.fs, settings.Dir, settings.Role, settings.ID); err != nil {
		return err
	}
	defer p.dir.Close()
	p.announce()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	doors := &doors{ports: p.ports, fail: fail}
	defer doors.wait()
	stopAudit, err := p.startAudit()
	if err != nil {
		return err
	}
	defer stopAudit()
	p.metrics = metrics.NewRegistry(settings.PartitionMetrics)
	p.metrics.Register(p.reportProcess(ctx))
	p.registerGauges()
	if settings.Profiling {
		runtime.SetMutexProfileFraction(mutexSampling)
	}
	p.web = httpapi.New(httpapi.Config{
		Joined: func() error { return p.health.serving(ctx) }, Ready: func() error { return p.health.ready(ctx) },
		Console: p.consoleHandler(), Hosts: p.ownHosts(),
		Metrics: exporter.Handler(p.metrics, p.logger), Profiling: settings.Profiling, Logger: p.logger,
	})
	defer p.web.Close()
	if !settings.Authenticates() && !settings.Policy.Enabled { // so that a long recovery can be profiled
		p.web.SetAccess(httpapi.Access{Guard: auth.NewGuard(settings.Policy, nil, nil)})
	}
	doors.open(config.HTTP, p.web.Serve)

	p.gossip, err = membership.Start(membership.Config{
		Network: p.ports.network, Role: settings.Role, Advertised: p.ports.advertised[config.Peer],
		Disk: p.dir.Disk(), Seeds: settings.Seeds, Logger: p.logger,
	})
	if err != nil {
		return err
	}
	defer p.gossip.Close()

	if settings.Role == id.RoleController {
		err = p.runController(ctx)
	} else {
		err = p.runBroker(ctx, doors)
	}
	if cause := context.Cause(ctx); errors.Is(cause, errDoorFailed) {
		err = errors.Join(cause, err)
	}
	if err != nil {
		return fmt.Errorf("%s %d: %w", settings.Role, settings.ID, err)
	}
	p.logger.Info("stopped")
	return nil
}

func newLogger(settings *config.Node, output io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(output, options)
	if settings.LogFormat == "json" {
		handler = slog.NewJSONHandler(output, options)
	}
	return slog.New(handler).With("node", settings.ID)
}

func (p *process) announce() {
	p.logger.Info("starting", "role", p.settings.Role, "dir", p.dir.Path(), "listeners", p.ports.bound.String())
	warnOfGaps(p.settings, p.ports.exposed(), p.logger)
}

func (p *process) markReady() {
	p.health.joined.Store(true)
	p.logger.Info("ready")
}
