package broker

import (
	"context"
	"time"

	"github.com/sluicemq/sluice/internal/credential"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

// FirstAdmin is the user that bootstrap.admin.file describes. The zero value is none.
type FirstAdmin struct {
	Name        string
	Credentials []credential.Credential
	// Generation is from 1. The cluster acts on each at most once, and on the first only if it has never had a user.
	Generation int
}

// settled reports whether nothing is left to do about the administrator. Until then the broker serves no client.
func (a FirstAdmin) settled(image *metadata.Image) bool {
	return image.Version() > 0 && image.AdminGeneration() >= a.Generation
}

// createFirstAdmin asks the controller for the administrator until the matter is settled.
func (b *Broker) createFirstAdmin(ctx context.Context) {
	admin := b.config.FirstAdmin
	if admin.Generation == 0 || !b.awaitImage(ctx, func(image *metadata.Image) bool { return image.Version() > 0 }) {
		return
	}
	for !admin.settled(b.link.Image()) {
		if err := b.askForAdmin(ctx, admin); err != nil && ctx.Err() == nil {
			b.config.Logger.Warn("serving no clients until the administrator of bootstrap.admin.file is created", "error", err)
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
	if b.link.Image().User(admin.Name) == nil {
		b.config.Logger.Warn("the user of bootstrap.admin.file does not exist, and is not created as the cluster has had users; "+
			"to create it, raise bootstrap.admin.generation", "user", admin.Name, "generation_needed", b.link.Image().AdminGeneration()+1)
	}
}

func (b *Broker) askForAdmin(ctx context.Context, admin FirstAdmin) error {
	credentials, err := stamped(admin.Credentials)
	if err != nil {
		return err
	}
	_, err = b.change(ctx, &clusterv1.ChangeRequest{Change: &clusterv1.ChangeRequest_CreateAdmin{CreateAdmin: &clusterv1.CreateAdmin{
		User: &clusterv1.UserRecord{Name: admin.Name, Credentials: credentials}, Generation: int32(admin.Generation),
	}}})
	return err
}
