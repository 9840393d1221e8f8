package metadata

// The topics in which coordinators keep their state.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// IsInternal reports whether a name is that of one of Sluice's own topics.
func IsInternal(name string) bool { return name == OffsetsTopic || name == TransactionsTopic }

// Internal reports whether the topic is one of Sluice's own.
func (t *Topic) Internal() bool { return IsInternal(t.Name) }
