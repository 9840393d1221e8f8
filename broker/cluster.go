package broker

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/membership"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
)

// Election says how to choose a partition's leader.
type Election struct {
	// Unclean lets a replica that may lack committed records lead a partition that has no leader.
	// Without it, the partition goes to its preferred replica.
	Unclean      bool
	ValidateOnly bool
}

// Elected is the replica that an election chose, and the end of its log or [record.NoOffset].
type Elected struct {
	Leader id.Node
	End    record.Offset
}

// ElectLeader has the controller elect a leader.
func (b *Broker) ElectLeader(ctx context.Context, tp id.TopicPartition, e Election) (_ Elected, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return Elected{id.NoNode, record.NoOffset}, err
	}
	if t := b.image().TopicByID(tp.Topic); t != nil {
		kind := "the preferred"
		if e.Unclean {
			kind = "an unclean"
		}
		defer b.audit(ctx, fmt.Sprintf("elect %s leader of partition %d", kind, tp.Partition), auth.Topic(t.Name), e.ValidateOnly, &err)
	}
	return b.electLeader(ctx, tp, e)
}

func (b *Broker) electLeader(ctx context.Context, tp id.TopicPartition, e Election) (Elected, error) {
	resp, err := b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: e.ValidateOnly, Change: &clusterv1.ChangeRequest_ElectLeader{
		ElectLeader: &clusterv1.ElectLeader{TopicId: tp.Topic.Bytes(), Partition: int32(tp.Partition), Unclean: e.Unclean},
	}})
	if err != nil {
		return Elected{id.NoNode, record.NoOffset}, err
	}
	return Elected{id.Node(resp.GetLeader()), record.Offset(resp.GetLeaderEndOffset())}, nil
}

// ClusterStatus is the cluster as one broker sees it.
type ClusterStatus struct {
	View        View
	Brokers     []BrokerStatus
	Controllers []ControllerStatus
	// Removed holds the brokers that were decommissioned and still run.
	Removed []id.Node
	// Active is the active controller. If it is [id.NoNode], Err says why.
	Active id.Node
	Term   uint64
	Err    error
}

// BrokerStatus is a broker's registration, and whether any node hears from it. One that is fenced and alive
// is only cut off from the controller.
type BrokerStatus struct { //nolint:revive // beside ControllerStatus, the short name would mislead
	*metadata.Broker
	Alive bool
}

// ControllerStatus is one controller. Without an active controller, Voter is not known and is false.
type ControllerStatus struct {
	Node         id.Node
	PeerAddress  string
	Voter, Alive bool
}

// Status describes the cluster. It works without a controller too.
func (b *Broker) Status(ctx context.Context) (ClusterStatus, error) {
	view, err := b.ClusterView(ctx)
	if err != nil {
		return ClusterStatus{}, err
	}
	status := ClusterStatus{View: view, Active: id.NoNode}
	members := b.config.Gossip.Members()
	alive := func(node id.Node) bool {
		return slices.ContainsFunc(members, func(m membership.Member) bool { return m.Node == node && m.Alive })
	}
	for _, broker := range view.image.Registrations() {
		if broker.Standing != metadata.Removed {
			status.Brokers = append(status.Brokers, BrokerStatus{broker, alive(broker.ID)})
		} else if broker.State != metadata.Fenced {
			status.Removed = append(status.Removed, broker.ID)
		}
	}
	quorum, err := b.link.Quorum(ctx)
	if status.Err = err; err != nil {
		for _, m := range members {
			if m.Role == membership.Controller {
				status.Controllers = append(status.Controllers, ControllerStatus{Node: m.Node, PeerAddress: m.PeerAddress, Alive: m.Alive})
			}
		}
		return status, nil
	}
	status.Active, status.Term = id.Node(quorum.GetActive()), quorum.GetTerm()
	for _, m := range quorum.GetMembers() {
		node := id.Node(m.GetNode())
		status.Controllers = append(status.Controllers, ControllerStatus{node, m.GetPeerAddress(), m.GetVoter(), alive(node)})
	}
	return status, nil
}

// StorageReport is what a broker keeps on its disk.
type StorageReport struct {
	Dir string
	// Total and Free are the disk's bytes, or -1 if the system does not say.
	Total, Free int64
	Logs        []LogSize
}

// LogSize is the bytes of batches in one replica.
type LogSize struct {
	Topic     string
	Partition id.Partition
	Size      int64
}

// Storage reports on this broker's replicas of the topics that the caller may see, topic by topic.
func (b *Broker) Storage(ctx context.Context) (StorageReport, error) {
	view, err := b.ClusterView(ctx)
	if err != nil {
		return StorageReport{}, err
	}
	report := StorageReport{Dir: b.config.Dir.Path(), Total: -1, Free: -1}
	if total, free, err := b.store.Usage(); err == nil {
		report.Total, report.Free = total, free
	}
	for r := range b.replicas.Replicas() {
		if view.sees(r.Topic()) {
			report.Logs = append(report.Logs, LogSize{r.Topic(), r.Log().Partition().Partition, r.Log().Size()})
		}
	}
	return report, nil
}
