package client

import (
	"context"
	"errors"
	"io"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// AnyController leaves the choice to the cluster, in [Admin.TransferController].
const AnyController ControllerID = -1

// Quorum is the controllers, as the active one sees them.
type Quorum struct {
	Active ControllerID
	// Term grows with every election.
	Term uint64
	// CommittedIndex is the index of the last committed entry of the metadata log.
	CommittedIndex uint64
	// Controllers holds the members, and running controllers that are not members, in order of id. An id
	// appears twice while a controller with a new data folder replaces its former self.
	Controllers []QuorumController
}

// QuorumController is one controller of a [Quorum].
type QuorumController struct {
	ID          ControllerID
	PeerAddress string
	// A Member that is no Voter is catching up. Reachable says that it has just answered the active controller.
	Member, Voter, Reachable bool
	// LastIndex is the index of its last entry, if it is reachable.
	LastIndex uint64
}

// QuorumOptions are for the calls that change the controllers.
type QuorumOptions struct {
	// ValidateOnly checks the change, and does not make it.
	ValidateOnly bool
}

// DescribeQuorum lists the controllers. Unlike [Admin.ClusterStatus], it needs an active one.
func (a *Admin) DescribeQuorum(ctx context.Context) (Quorum, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.DescribeQuorumResponse, error) {
		return conn.Quorum.DescribeQuorum(ctx, &sluicev1.DescribeQuorumRequest{})
	})
	if err != nil {
		return Quorum{}, err
	}
	quorum := Quorum{Active: ControllerID(answer.GetActiveController()), Term: answer.GetTerm(), CommittedIndex: answer.GetCommittedIndex()}
	for _, c := range answer.GetControllers() {
		quorum.Controllers = append(quorum.Controllers, QuorumController{
			ID: ControllerID(c.GetId()), PeerAddress: c.GetPeerAddress(),
			Member: c.GetMember(), Voter: c.GetVoter(), Reachable: c.GetReachable(), LastIndex: c.GetLastIndex(),
		})
	}
	return quorum, nil
}

// AddController takes a running controller into the quorum. It gets its vote later, once it has caught up.
// Adding a member again changes nothing.
func (a *Admin) AddController(ctx context.Context, controller ControllerID, options QuorumOptions) error {
	_, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.AddControllerResponse, error) {
		return conn.Quorum.AddController(ctx, &sluicev1.AddControllerRequest{Id: int32(controller), DryRun: options.ValidateOnly})
	})
	return err
}

// RemoveController takes a controller out of the quorum, unless too few of the rest are running to be a majority.
// The active one hands over first.
func (a *Admin) RemoveController(ctx context.Context, controller ControllerID, options QuorumOptions) error {
	_, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.RemoveControllerResponse, error) {
		return conn.Quorum.RemoveController(ctx, &sluicev1.RemoveControllerRequest{Id: int32(controller), DryRun: options.ValidateOnly})
	})
	return err
}

// TransferController tells a voter, or [AnyController], to take over as the active controller, and returns it.
// [Admin.DescribeQuorum] shows when it has.
func (a *Admin) TransferController(ctx context.Context, to ControllerID, options QuorumOptions) (ControllerID, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.TransferControllerResponse, error) {
		return conn.Quorum.TransferController(ctx, &sluicev1.TransferControllerRequest{Id: int32(to), DryRun: options.ValidateOnly})
	})
	if err != nil {
		return AnyController, err
	}
	return ControllerID(answer.GetId()), nil
}

// MetadataBackup describes a backup.
type MetadataBackup struct {
	// Version is that of the metadata, and Broker is who had it.
	Version uint64
	Broker  BrokerID
	// Silent holds the addresses of brokers that did not answer. With no quorum, they may have newer metadata.
	Silent []string
}

// BackupMetadata writes the newest metadata that any broker holds to w, as the file that sluice controller recover
// reads. It works without a quorum of controllers. After an error, what was written is of no use.
func (a *Admin) BackupMetadata(ctx context.Context, w io.Writer) (MetadataBackup, error) {
	versions, err := cluster.Poll(ctx, a.client.cluster, readBackup(io.Discard, &sluicev1.BackupMetadataRequest{VersionOnly: true}))
	if err != nil {
		return MetadataBackup{}, err
	}
	var (
		newest cluster.Answer[MetadataBackup]
		silent []string
	)
	for _, answer := range versions {
		if answer.Err != nil {
			silent = append(silent, answer.Address)
		} else if answer.Value.Version >= newest.Value.Version {
			newest = answer
		}
	}
	backup, err := cluster.At(ctx, a.client.cluster, newest.Address, readBackup(w, &sluicev1.BackupMetadataRequest{}))
	backup.Silent = silent
	return backup, err
}

func readBackup(w io.Writer, request *sluicev1.BackupMetadataRequest) cluster.Call[MetadataBackup] {
	return func(ctx context.Context, conn *cluster.Conn) (backup MetadataBackup, err error) {
		stream, err := conn.Quorum.BackupMetadata(ctx, request)
		for err == nil {
			var part *sluicev1.BackupMetadataResponse
			if part, err = stream.Recv(); errors.Is(err, io.EOF) {
				return backup, nil
			} else if err == nil {
				backup = MetadataBackup{Version: part.GetVersion(), Broker: BrokerID(part.GetBroker())}
				_, err = w.Write(part.GetData())
			}
		}
		return backup, err
	}
}
