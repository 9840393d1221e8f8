package metadata

import (
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

// BrokerState is how far a registration has come. Within one broker epoch it never goes back.
type BrokerState int8

// The states, in the order in which a registration passes them.
const (
	// Active brokers lead, and join ISRs.
	Active BrokerState = iota + 1
	// Draining brokers lead only where no other can, and join no ISR.
	Draining
	// Fenced brokers lead nothing, and are in no ISR.
	Fenced
)

func (s BrokerState) String() string {
	switch s {
	case Active:
		return "active"
	case Draining:
		return "draining"
	case Fenced:
		return "fenced"
	}
	return "unknown"
}

// Broker is the latest registration of a broker.
type Broker struct {
	ID    id.Node
	Epoch id.BrokerEpoch
	State BrokerState
	// Stopping is set if it began to drain in order to exit, not because of its disk.
	Stopping bool
	Standing Standing
	Rack     string
	// The advertised addresses, as host:port.
	PeerAddress, GRPCAddress, KafkaAddress, HTTPAddress string
	// Those of the external listeners, which are empty where it has none. [Reach] chooses between the two kinds.
	ExternalGRPCAddress, ExternalKafkaAddress string

	Disk    id.Disk
	Process id.Process
	// FirstEpoch is the epoch of this process's first registration, so it orders processes by their start.
	FirstEpoch     id.BrokerEpoch
	SessionTimeout time.Duration
	// TopicDefaults are the topic settings that the broker's own settings give, by their topic-level names.
	TopicDefaults map[string]string
	Support       Support
}

// Load counts a broker's partitions.
type Load struct {
	// Replicas is how many it holds, Preferred how many it is the preferred leader of, and Leading how many it leads.
	Replicas, Preferred, Leading int
}
