package client

import (
	"context"

	"github.com/sluicemq/sluice/client/internal/cluster"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// MetadataVersion says which features a cluster has. It counts from 1, and only rises, by [Admin.UpgradeCluster].
type MetadataVersion uint32

// ClusterVersion is a cluster's metadata version, and what its nodes run, in order of id.
type ClusterVersion struct {
	Metadata    MetadataVersion
	Controllers []NodeRelease[ControllerID]
	// Brokers are as they last registered, whether they run now or not.
	Brokers []NodeRelease[BrokerID]
	// ControllerErr says why there are no Controllers, if there are none.
	ControllerErr error
}

// NodeRelease is what one node runs. Of a controller that did not answer, only ID is set.
type NodeRelease[ID BrokerID | ControllerID] struct {
	ID      ID
	Release string
	// Min and Max bound the metadata versions that it supports.
	Min, Max MetadataVersion
}

// ClusterVersion returns the metadata version, and what each node supports. It works without a controller too.
func (a *Admin) ClusterVersion(ctx context.Context) (ClusterVersion, error) {
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.ClusterVersionResponse, error) {
		return conn.Cluster.ClusterVersion(ctx, &sluicev1.ClusterVersionRequest{})
	})
	if err != nil {
		return ClusterVersion{}, err
	}
	return ClusterVersion{
		Metadata: MetadataVersion(answer.GetMetadataVersion()), ControllerErr: cluster.ItemError(answer.GetControllerError()),
		Controllers: releasesOf[ControllerID](answer.GetControllers()), Brokers: releasesOf[BrokerID](answer.GetBrokers()),
	}, nil
}

func releasesOf[ID BrokerID | ControllerID](messages []*sluicev1.NodeRelease) []NodeRelease[ID] {
	var releases []NodeRelease[ID]
	for _, m := range messages {
		releases = append(releases, NodeRelease[ID]{
			ID(m.GetId()), m.GetRelease(), MetadataVersion(m.GetMinMetadataVersion()), MetadataVersion(m.GetMaxMetadataVersion()),
		})
	}
	return releases
}

// Upgrade raises a cluster's metadata version.
type Upgrade struct {
	// To is the new version. 0 means the highest that any node supports.
	To MetadataVersion
	// ValidateOnly checks the upgrade, and does not make it.
	ValidateOnly bool
}

// Upgraded is the metadata version before and after an [Upgrade]. They are equal if there was nothing to raise.
type Upgraded struct{ From, To MetadataVersion }

// UpgradeCluster raises the metadata version for good: releases that lack it can no longer run in the cluster. If
// a node is not known to support it, the error is UNSUPPORTED_VERSION, and names the node.
func (a *Admin) UpgradeCluster(ctx context.Context, u Upgrade) (Upgraded, error) {
	request := &sluicev1.UpgradeClusterRequest{MetadataVersion: uint32(u.To), DryRun: u.ValidateOnly}
	answer, err := cluster.Tell(ctx, a.client.cluster, func(ctx context.Context, conn *cluster.Conn) (*sluicev1.UpgradeClusterResponse, error) {
		return conn.Cluster.UpgradeCluster(ctx, request)
	})
	if err != nil {
		return Upgraded{}, err
	}
	a.client.cluster.Confirm(answer.GetVersion())
	return Upgraded{MetadataVersion(answer.GetPreviousMetadataVersion()), MetadataVersion(answer.GetMetadataVersion())}, nil
}
