package chaos

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// roundInterval passes between two looks for nodes that have ended by themselves.
const roundInterval = 250 * time.Millisecond

// A part is something that only one fault at a time may have.
type part struct {
	kind partKind
	node id.Node
}

type partKind int

const (
	process partKind = iota
	disk
	// network is all links, and has no node.
	network
)

// A keeper knows which parts of the cluster the faults have, and restarts a node that has ended without one.
type keeper struct {
	cluster  *devcluster.Cluster
	recorder *history.Recorder
	end      context.CancelFunc
	rounds   sync.WaitGroup

	mu    sync.Mutex
	taken map[part]bool
	// excused has the nodes whose present process has met a faulty disk, which is a reason to end.
	excused map[id.Node]bool
}

func startKeeper(cluster *devcluster.Cluster, recorder *history.Recorder) *keeper {
	ctx, end := context.WithCancel(context.Background())
	k := &keeper{cluster: cluster, recorder: recorder, end: end, taken: map[part]bool{}, excused: map[id.Node]bool{}}
	k.rounds.Go(func() {
		for workload.Sleep(ctx, roundInterval) {
			k.revive()
		}
	})
	return k
}

func (k *keeper) stop() {
	k.end()
	k.rounds.Wait()
	k.revive() // for the record
}

func (k *keeper) revive() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, n := range k.cluster.Nodes() {
		if n.State != devcluster.Down || k.taken[part{process, n.ID}] || k.taken[part{disk, n.ID}] {
			continue
		}
		if !k.excused[n.ID] {
			k.recorder.Trouble(history.Crash, "%s had ended by %v (%s); see %s", n, k.recorder.Now().Truncate(time.Millisecond), n.Exit, n.Log)
		}
		k.launch(n.ID)
	}
}

// take gives the caller all of the parts, or none if one of them or of alsoFree is taken.
func (k *keeper) take(parts, alsoFree []part) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if slices.ContainsFunc(slices.Concat(parts, alsoFree), func(p part) bool { return k.taken[p] }) {
		return false
	}
	for _, n := range k.cluster.Nodes() {
		if n.State == devcluster.Down && !k.excused[n.ID] && slices.Contains(parts, part{process, n.ID}) {
			return false // a fault would cover up that it has ended
		}
	}
	for _, p := range parts {
		if k.taken[p] = true; p.kind == disk {
			k.excused[p.node] = true
		}
	}
	return true
}

// release gives parts back. With restart, it starts the nodes whose processes they are.
func (k *keeper) release(parts []part, restart bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range parts {
		if delete(k.taken, p); restart {
			k.launch(p.node)
		}
	}
}

// launch starts a node's process, and does not wait for it: the next fault may as well hit it while it starts.
// The caller holds mu.
func (k *keeper) launch(node id.Node) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = k.cluster.Start(ended, node) // if it is not up, the next round says so
	k.excused[node] = k.taken[part{disk, node}]
}

func (k *keeper) isExcused(node id.Node) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.excused[node]
}
