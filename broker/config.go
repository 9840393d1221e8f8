package broker

import (
	"log/slog"
	"net"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/internal/datadir"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/metrics"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/membership"
	"github.com/sluicemq/sluice/metadata"
)

// Config is what a broker needs. Every field must be set but Rack, TopicDefaults, Settings and the external ones.
type Config struct {
	Node    id.Node
	FS      vfs.FS
	Dir     *datadir.Dir
	Network *peer.Network
	Gossip  *membership.Gossip
	Logger  *slog.Logger

	// The advertised addresses, as host:port.
	PeerAddress, GRPCAddress, KafkaAddress, HTTPAddress string
	Rack                                                string

	// The advertised addresses of the external listeners, and where those are bound.
	ExternalGRPCAddress, ExternalKafkaAddress string
	ExternalListeners                         []*net.TCPAddr

	// TopicDefaults holds the topic settings that the node's settings give explicitly, by topic-level name.
	TopicDefaults map[string]string
	// DefaultPartitions and DefaultReplicas are for a new topic that names none. With DefaultReplicas 0,
	// it gets three replicas, or one on each broker if there are fewer. The cluster's settings override all three.
	DefaultPartitions, DefaultReplicas int32
	AutoCreateTopics                   bool

	OffsetsTopic, TransactionsTopic InternalTopic
	// OffsetsRetention is how long the offsets of a group without members are kept.
	OffsetsRetention time.Duration
	Transactions     txn.Limits
	// PolledSession is the session timeout of the group members whose protocol does not let them choose one.
	PolledSession time.Duration

	// SessionTimeout is how long the broker may be silent before it is fenced.
	SessionTimeout time.Duration
	// MaxLag is how long a follower may lack a write and stay in the ISR.
	MaxLag time.Duration
	// DiskTimeout is how long one read, write or sync may take before the broker hands its partitions over.
	DiskTimeout time.Duration
	// CheckpointInterval bounds the part of a log that recovery must read after a crash.
	CheckpointInterval time.Duration
	// TailBytes bounds the memory that holds the newest batches.
	TailBytes int64
	// ScrubBytesPerSecond is the pace of the background check of stored batches. 0 turns it off.
	ScrubBytesPerSecond int
	// MaxOpenFiles bounds the log files that are open at once.
	MaxOpenFiles int
	// RetentionCheckInterval is how often logs are looked at for retention and compaction.
	RetentionCheckInterval time.Duration
	// ProducerExpiration is how long a partition remembers an idle producer.
	ProducerExpiration time.Duration
	// CompactionKeyBytes bounds the memory that holds keys while a log is compacted.
	CompactionKeyBytes int

	// Authentication says how clients prove who they are.
	Authentication auth.Methods
	// Policy says whether and how ACLs are enforced. Audit may be nil; whoever makes it also runs it.
	Policy auth.Policy
	Audit  *auth.Audit

	// Metrics gets the broker's sources. It may be nil.
	Metrics *metrics.Registry

	// FirstAdmin is created before any client is served.
	FirstAdmin FirstAdmin

	// Settings is shown to clients that ask for the broker's settings.
	Settings []Setting
	// NodeSettingNames has the names of all settings that nodes of either role read when they start.
	NodeSettingNames []string
	// Support is the broker's release, and the metadata versions with which it runs.
	Support metadata.Support
}

// Setting is one of the node's own settings.
type Setting struct {
	Name, Value, Doc string
	// Default is set if nobody gave the value.
	Default bool
}
