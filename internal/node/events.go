package node

import (
	"context"

	"github.com/sluicemq/sluice/controller"
	"github.com/sluicemq/sluice/controller/decide"
	"github.com/sluicemq/sluice/internal/metrics"
)

// eventCounters reports every series from the start, since a rate misses the rise with which one appears.
func eventCounters(c *controller.Node) metrics.Source {
	return func(_ context.Context, s *metrics.Scrape) {
		tally := c.Tally()
		for _, cause := range decide.Causes() {
			s.Put(metrics.Elections, float64(tally.Elections[cause]), string(cause))
		}
		s.Put(metrics.ISRChanges, float64(tally.Shrinks), "shrink")
		s.Put(metrics.ISRChanges, float64(tally.Expansions), "expand")
	}
}
