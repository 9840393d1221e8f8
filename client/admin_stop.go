package client

import (
	"context"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// StopCheck says what would happen if a broker stopped now.
type StopCheck struct {
	// State is [BrokerFenced] for a broker that is out of service already.
	State BrokerState
	// AtRisk has the partitions that would take no writes with [AcksAll], in order of topic and partition.
	AtRisk []PartitionAtRisk
}

// Safe reports whether no partition needs the broker.
func (c StopCheck) Safe() bool { return len(c.AtRisk) == 0 }

// PartitionAtRisk is a partition that would have fewer in-sync replicas than its minimum.
type PartitionAtRisk struct {
	Topic string
	PartitionInfo
	// Remaining is the in-sync replicas that would be left. With none, it could not be read either.
	Remaining []BrokerID
	// Unavoidable says that waiting does not help: all its replicas are in sync, and it needs every one.
	Unavoidable bool
}

// SafeToStop finds the partitions, of internal topics too, that cannot do without a broker. The answer is no older
// than the call, and reserves nothing. It fails with [errcode.NoController] without a quorum of controllers,
// because the broker could then hand nothing over.
func (a *Admin) SafeToStop(ctx context.Context, broker BrokerID) (StopCheck, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.SafeToStopResponse, error) {
		return conn.Admin.SafeToStop(ctx, &sluicev1.SafeToStopRequest{Broker: int32(broker)})
	})
	if err != nil {
		return StopCheck{}, err
	}
	check := StopCheck{State: brokerStates[answer.GetState()]}
	for _, p := range answer.GetPartitions() {
		check.AtRisk = append(check.AtRisk,
			PartitionAtRisk{p.GetTopic(), partitionInfoOf(p.GetPartition()), convert[BrokerID](p.GetRemaining()), p.GetUnavoidable()})
	}
	return check, nil
}
