package metadata

// Reach says by which of a broker's listeners a client came in, and so which addresses it can dial.
type Reach int8

// The reaches.
const (
	// Internal clients came by the GRPC or KAFKA listener.
	Internal Reach = iota
	// External clients came by EXTERNAL_GRPC or EXTERNAL_KAFKA.
	External
)

// GRPCAddress returns where such a client reaches b's gRPC door, or "" if b has no listener for it.
func (r Reach) GRPCAddress(b *Broker) string {
	if r == External {
		return b.ExternalGRPCAddress
	}
	return b.GRPCAddress
}

// KafkaAddress returns where such a client reaches b's Kafka door, or "" if b has no listener for it.
func (r Reach) KafkaAddress(b *Broker) string {
	if r == External {
		return b.ExternalKafkaAddress
	}
	return b.KafkaAddress
}
