// Package chaos runs a cluster of real processes under load and faults, and checks what its clients saw.
//
// Package schedule says which faults come when, package workload has the clients, package history judges what
// they record, and package report draws it. This package carries the faults out and watches the cluster.
//
// No verdict depends on the machine's speed. A fault that destroys data waits until the cluster has been seen to
// repair the last one, however long the schedule allowed for that, and the only limit on time is [Patience].
package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/terminal"
)

// Patience is how long the cluster has to recover after the last fault, and the clients to finish after that.
const Patience = 2 * time.Minute

// Result is a run that came to a verdict.
type Result struct {
	History *history.History
	// Findings is empty if all was well.
	Findings []history.Finding
	// Dir has the nodes' data and logs. It is kept, and set, only if there are findings.
	Dir string
}

// Run is one run.
type Run struct {
	options Options
	status  atomic.Pointer[func() string]
}

// New prepares a run, with options that have passed their check.
func New(options Options) *Run {
	r := &Run{options: options}
	r.doing("Starting the cluster")
	return r
}

// Status says in one line what the run is doing. It may be called at any time.
func (r *Run) Status() string { return (*r.status.Load())() }

func (r *Run) doing(text string) { r.show(func() string { return text }) }

func (r *Run) show(status func() string) { r.status.Store(&status) }

// Do carries the run out, and tells of each fault as it begins. An error means that there is no verdict.
func (r *Run) Do(ctx context.Context, tell func(history.Fault)) (result Result, err error) {
	dir, err := os.MkdirTemp("", "sluice-chaos-")
	if err != nil {
		return Result{}, fmt.Errorf("cannot make the cluster's folder: %w", err)
	}
	defer func() {
		if result.Dir == "" {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	cluster, err := devcluster.Start(ctx, devcluster.Options{
		Dir: dir, Brokers: r.options.Brokers(), FreePorts: true, Faults: true, Secure: r.options.Secure, Settings: r.options.nodeSettings(),
	})
	if err != nil {
		return Result{}, err
	}
	recorder, err := r.exercise(ctx, cluster, tell)
	r.doing("Stopping the cluster")
	shutDown(cluster)
	if err != nil {
		return Result{}, err
	}

	r.doing("Checking the history")
	h := recorder.End()
	h.Brokers = idsOf(withRole(cluster.Nodes(), id.RoleBroker))
	inspect(h, cluster.Nodes())
	result = Result{History: h, Findings: history.Check(h)}
	if len(result.Findings) > 0 {
		result.Dir = dir
	}
	return result, nil
}

// exercise does all that needs the cluster.
func (r *Run) exercise(ctx context.Context, cluster *devcluster.Cluster, tell func(history.Fault)) (*history.Recorder, error) {
	o := r.options
	access, err := arrangeAccess(ctx, cluster, o.Workload.Topics)
	if err != nil {
		return nil, err
	}
	if err := createTopics(ctx, access.operator, o.Workload); err != nil {
		return nil, err
	}
	recorder := history.NewRecorder()
	watch, err := startWatch(cluster, access.watch, o.Workload.Topics, recorder)
	if err != nil {
		return nil, err
	}
	defer watch.stop()
	stage := &workload.Stage{Brokers: cluster.GRPCAddresses(), Access: access.workload, Acks: o.Acks, Rate: o.Rate, Seed: o.Seed, Recorder: recorder}
	load := o.Workload.Start(stage)
	defer load.Stop()

	r.show(func() string {
		written := terminal.Count(stage.Acknowledged(), "record")
		if now := recorder.Now(); now < o.Duration {
			return fmt.Sprintf("%v of %v, %s written", now.Truncate(time.Second), o.Duration, written)
		}
		return "Waiting for the cluster to recover, " + written + " written"
	})
	operator, err := client.New(access.operator...)
	if err != nil {
		return nil, err
	}
	defer operator.Close()
	nodes := startKeeper(cluster, recorder)
	defer nodes.stop()
	faults := &injector{
		cluster: cluster, admin: operator.Admin(), nodes: nodes, watch: watch, recorder: recorder,
		promise: o.promise(), until: o.Duration, tell: tell,
	}
	if err := faults.run(ctx, schedule.Plan(o.Seed, o.Duration, o.Faults, o.promise())); err != nil {
		return nil, err
	}
	// If the cluster does not recover, the clients would only wait as long again, for the same reason.
	if withPatience(ctx, recorder, faults.awaitRecovery) {
		r.doing("Waiting for the clients to finish")
		if withPatience(ctx, recorder, load.Settle) {
			withPatience(ctx, recorder, faults.awaitMoves) // again, for a request that was held up on its way
		}
	}
	load.Stop()
	r.doing("Reading the logs")
	withPatience(ctx, recorder, load.ReadLogs)
	return recorder, ctx.Err()
}

// withPatience records a stall if the work fails, and reports whether it did not.
func withPatience(ctx context.Context, recorder *history.Recorder, work func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	err := work(ctx)
	if err != nil {
		recorder.Trouble(history.Stalled, "with all faults ended: %v", err)
	}
	return err == nil
}

func createTopics(ctx context.Context, operator []client.Option, w workload.Workload) error {
	c, err := client.New(operator...)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return w.CreateTopics(ctx, c.Admin())
}

// shutDown kills the nodes. A hand-over would take time, and change the files that are about to be compared.
func shutDown(cluster *devcluster.Cluster) {
	for _, n := range cluster.Nodes() {
		_ = cluster.Kill(context.Background(), n.ID) // it fails only for an unknown node
	}
	_ = cluster.Close() // with no process left, only the folder is given up
}
