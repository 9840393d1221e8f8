package metadata

// The topics in which coordinators keep their state.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// InternalSettings returns the settings with which an internal topic begins. Its segments are small because only
// closed ones are compacted, and a new coordinator reads all.
func InternalSettings() map[string]string {
	return map[string]string{
		"cleanup.policy":                 "compact",
		"segment.bytes":                  "4194304",
		"min.compaction.lag.ms":          "0",
		"delete.retention.ms":            "86400000",
		"unclean.leader.election.enable": "false",
	}
}

// IsInternal reports whether a name is that of one of Sluice's own topics.
func IsInternal(name string) bool { return name == OffsetsTopic || name == TransactionsTopic }

// Internal reports whether the topic is one of Sluice's own.
func (t *Topic) Internal() bool { return IsInternal(t.Name) }
