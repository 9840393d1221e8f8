package broker

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/broker/link"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/replication"
)

// maxWaitingRefusals bounds the refusals that wait for replicas that are stuck. One that is dropped comes
// again when its proposal is repeated.
const maxWaitingRefusals = 1024

func (b *Broker) newLink() *link.Link {
	c := b.config
	register := &clusterv1.Register{
		Node: int32(c.Node), DiskId: c.Dir.Disk().Bytes(), ProcessId: b.process.Bytes(), CleanEpoch: int64(b.store.CleanEpoch()),
		PeerAddress: c.PeerAddress, GrpcAddress: c.GRPCAddress, KafkaAddress: c.KafkaAddress, HttpAddress: c.HTTPAddress,
		ExternalGrpcAddress: c.ExternalGRPCAddress, ExternalKafkaAddress: c.ExternalKafkaAddress,
		Rack: c.Rack, TopicDefaults: c.TopicDefaults, SessionTimeoutMs: c.SessionTimeout.Milliseconds(), Support: c.Support.Message(),
	}
	register.Recovery = uint64(c.Dir.Recovery())
	if cluster := c.Dir.Cluster(); !cluster.IsZero() {
		register.ClusterId = cluster.Bytes()
	}
	return link.New(link.Config{
		Register: register, Host: host{b.replicas, b}, Holdings: b.holdings,
		Controllers: c.Gossip.Controllers, Logger: c.Logger,
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return c.Network.Dial(ctx, peer.Control, address) // any controller will do, or name a better one
		},
	})
}

// host is the broker as its link sees it.
type host struct {
	*replication.Set
	b *Broker
}

func (h host) Status(now time.Time) link.Status {
	status := link.Status{Applied: h.Applied(), Unreachable: h.Unreachable(now)}
	if h.CheckDisk(now) != nil {
		status.Drain = clusterv1.DrainReason_DRAIN_REASON_DISK
	}
	if h.b.stopping.Load() {
		status.Drain = clusterv1.DrainReason_DRAIN_REASON_STOPPING
	}
	return status
}

func (h host) Hear(news link.News) error {
	if !news.Joined.IsZero() {
		// Only the first call writes, and no replica exists before it.
		if err := h.b.config.Dir.SetCluster(news.Joined); err != nil {
			return err
		}
		if err := h.b.config.Dir.SetRecovery(news.Recovery); err != nil {
			return err
		}
		h.RepeatRequests()
	}
	if !news.Heard.IsZero() {
		h.ControllerHeard(news.Heard)
	}
	if news.Explained != nil {
		h.b.history.add(news.Explained)
	}
	if news.Image != nil || news.Refusals != nil {
		h.b.inbox.put(news)
	}
	if news.Image != nil && !h.DiskFit() {
		h.b.announceImage()
	}
	return nil
}

// inbox stands between the link and the replicas, so that heartbeats never wait for a disk. Of several
// images that wait, only the newest matters.
type inbox struct {
	wake chan struct{}

	mu       sync.Mutex
	image    *metadata.Image
	refusals []*clusterv1.Refusals
}

func (in *inbox) put(news link.News) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if news.Image != nil {
		in.image = news.Image
	}
	if news.Refusals != nil && len(in.refusals) < maxWaitingRefusals {
		in.refusals = append(in.refusals, news.Refusals)
	}
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *inbox) take() (image *metadata.Image, refusals []*clusterv1.Refusals) {
	in.mu.Lock()
	defer in.mu.Unlock()
	image, refusals, in.image, in.refusals = in.image, in.refusals, nil, nil
	return image, refusals
}
