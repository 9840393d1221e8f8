package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Quorum is the controllers, as the active one sees them.
type Quorum struct {
	Active id.Node
	Term   uint64
	// Committed is the index of the last committed entry of the metadata log.
	Committed uint64
	// Controllers holds the members, and running controllers that are not members, in order of id.
	Controllers []Controller
}

// Controller is one controller of a [Quorum].
type Controller struct {
	Node        id.Node
	Disk        id.Disk
	PeerAddress string
	// Reachable says that it has just answered the active controller. Only then is LastIndex known.
	Member, Voter, Reachable bool
	LastIndex                uint64
}

// DescribeQuorum has the active controller ask each of the others how far it is.
func (b *Broker) DescribeQuorum(ctx context.Context) (Quorum, error) {
	if err := b.require(ctx, auth.Describe, auth.Cluster()); err != nil {
		return Quorum{Active: id.NoNode}, err
	}
	view, err := b.link.Survey(ctx)
	if err != nil {
		return Quorum{Active: id.NoNode}, err
	}
	quorum := Quorum{Active: id.Node(view.GetActive()), Term: view.GetTerm(), Committed: view.GetCommittedIndex()}
	for _, m := range view.GetMembers() {
		quorum.Controllers = append(quorum.Controllers, Controller{
			Node: id.Node(m.GetNode()), Disk: id.FromBytes[id.Disk](m.GetDiskId()), PeerAddress: m.GetPeerAddress(),
			Member: !m.GetOutsider(), Voter: m.GetVoter(), Reachable: m.GetReachable(), LastIndex: m.GetLastIndex(),
		})
	}
	return quorum, nil
}

// AddController takes a running controller into the quorum. It gets a vote once it has caught up.
func (b *Broker) AddController(ctx context.Context, node id.Node, validateOnly bool) error {
	_, err := b.changeQuorum(ctx, clusterv1.ChangeQuorum_OP_ADD, node, validateOnly)
	return err
}

// RemoveController takes a controller out of the quorum. The active one hands over first.
func (b *Broker) RemoveController(ctx context.Context, node id.Node, validateOnly bool) error {
	_, err := b.changeQuorum(ctx, clusterv1.ChangeQuorum_OP_REMOVE, node, validateOnly)
	return err
}

// TransferController tells a voter to take over as the active controller, and returns it. With [id.NoNode], the
// active one chooses.
func (b *Broker) TransferController(ctx context.Context, to id.Node, validateOnly bool) (_ id.Node, err error) {
	// A transfer often cuts off its own answer, and is then sent to the heir. Unless it names that, the heir hands on.
	if to == id.NoNode && !validateOnly {
		if to, err = b.changeQuorum(ctx, clusterv1.ChangeQuorum_OP_TRANSFER, id.NoNode, true); err != nil {
			return id.NoNode, err
		}
	}
	return b.changeQuorum(ctx, clusterv1.ChangeQuorum_OP_TRANSFER, to, validateOnly)
}

var quorumActions = map[clusterv1.ChangeQuorum_Op]string{
	clusterv1.ChangeQuorum_OP_ADD:      "add controller %d",
	clusterv1.ChangeQuorum_OP_REMOVE:   "remove controller %d",
	clusterv1.ChangeQuorum_OP_TRANSFER: "transfer control to controller %d",
}

func (b *Broker) changeQuorum(ctx context.Context, op clusterv1.ChangeQuorum_Op, node id.Node, validateOnly bool) (_ id.Node, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return id.NoNode, err
	}
	defer b.audit(ctx, fmt.Sprintf(quorumActions[op], node), auth.Cluster(), validateOnly, &err)
	resp, err := b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_ChangeQuorum{
		ChangeQuorum: &clusterv1.ChangeQuorum{Op: op, Node: int32(node)},
	}})
	if err != nil {
		return id.NoNode, err
	}
	return id.Node(resp.GetLeader()), nil
}

// BackUpMetadata returns the newest metadata that has reached this broker. It needs no controller. A backup
// holds every user's credentials, so it takes the right by which those are changed.
func (b *Broker) BackUpMetadata(ctx context.Context) (_ metadata.Backup, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return metadata.Backup{}, err
	}
	defer b.audit(ctx, "back up the metadata", auth.Cluster(), false, &err)
	return metadata.Backup{Image: b.link.Image(), Taken: time.Now()}, nil
}

// holdings lists what this broker has, for a controller whose metadata was restored.
func (b *Broker) holdings() *clusterv1.Holdings {
	holdings := &clusterv1.Holdings{}
	for _, other := range b.link.Image().Brokers() {
		holdings.Brokers = append(holdings.Brokers, int32(other.ID))
	}
	topics := map[id.Topic]*clusterv1.HeldTopic{}
	for _, log := range b.store.Logs() {
		if log.End() == 0 {
			continue
		}
		tp := log.Partition()
		if topics[tp.Topic] == nil {
			topics[tp.Topic] = &clusterv1.HeldTopic{TopicId: tp.Topic.Bytes()}
			if name := log.TopicName(); metadata.IsInternal(name) {
				topics[tp.Topic].InternalName, topics[tp.Topic].InternalPartitions = name, b.internalPartitions(tp.Topic, name)
			}
			holdings.Topics = append(holdings.Topics, topics[tp.Topic])
		}
		topics[tp.Topic].Partitions = append(topics[tp.Topic].Partitions, int32(tp.Partition))
	}
	return holdings
}
