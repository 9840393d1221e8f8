package grpcapi

import (
	"context"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/internal/wire"
	"github.com/sluicemq/sluice/metadata"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// maxNamedTopics is how many of a TopicSet's topics are named.
const maxNamedTopics = 100

type clusterService struct {
	sluicev1.UnimplementedClusterServiceServer
	broker *broker.Broker
}

func (s *clusterService) DescribeClusterSettings(ctx context.Context, _ *sluicev1.DescribeClusterSettingsRequest) (*sluicev1.DescribeClusterSettingsResponse, error) {
	settings, err := s.broker.ClusterSettings(ctx)
	if err != nil {
		return nil, err
	}
	response := new(sluicev1.DescribeClusterSettingsResponse)
	for _, setting := range settings {
		response.Settings = append(response.Settings, settingMessage(setting))
	}
	return response, nil
}

func (s *clusterService) AlterCluster(ctx context.Context, request *sluicev1.AlterClusterRequest) (*sluicev1.AlterClusterResponse, error) {
	edits, err := editsOf(request.GetEdits())
	if err != nil {
		return nil, err
	}
	effects, err := s.broker.ConfigureCluster(ctx, broker.SettingsChange{Replace: request.GetReplace(), ValidateOnly: request.GetDryRun(), Edits: edits})
	if err != nil {
		return nil, err
	}
	response := &sluicev1.AlterClusterResponse{
		Version: uint64(s.broker.Version()), KeepingLess: topicSet(effects.KeepingLess), UnderMinIsr: topicSet(effects.UnderMinISR),
	}
	for _, c := range effects.Changes {
		response.Changes = append(response.Changes, &sluicev1.ChangedSetting{
			Setting: settingMessage(c.Is), PreviousValue: c.Was.Value, Topics: topicSet(c.Topics),
		})
	}
	return response, nil
}

func topicSet(names []string) *sluicev1.TopicSet {
	return &sluicev1.TopicSet{Count: int32(len(names)), Names: names[:min(len(names), maxNamedTopics)]}
}

func (s *clusterService) ClusterVersion(ctx context.Context, _ *sluicev1.ClusterVersionRequest) (*sluicev1.ClusterVersionResponse, error) {
	releases, err := s.broker.Releases(ctx)
	if err != nil {
		return nil, err
	}
	return &sluicev1.ClusterVersionResponse{
		MetadataVersion: uint32(releases.Level), ControllerError: wire.NewError(releases.Err),
		Controllers: releaseMessages(releases.Controllers), Brokers: releaseMessages(releases.Brokers),
	}, nil
}

func releaseMessages(releases []broker.Release) []*sluicev1.NodeRelease {
	messages := make([]*sluicev1.NodeRelease, len(releases))
	for i, r := range releases {
		messages[i] = &sluicev1.NodeRelease{Id: int32(r.Node)}
		if s := r.Support; s != nil {
			messages[i].Release, messages[i].MinMetadataVersion, messages[i].MaxMetadataVersion = s.Release, uint32(s.Lowest()), uint32(s.Highest())
		}
	}
	return messages
}

func (s *clusterService) UpgradeCluster(ctx context.Context, request *sluicev1.UpgradeClusterRequest) (*sluicev1.UpgradeClusterResponse, error) {
	was, is, err := s.broker.Upgrade(ctx, metadata.Level(request.GetMetadataVersion()), request.GetDryRun())
	if err != nil {
		return nil, err
	}
	return &sluicev1.UpgradeClusterResponse{
		Version: uint64(s.broker.Version()), PreviousMetadataVersion: uint32(was), MetadataVersion: uint32(is),
	}, nil
}
