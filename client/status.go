package client

import (
	"context"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// ClusterStatus is one broker's view of the cluster.
type ClusterStatus struct {
	ClusterID string
	// Version grows with every change to the cluster's metadata.
	Version    uint64
	AnsweredBy BrokerID
	// Brokers and Controllers are in order of id.
	Brokers     []BrokerStatus
	Controllers []ControllerStatus
	// RemovedBrokers were decommissioned, and so are not among Brokers, but still run.
	RemovedBrokers []BrokerID
	// RecoveryHold says that the setting recovery.hold is on, so retention and compaction are suspended.
	RecoveryHold bool
	// ControllerErr says why no controller is known to be active, and is nil if one is.
	ControllerErr error
	Topics        int
	Partitions    PartitionCounts
}

// BrokerStatus is the state of one broker.
type BrokerStatus struct {
	ID                                     BrokerID
	GRPCAddress, KafkaAddress, HTTPAddress string
	Rack                                   string
	State                                  BrokerState
	// Alive says that gossip reaches it. A fenced broker that is alive is cut off from the controller, not down.
	Alive bool
	// Leaders and Replicas count the partitions that it leads and that it holds.
	Leaders, Replicas int
	// Leaving says that it is being decommissioned.
	Leaving bool
}

// BrokerState is a broker's standing with the controller. It is empty for a state that this version does not know.
type BrokerState string

// The states of a broker: in service, handing its partitions over, or out of service.
const (
	BrokerActive   BrokerState = "active"
	BrokerDraining BrokerState = "draining"
	BrokerFenced   BrokerState = "fenced"
)

var brokerStates = map[sluicev1.BrokerState]BrokerState{
	sluicev1.BrokerState_BROKER_STATE_ACTIVE:   BrokerActive,
	sluicev1.BrokerState_BROKER_STATE_DRAINING: BrokerDraining,
	sluicev1.BrokerState_BROKER_STATE_FENCED:   BrokerFenced,
}

// ControllerID is a controller's node id.
type ControllerID int32

// ControllerStatus is the state of one controller.
type ControllerStatus struct {
	ID          ControllerID
	PeerAddress string
	// Active says that it makes the decisions, Voter that it is known to vote, and Alive that gossip reaches it.
	Active, Voter, Alive bool
}

// PartitionCounts sums up the health of partitions. One may count under several heads.
type PartitionCounts struct {
	Total int
	// Offline have no leader, UnderReplicated are as in [PartitionInfo.UnderReplicated], and UnderMinISR have too few
	// in sync to take writes with [AcksAll].
	Offline, UnderReplicated, UnderMinISR int
}

// ClusterStatus shows the nodes and the health of the partitions. It works without a quorum of controllers.
func (a *Admin) ClusterStatus(ctx context.Context) (ClusterStatus, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ClusterStatusResponse, error) {
		return conn.Admin.ClusterStatus(ctx, &sluicev1.ClusterStatusRequest{})
	})
	if err != nil {
		return ClusterStatus{}, err
	}
	counts := answer.GetPartitions()
	status := ClusterStatus{
		ClusterID: answer.GetClusterId(), Version: answer.GetVersion(), AnsweredBy: BrokerID(answer.GetAnsweredBy()),
		ControllerErr: cluster.ItemError(answer.GetControllerError()), Topics: int(answer.GetTopics()), RecoveryHold: answer.GetRecoveryHold(),
		Partitions: PartitionCounts{int(counts.GetTotal()), int(counts.GetOffline()), int(counts.GetUnderReplicated()), int(counts.GetUnderMinIsr())},
	}
	for _, node := range answer.GetRemovedBrokers() {
		status.RemovedBrokers = append(status.RemovedBrokers, BrokerID(node))
	}
	for _, s := range answer.GetBrokers() {
		b := s.GetBroker()
		status.Brokers = append(status.Brokers, BrokerStatus{
			ID: BrokerID(b.GetId()), GRPCAddress: b.GetAddress(), KafkaAddress: b.GetKafkaAddress(), HTTPAddress: b.GetHttpAddress(),
			Rack: b.GetRack(), State: brokerStates[b.GetState()], Alive: s.GetAlive(), Leaders: int(s.GetLeaders()), Replicas: int(s.GetReplicas()),
			Leaving: s.GetLeaving(),
		})
	}
	for _, s := range answer.GetControllers() {
		status.Controllers = append(status.Controllers, ControllerStatus{
			ID: ControllerID(s.GetId()), PeerAddress: s.GetPeerAddress(),
			Active: s.GetId() == answer.GetActiveController(), Voter: s.GetVoter(), Alive: s.GetAlive(),
		})
	}
	return status, nil
}
