package node

import (
	"context"
	"errors"
	"time"

	"github.com/sluicemq/sluice/controller"
	"github.com/sluicemq/sluice/internal/config"
)

// reviewInterval is how soon a controller ends the HTTP requests of a user that has been removed.
const reviewInterval = time.Second

func (p *process) runController(ctx context.Context) error {
	options := controller.Config{
		Node: p.settings.ID, Dir: p.dir, Network: p.ports.network, Gossip: p.gossip,
		Advertised: p.ports.advertised[config.Peer], QuorumSize: p.settings.QuorumSize, Logger: p.logger,
		SnapshotEntries: p.settings.SnapshotEntries, Support: p.settings.Support,
	}
	if p.settings.RebalanceLeaders {
		options.RebalanceInterval = p.settings.RebalanceInterval
	}
	if p.hooks != nil {
		options.BeforeDisk = p.hooks.BeforeDisk
	}
	c, err := controller.Start(options)
	if err != nil {
		return err
	}
	p.metrics.Register(controllerGauges(c))
	p.metrics.Register(eventCounters(c))
	access := p.controllerAccess(c)
	p.web.SetAccess(access)
	var reviews <-chan time.Time
	if access.Authenticator != nil {
		reviews = time.Tick(reviewInterval)
	}
	for ready := c.Ready(); ; {
		select {
		case <-reviews:
			access.Authenticator.Review()
		case <-ready:
			ready = nil
			p.markReady()
		case err := <-c.Failed():
			return errors.Join(err, c.Close())
		case <-ctx.Done():
			return c.Close()
		}
	}
}
