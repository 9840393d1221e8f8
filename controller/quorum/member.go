// Package quorum keeps the metadata log on a group of controllers, with hashicorp/raft.
//
// The group is founded once, when every controller has said that it is blank. From then on Raft's configuration
// alone says which nodes are members, and only an operator changes that. A Raft server
// is a node with one particular data folder, so a controller that returns with an empty folder is a stranger:
// the leader removes its former self, and gives it a vote once it has caught up. Gossip only suggests where
// to look; whatever is acted on has been asked of the controller itself.
package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/membership"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

const (
	// electionTimeout is the silence after which a follower stands for election and a leader steps down. It
	// is long enough for a machine whose cores and disk are all busy. A leader whose process ends is not waited for.
	electionTimeout = 2 * time.Second
	// commitNotice is how long an idle leader waits to tell followers of a commit. Brokers do not wait for it.
	commitNotice = 700 * time.Millisecond
	// defaultSnapshotEntries is the default of Config.SnapshotEntries.
	defaultSnapshotEntries = 2048
	snapshotCheckInterval  = 2 * time.Second
	// entriesInCall bounds the entries of one Raft call, which must arrive within callTimeout.
	entriesInCall = 16
	// handOverTimeout and shutdownTimeout bound the two halves of Close.
	handOverTimeout = time.Second
	shutdownTimeout = 5 * time.Second
)

// Config describes one member.
type Config struct {
	Node    id.Node
	Dir     *datadir.Dir
	Network *peer.Network
	Gossip  *membership.Gossip
	// Advertised is the host:port at which others reach the peer port.
	Advertised string
	// Size is the number of controllers that found a new cluster: 1, 3 or 5.
	Size int
	// Support is the member's release, and the metadata versions with which it runs.
	Support metadata.Support
	// SnapshotEntries is how many entries are logged between snapshots, and kept after one. 0 means 2048.
	SnapshotEntries uint64
	// BeforeDisk, if set, is called before Raft's log is written, which does not go through Dir's file system.
	BeforeDisk vfs.Hook
	Logger     *slog.Logger
}

// Member is one controller's part in the Raft group.
type Member struct {
	config    Config
	self      identity
	store     *store
	fsm       *fsm
	streams   *streams
	transport *transport
	raft      *raft.Raft
	// started guards raft for the transport, which runs before it is set.
	started atomic.Bool
	// orphaned is set while Raft still follows a leader whose process is known to have ended.
	orphaned atomic.Bool
	// claimed is the last broker with data that asked to register while this member was blank.
	claimed atomic.Pointer[claim]
	orders  chan order
	// doomed is set once the member has failed, after which its image may not be the cluster's.
	doomed atomic.Bool
	// barrierTerm is the last term in which this member, as leader, passed a barrier.
	barrierTerm atomic.Uint64

	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
	// appending counts the calls of Append and Barrier that have begun, and appended those that have ended.
	appending, appended atomic.Uint64
	ready               chan struct{}
	failed              chan error
}

// Open starts a member. It does not wait for the others.
func Open(config Config) (*Member, error) {
	if config.Size != 1 && config.Size != 3 && config.Size != 5 {
		return nil, fmt.Errorf("a cluster has 1, 3 or 5 controllers, not %d", config.Size)
	}
	m := &Member{
		config: config, self: identity{config.Node, config.Dir.Disk(), config.Advertised},
		ready: make(chan struct{}), failed: make(chan error, 1), orders: make(chan order),
	}
	m.life, m.end = context.WithCancel(context.Background())
	m.fsm = &fsm{support: config.Support, fail: m.fail}
	m.fsm.image.Store(metadata.EmptyFor(config.Support))
	if err := m.startRaft(); err != nil {
		m.end()
		if len(m.failed) > 0 {
			return nil, <-m.failed // Raft hides why a snapshot was refused
		}
		return nil, m.unusable(err)
	}
	m.tasks.Go(m.supervise)
	m.tasks.Go(m.watch)
	return m, nil
}

func (m *Member) unusable(err error) error {
	return fmt.Errorf("cannot use the metadata log in %q: %w; if most other controllers are running, "+
		`start this one with an empty data folder and it will be rebuilt from them; if not, see "Recover a lost quorum" in docs/operations.md`,
		m.config.Dir.Path(), err)
}

func (m *Member) startRaft() (err error) {
	logger := raftLogger(m.life, m.config.Logger)
	if m.store, err = openStore(m.config.Dir, m.config.BeforeDisk, m.config.Logger); err != nil {
		return err
	}
	m.store.damaged = func(err error) { m.fail(m.unusable(err)) }
	m.streams = &streams{
		Listener: m.config.Network.Listener(peer.Raft), life: m.life, self: m.self,
		network: m.config.Network, gossip: m.config.Gossip, standing: m.standing, lineage: m.lineage, hungUp: make(chan struct{}, 1),
	}
	m.transport = &transport{life: m.life, leads: m.leads, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: m.streams, Logger: logger, Timeout: callTimeout, MaxPool: pooledConnections,
		MaxRPCsInFlight:         1, // entries are logged one at a time, so a pipeline would gain nothing
		MsgpackUseNewTimeFormat: true,
	})}

	options := raft.DefaultConfig()
	options.LocalID, options.Logger, options.NoLegacyTelemetry = m.self.serverID(), logger, true
	options.HeartbeatTimeout, options.ElectionTimeout, options.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	options.CommitTimeout, options.MaxAppendEntries = commitNotice, entriesInCall
	options.SnapshotInterval = snapshotCheckInterval
	options.SnapshotThreshold = cmp.Or(m.config.SnapshotEntries, defaultSnapshotEntries)
	options.TrailingLogs = options.SnapshotThreshold
	if m.raft, err = raft.NewRaft(options, m.fsm, m.store, termKeeper{m.store, m}, m.store.snapshots, m.transport); err != nil {
		return errors.Join(err, m.transport.Close(), m.store.Close())
	}
	m.started.Store(true)
	return nil
}

// Ready is closed once the member has a vote, and has caught up with a leader.
func (m *Member) Ready() <-chan struct{} { return m.ready }

// Failed delivers the reason why the member cannot go on. Its process should then exit.
func (m *Member) Failed() <-chan error { return m.failed }

func (m *Member) fail(err error) {
	m.doomed.Store(true)
	select {
	case m.failed <- err:
	default:
	}
}

// Image returns what this member has applied, which may be behind the group.
func (m *Member) Image() *metadata.Image { return m.fsm.image.Load() }

// Leadership delivers a value when this member gains or loses the lead. A slow reader gets only the latest.
func (m *Member) Leadership() <-chan bool { return m.raft.LeaderCh() }

// Leader returns the leader as far as this member knows, with its peer address, or [id.NoNode].
func (m *Member) Leader() (id.Node, string) {
	address, _ := m.raft.LeaderWithID()
	leader := identityAt(address)
	return leader.node, leader.address
}

// Barrier returns an image with every entry that any leader has committed. Only the leader can call it.
func (m *Member) Barrier() (*metadata.Image, error) {
	term := m.raft.CurrentTerm()
	if err := m.await(m.raft.Barrier(callTimeout)); err != nil {
		return nil, err
	}
	return m.passBarrier(term)
}

// Append logs an entry, and returns the image that it made. After an error the entry may yet be committed.
func (m *Member) Append(entry *clusterv1.Entry) (*metadata.Image, error) {
	if err := metadata.Added().Check(entry); err != nil {
		m.config.Logger.Error("a decision was not logged, because older nodes could not read it", "cause", err)
		return nil, err
	}
	data, err := proto.Marshal(entry)
	if err != nil {
		return nil, err
	}
	future := m.raft.Apply(data, callTimeout)
	if err := m.await(future); err != nil {
		return nil, err
	}
	result := future.Response().(outcome)
	return result.image, result.err
}

func (m *Member) await(future raft.Future) error {
	m.appending.Add(1)
	defer m.appended.Add(1)
	return settled(m.life, future)
}

// settled waits for a future until ctx ends. Raft's futures have no time limit, and those of a node that is
// stuck or shutting down may never be answered, so nothing waits for the goroutine that reads one.
func settled(ctx context.Context, future raft.Future) error {
	result := make(chan error, 1)
	go func() { result <- future.Error() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Describe returns the group as this member sees it.
func (m *Member) Describe() *clusterv1.QuorumResponse {
	leader, _ := m.Leader()
	view := &clusterv1.QuorumResponse{Active: int32(leader), Term: m.raft.CurrentTerm(), ImageVersion: uint64(m.Image().Version())}
	view.CommittedIndex = m.raft.CommitIndex()
	for _, server := range m.servers() {
		i := m.streams.locate(server.Address)
		view.Members = append(view.Members, &clusterv1.QuorumMember{
			Node: int32(i.node), DiskId: i.disk.Bytes(), PeerAddress: i.address, Voter: server.Suffrage == raft.Voter,
		})
	}
	slices.SortFunc(view.Members, func(a, b *clusterv1.QuorumMember) int { return cmp.Compare(a.GetNode(), b.GetNode()) })
	return view
}

func (m *Member) servers() []raft.Server { return m.raft.GetConfiguration().Configuration().Servers }

func (m *Member) hasServer(server raft.ServerID) bool {
	return slices.ContainsFunc(m.servers(), func(s raft.Server) bool { return s.ID == server })
}

func (m *Member) leads(term uint64, follower raft.ServerID) bool {
	return m.started.Load() && m.raft.State() == raft.Leader && m.raft.CurrentTerm() == term && m.hasServer(follower)
}

func (m *Member) standing() (*clusterv1.Standing, bool) {
	if !m.started.Load() {
		return nil, false
	}
	leader, _ := m.Leader()
	return &clusterv1.Standing{
		Node: int32(m.self.node), DiskId: m.self.disk.Bytes(), ClusterId: m.config.Dir.Cluster().Bytes(), PeerAddress: m.self.address,
		Recovery: uint64(m.Image().Recovery()), CommittedIndex: m.raft.CommitIndex(),
		QuorumSize: int32(m.config.Size), LastIndex: m.raft.LastIndex(), KnowsLeader: leader != id.NoNode && !m.orphaned.Load(),
		Support: m.config.Support.Message(), Level: uint32(m.settledLevel()),
	}, true
}

// lineage returns the recovery that this member's log comes from. A blank log may yet come from any.
// A recovered log begins with a snapshot, which is in the image before it counts in the last index.
func (m *Member) lineage() (recovery id.Recovery, blank bool) {
	blank = !m.started.Load() || m.raft.LastIndex() == 0
	return m.Image().Recovery(), blank
}

// Close hands the lead to another controller if this one has it, and leaves the group's traffic.
func (m *Member) Close() error {
	if m.raft.State() == raft.Leader {
		m.handOver()
	}
	m.end()
	stopped := m.raft.Shutdown()
	m.tasks.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if err := settled(ctx, stopped); err != nil {
		return fmt.Errorf("raft did not stop within %s", shutdownTimeout)
	}
	return m.store.Close()
}

// handOver offers the lead to the first voter that answers. Raft's own choice could be one that is down.
func (m *Member) handOver() {
	ctx, cancel := context.WithTimeout(m.life, handOverTimeout)
	defer cancel()
	others := slices.DeleteFunc(slices.Clone(m.servers()), func(s raft.Server) bool {
		return s.ID == m.self.serverID() || s.Suffrage != raft.Voter
	})
	answers := make(chan *raft.Server, len(others))
	for _, server := range others {
		m.tasks.Go(func() {
			conn, err := m.streams.Dial(server.Address, handOverTimeout)
			if err != nil {
				answers <- nil
				return
			}
			_ = conn.Close()
			answers <- &server
		})
	}
	for range others {
		select {
		case <-ctx.Done():
			return
		case server := <-answers:
			if server != nil {
				if settled(ctx, m.raft.LeadershipTransferToServer(server.ID, server.Address)) == nil {
					m.config.Logger.Info("handed over the lead", "to", identityAt(server.Address).node)
				}
				return
			}
		}
	}
}
