package broker

import (
	"context"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// Releases is the cluster's metadata version, and what its nodes support, in order of id.
type Releases struct {
	Level                metadata.Level
	Controllers, Brokers []Release
	// Err says why there are no Controllers, if there are none.
	Err error
}

// Release is what one node supports.
type Release struct {
	Node id.Node
	// Support is nil for a controller that did not answer.
	Support *metadata.Support
}

// Releases describes the releases in the cluster. It works without a controller too.
func (b *Broker) Releases(ctx context.Context) (Releases, error) {
	if err := b.require(ctx, auth.Describe, auth.Cluster()); err != nil {
		return Releases{}, err
	}
	resp, err := b.link.Releases(ctx)
	image := b.image()
	releases := Releases{Level: image.Level(), Err: err}
	for _, c := range resp.GetControllers() {
		release := Release{Node: id.Node(c.GetNode())}
		if c.GetSupport() != nil {
			release.Support = new(metadata.SupportOf(c.GetSupport()))
		}
		releases.Controllers = append(releases.Controllers, release)
	}
	for _, broker := range image.Brokers() {
		releases.Brokers = append(releases.Brokers, Release{broker.ID, new(broker.Support)})
	}
	return releases, nil
}

// Upgrade raises the cluster's metadata version to a level, or with 0 to the highest that any node supports. It
// returns the level before and after.
func (b *Broker) Upgrade(ctx context.Context, to metadata.Level, validateOnly bool) (was, is metadata.Level, err error) {
	if err := b.require(ctx, auth.Alter, auth.Cluster()); err != nil {
		return 0, 0, err
	}
	defer b.audit(ctx, "upgrade the metadata version", auth.Cluster(), validateOnly, &err)
	resp, err := b.change(ctx, &clusterv1.ChangeRequest{ValidateOnly: validateOnly, Change: &clusterv1.ChangeRequest_RaiseLevel{
		RaiseLevel: &clusterv1.RaiseLevel{Level: uint32(to)},
	}})
	return metadata.Level(resp.GetLevelBefore()), metadata.Level(resp.GetLevelAfter()), err
}
