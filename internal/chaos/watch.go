package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

const (
	// lookInterval passes between two questions about the controllers, and before a broker is dialled again.
	lookInterval = 200 * time.Millisecond
	// glanceTimeout bounds a question whose answer is only for the timeline and for aiming, and askTimeout one
	// that the run waits for. Either may go to a broker that is paused.
	glanceTimeout = 500 * time.Millisecond
	askTimeout    = 10 * time.Second
)

// A watch follows who leads what. It asks every broker by itself and believes the newest answer, since the SDK
// would ask any one, and that may be cut off.
type watch struct {
	brokers  map[id.Node]*grpc.ClientConn
	topics   []client.NewTopic
	recorder *history.Recorder
	end      context.CancelFunc
	tasks    sync.WaitGroup

	mu      sync.Mutex
	version uint64
	view    history.View
	// internal has the partitions of the cluster's own topics.
	internal []history.Leadership
}

func startWatch(
	cluster *devcluster.Cluster, access credentials.TransportCredentials, topics []client.NewTopic, recorder *history.Recorder,
) (*watch, error) {
	ctx, end := context.WithCancel(context.Background())
	w := &watch{brokers: map[id.Node]*grpc.ClientConn{}, topics: topics, recorder: recorder, end: end, view: history.View{Controller: id.NoNode}}
	redial := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: lookInterval, Multiplier: 1, MaxDelay: lookInterval}, MinConnectTimeout: askTimeout}
	for _, n := range cluster.Nodes() {
		if n.Role != id.RoleBroker {
			continue
		}
		conn, err := grpc.NewClient(n.GRPC, grpc.WithTransportCredentials(access), grpc.WithNoProxy(), grpc.WithConnectParams(redial))
		if err != nil {
			w.stop()
			return nil, err
		}
		w.brokers[n.ID] = conn
	}
	for broker := range w.brokers {
		w.tasks.Go(func() { w.followPartitions(ctx, broker) })
	}
	w.tasks.Go(func() { w.followController(ctx) })
	return w, nil
}

func (w *watch) stop() {
	w.end()
	w.tasks.Wait()
	for _, conn := range w.brokers {
		_ = conn.Close()
	}
}

// latest returns the newest view, and the partitions of the cluster's own topics.
func (w *watch) latest() (_ history.View, internal []history.Leadership) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.view, w.internal
}

func (w *watch) followPartitions(ctx context.Context, broker id.Node) {
	request := &sluicev1.MetadataRequest{AllTopics: true, MaxWaitMs: int32(askTimeout.Milliseconds())}
	for ctx.Err() == nil {
		answer, err := sluicev1.NewLogServiceClient(w.brokers[broker]).Metadata(ctx, request)
		if err != nil || answer.GetVersion() <= request.GetNewerThan() {
			workload.Sleep(ctx, lookInterval)
			continue
		}
		request.NewerThan = answer.GetVersion()
		w.learn(answer)
	}
}

func (w *watch) learn(answer *sluicev1.MetadataResponse) {
	var own []history.Leadership
	others := partitionsIn(answer)
	for _, topic := range w.topics {
		first := slices.IndexFunc(others, func(p history.Leadership) bool { return p.Partition.Topic == topic.Name })
		if first < 0 {
			return // the broker has not heard of it yet
		}
		own = append(own, others[first:first+topic.Partitions]...)
		others = slices.Delete(others, first, first+topic.Partitions)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if answer.GetVersion() > w.version {
		w.version, w.view.Partitions, w.internal = answer.GetVersion(), own, others
		w.record()
	}
}

func (w *watch) followController(ctx context.Context) {
	order := slices.Sorted(maps.Keys(w.brokers))
	for ctx.Err() == nil {
		active := id.NoNode
		for i, broker := range order {
			if status, err := w.status(ctx, broker, glanceTimeout); err == nil {
				active = id.Node(status.GetActiveController())
				order[0], order[i] = broker, order[0]
				break
			}
		}
		w.mu.Lock()
		if active != w.view.Controller && ctx.Err() == nil {
			w.view.Controller = active
			w.record()
		}
		w.mu.Unlock()
		workload.Sleep(ctx, lookInterval)
	}
}

// record adds the view to the history. The caller holds mu.
func (w *watch) record() {
	if w.view.At = w.recorder.Now(); len(w.view.Partitions) > 0 {
		w.recorder.With(func(h *history.History) { h.Views = append(h.Views, w.view) })
	}
}

// status returns what the active controller tells a broker now.
func (w *watch) status(ctx context.Context, broker id.Node, timeout time.Duration) (*sluicev1.ClusterStatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	status, err := sluicev1.NewAdminServiceClient(w.brokers[broker]).ClusterStatus(ctx, &sluicev1.ClusterStatusRequest{})
	switch {
	case err != nil:
		return nil, fmt.Errorf("broker %d does not answer: %w", broker, err)
	case status.GetControllerError() != nil:
		return nil, fmt.Errorf("broker %d reaches no active controller: %s", broker, status.GetControllerError().GetMessage())
	}
	return status, nil
}

// inSync returns nil if a broker is in every ISR. It asks that broker: a process answers only once it has
// registered, and so cannot be speaking of the standing that an earlier process had.
func (w *watch) inSync(ctx context.Context, broker id.Node) error {
	if _, err := w.status(ctx, broker, askTimeout); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answer, err := sluicev1.NewLogServiceClient(w.brokers[broker]).Metadata(ctx, &sluicev1.MetadataRequest{AllTopics: true})
	if err != nil {
		return fmt.Errorf("broker %d does not answer: %w", broker, err)
	}
	for _, p := range partitionsIn(answer) {
		if slices.Contains(p.Replicas, broker) && !slices.Contains(p.ISR, broker) {
			return fmt.Errorf("broker %d is not in sync in %s, which has leader %d and ISR %v", broker, p.Partition, p.Leader, p.ISR)
		}
	}
	return nil
}

// allVote returns nil if a controller is active, and the quorum has that many members, which all vote.
func (w *watch) allVote(ctx context.Context, controllers int) (err error) {
	for broker := range w.brokers {
		var status *sluicev1.ClusterStatusResponse
		if status, err = w.status(ctx, broker, askTimeout); err != nil {
			continue
		}
		for _, c := range status.GetControllers() {
			if !c.GetVoter() {
				return fmt.Errorf("controller %d does not vote", c.GetId())
			}
		}
		if n := len(status.GetControllers()); n != controllers {
			return fmt.Errorf("the quorum has %d members, not %d", n, controllers)
		}
		return nil
	}
	return err
}

func partitionsIn(answer *sluicev1.MetadataResponse) (all []history.Leadership) {
	nodes := func(ids []int32) (nodes []id.Node) {
		for _, n := range ids {
			nodes = append(nodes, id.Node(n))
		}
		return nodes
	}
	for _, topic := range answer.GetTopics() {
		for _, p := range topic.GetPartitions() {
			all = append(all, history.Leadership{
				Partition: history.Partition{Topic: topic.GetName(), Number: id.Partition(p.GetPartition())},
				Leader:    id.Node(p.GetLeader()), Replicas: nodes(p.GetReplicas()), ISR: nodes(p.GetIsr()), MinISR: int(p.GetMinIsr()),
				Moving: p.GetMove() != nil,
			})
		}
	}
	return all
}
