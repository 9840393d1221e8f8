package node

import (
	"context"
	"strconv"

	"github.com/sluicemq/sluice/controller"
	"github.com/sluicemq/sluice/controller/quorum"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/metadata"
)

// registerGauges adds the state that nodes of either role have. The data folder must be open.
func (p *process) registerGauges() {
	p.metrics.Register(func(_ context.Context, s *metrics.Scrape) {
		if total, free, err := p.fs.Usage(p.dir.Path()); err == nil {
			s.Put(metrics.DiskSize, float64(total))
			s.Put(metrics.DiskFree, float64(free))
		}
	})
	p.metrics.Register(func(_ context.Context, s *metrics.Scrape) {
		if p.tls.clients != nil {
			putExpiry(s, "clients", p.tls.clients.Expiry())
		}
		if p.tls.peers != nil {
			putExpiry(s, "peers", p.tls.peers.Expiry())
		}
	})
}

func putExpiry(s *metrics.Scrape, use string, expiry certs.Expiry) {
	s.Put(metrics.CertificateExpiry, float64(expiry.Keystore.Unix()), use, "keystore")
	if !expiry.Truststore.IsZero() {
		s.Put(metrics.CertificateExpiry, float64(expiry.Truststore.Unix()), use, "truststore")
	}
}

func controllerGauges(c *controller.Node) metrics.Source {
	return func(_ context.Context, s *metrics.Scrape) {
		raft, image := c.RaftStatus(), c.Image()
		for _, role := range quorum.Roles() {
			s.PutFlag(metrics.RaftState, role == raft.Role, string(role))
		}
		s.PutFlag(metrics.RaftHasLeader, raft.HasLeader)
		s.Put(metrics.RaftTerm, float64(raft.Term))
		s.Put(metrics.RaftVoters, float64(raft.Voters))
		s.Put(metrics.RaftCommitIndex, float64(raft.Committed))
		s.Put(metrics.RaftAppliedIndex, float64(raft.Applied))
		s.Put(metrics.MetadataVersion, float64(image.Version()))
		if c.Active() { // so that a sum over nodes counts nothing twice, and a controller that is behind tells nothing stale
			putCluster(s, image)
		}
	}
}

func putCluster(s *metrics.Scrape, image *metadata.Image) {
	offline, moving := 0, 0
	for _, p := range image.Partitions() {
		if p.Leader == id.NoNode {
			offline++
		}
		if p.Move != nil {
			moving++
		}
	}
	s.Put(metrics.Partitions, float64(image.PartitionCount()))
	s.Put(metrics.OfflinePartitions, float64(offline))
	s.Put(metrics.MovingPartitions, float64(moving))
	for _, state := range []metadata.BrokerState{metadata.Active, metadata.Draining, metadata.Fenced} {
		count := 0
		for _, b := range image.Brokers() {
			if b.State == state {
				count++
			}
			s.PutFlag(metrics.BrokerState, b.State == state, strconv.Itoa(int(b.ID)), state.String())
		}
		s.Put(metrics.Brokers, float64(count), state.String())
	}
}
