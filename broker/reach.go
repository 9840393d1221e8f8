package broker

import (
	"net"

	"github.com/sluicemq/sluice/metadata"
)

// ReachOf tells from the local address of a client's connection which listener it came in by. It needs no mark on
// the connection, so it holds whatever wraps that.
func (b *Broker) ReachOf(local net.Addr) metadata.Reach {
	if at, ok := local.(*net.TCPAddr); ok {
		for _, bound := range b.config.ExternalListeners {
			if at.Port == bound.Port && (bound.IP.IsUnspecified() || bound.IP.Equal(at.IP)) {
				return metadata.External
			}
		}
	}
	return metadata.Internal
}
