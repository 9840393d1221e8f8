package integration

import (
	"fmt"

	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// awaitBrokersAgree waits until each running broker has the newest metadata that any had at the call. A new client
// asks whichever broker answers first, so without this it may not see what was done through another.
func (c *cluster) awaitBrokersAgree() {
	c.t.Helper()
	var brokers []sluicev1.LogServiceClient
	for _, n := range c.Nodes() {
		if n.Role == id.RoleBroker && n.State == devcluster.Running {
			brokers = append(brokers, c.grpcStubs(n.ID))
		}
	}
	c.awaitAgreementOf(brokers)
}

func (c *cluster) awaitAgreementOf(brokers []sluicev1.LogServiceClient) {
	c.t.Helper()
	var newest uint64
	for range 2 {
		for _, b := range brokers {
			eventually(c.t, func() error {
				answer, err := b.Metadata(testContext(c.t), &sluicev1.MetadataRequest{})
				if err == nil && answer.GetVersion() < newest {
					err = fmt.Errorf("broker %d has version %d, and another %d", answer.GetAnsweredBy(), answer.GetVersion(), newest)
				}
				newest = max(newest, answer.GetVersion())
				return err
			})
		}
	}
}
