package cluster

import (
	"fmt"

	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// dropIfAstray closes a connection to one broker's name on which another has answered, so that its users dial again.
// A stale name may lead to an address that has passed to a neighbour, which would refuse their requests for as long
// as the connection lasts.
func (c *Cluster) dropIfAstray(conn *Conn, answer *sluicev1.MetadataResponse) error {
	var answerer, owner *sluicev1.Broker
	for _, b := range answer.GetBrokers() {
		if b.GetId() == answer.GetAnsweredBy() {
			answerer = b
		}
		if b.GetAddress() == conn.address && b.GetState() != sluicev1.BrokerState_BROKER_STATE_FENCED {
			owner = b
		}
	}
	if answerer == nil || owner == nil || answerer.GetAddress() == conn.address {
		return nil
	}
	c.mu.Lock()
	listed := c.conns[conn.address] == conn
	if listed {
		delete(c.conns, conn.address)
	}
	c.mu.Unlock()
	if listed {
		conn.Release()
	}
	conn.close()
	return fmt.Errorf("it leads to broker %d, not %d", answerer.GetId(), owner.GetId())
}
