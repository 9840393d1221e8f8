// Package config holds the one table of node settings, and reads them from files, the environment and flags.
//
// Settings keep Kafka's names and meanings wherever Kafka has them. Every value that is given is checked, also
// one that a later source overrides, and an error says where it was given.
package config

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/suggest"
	"github.com/sluicemq/sluice/metadata"
)

// Node is the settings of one broker or controller, checked and typed.
type Node struct {
	Role        id.Role
	ID          id.Node
	Dir         string
	ClusterName string
	Seeds       []string
	Listeners   Addresses
	// Advertised has only the addresses that were given.
	Advertised Addresses
	LogLevel   slog.Level
	LogFormat  string
	Profiling  bool
	Console    bool
	HTTPHosts  []string
	// PartitionMetrics adds the series by partition.
	PartitionMetrics bool
	// TLS is of every listener but the peers'.
	TLS, PeerTLS certs.Files
	ClientAuth   certs.ClientAuth
	// Support is the program's release and its metadata versions. It is no setting: whoever runs the node fills it in.
	Support metadata.Support

	// Of brokers only.
	Rack              string
	SessionTimeout    time.Duration
	NameWait          time.Duration
	ReplicaLagTime    time.Duration
	DefaultPartitions int32
	DefaultReplicas   int32 // 0 unless it was given
	AutoCreateTopics  bool
	// TopicDefaults has the topic defaults that were given, by their topic-level names.
	TopicDefaults map[string]string

	// Of a broker's coordinators. The replicas are 0 unless they were given.
	OffsetsPartitions, OffsetsReplicas           int32
	TransactionsPartitions, TransactionsReplicas int32
	MaxTransactionTimeout, TransactionalIDExpiry time.Duration
	OffsetsRetention, PolledSession              time.Duration

	// Mechanisms are those by which a broker takes passwords.
	Mechanisms []auth.Mechanism

	// Of a broker's first administrator.
	AdminFile       string
	AdminGeneration int

	// Of a broker's logs.
	DiskTimeout         time.Duration
	CheckpointInterval  time.Duration
	TailBytes           int64
	ScrubBytesPerSecond int
	MaxOpenFiles        int

	// Of a broker's retention and compaction.
	RetentionCheckInterval time.Duration
	ProducerExpiration     time.Duration
	CompactionKeyBytes     int

	// Of a broker's listeners for clients.
	MaxRequestBytes     int
	QueuedRequestBytes  int
	MaxFetchBytes       int
	MaxConnections      int
	MaxConnectionsPerIP int
	QueuedResponseBytes int
	IdleTimeout         time.Duration

	// Of a broker's ACLs and audit log.
	Policy     auth.Policy
	AuditDir   string
	AuditBytes int64

	// Of controllers only.
	QuorumSize        int
	RebalanceLeaders  bool
	RebalanceInterval time.Duration
	SnapshotEntries   uint64

	// Values lists every setting of the role, in the table's order.
	Values []Value
}

// Value is the text that a setting ended up with.
type Value struct {
	Setting
	Text string
	// Given is false if Text is the default.
	Given bool
}

// Resolve returns a node's settings: the defaults, overridden by each assignment in turn.
func Resolve(role id.Role, given []Assignment) (*Node, error) {
	n := &Node{Role: role, Listeners: Addresses{}, Advertised: Addresses{}, TopicDefaults: map[string]string{}}
	for _, s := range Settings() {
		text, has := s.Defaults[role]
		if !has {
			continue
		}
		n.Values = append(n.Values, Value{Setting: s, Text: text})
		if s.TopicName == "" { // topic defaults that nobody gave stay the cluster's to decide
			if err := s.set(n, text); err != nil {
				return nil, fmt.Errorf("the default of %s: %w", s.Name, err)
			}
		}
	}
	for _, a := range given {
		if err := n.assign(a.Name, strings.TrimSpace(a.Value)); err != nil {
			return nil, fmt.Errorf("%s: %w", a.Origin, err)
		}
	}
	if err := n.checkAdvertisedAreBound(); err != nil {
		return nil, err
	}
	if err := n.checkTLS(); err != nil {
		return nil, err
	}
	if err := n.checkMechanisms(); err != nil {
		return nil, err
	}
	n.derive()
	return n, nil
}

// derive settles the values that depend on what else was given.
func (n *Node) derive() {
	n.value(NodeID).Text = fmt.Sprint(int32(n.ID))
	n.value(Listeners).Text, n.value(AdvertisedListeners).Text = n.Listeners.String(), n.Advertised.String()
	// A controller that was told of no other runs alone. One that was must not found a cluster by itself.
	if size := n.value(QuorumSize); size != nil && !size.Given && !n.value(ClusterSeeds).Given {
		n.QuorumSize, size.Text = 1, "1"
	}
	for name, field := range map[string]*int32{
		defaultReplicas: &n.DefaultReplicas, OffsetsReplicas: &n.OffsetsReplicas, TransactionsReplicas: &n.TransactionsReplicas,
	} {
		if replicas := n.value(name); replicas != nil && !replicas.Given {
			*field = 0
		}
	}
}

// value returns nil if the node's role lacks the setting.
func (n *Node) value(name string) *Value {
	if i := slices.IndexFunc(n.Values, func(v Value) bool { return v.Name == name }); i >= 0 {
		return &n.Values[i]
	}
	return nil
}

func (n *Node) assign(name, text string) error {
	s, err := Find(name)
	if err != nil {
		return err
	}
	value := n.value(name)
	if value == nil {
		return fmt.Errorf("%s is not a setting of a %s; give it to the %ss", name, n.Role, s.Roles()[0])
	}
	if err := s.set(n, text); err != nil {
		return fmt.Errorf("%s cannot be %.200q: %w", name, text, err)
	}
	value.Text, value.Given = text, true
	return nil
}

// Find returns the setting of that name, or an error that gives the name that was probably meant.
func Find(name string) (Setting, error) {
	var names []string
	for _, s := range Settings() {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	if _, err := metadata.FindClusterSetting(name); err == nil {
		return Setting{}, fmt.Errorf(`%q is a setting of the whole cluster; use "sluice cluster alter --set"`, name)
	}
	if advice, known := kafkaAdvice[name]; known {
		return Setting{}, fmt.Errorf("%q is not a setting of Sluice; %s", name, advice)
	}
	if topic, err := metadata.FindTopicSetting(name); err == nil {
		if topic.BrokerName == "" {
			return Setting{}, fmt.Errorf("%q is a setting of topics only", name)
		}
		return Setting{}, fmt.Errorf("%q is a topic setting; to give all topics a default, use %q", name, topic.BrokerName)
	}
	return Setting{}, fmt.Errorf("%.80q is not a setting; the nearest is %q", name, suggest.Nearest(name, names))
}

// kafkaAdvice covers names from Kafka's server.properties that Sluice has in another form.
var kafkaAdvice = map[string]string{
	"ssl.keystore.type":                   "the files are always PEM",
	"ssl.truststore.type":                 "the files are always PEM",
	"ssl.keystore.password":               "give an unencrypted PEM key, in a file that only the node can read",
	"ssl.key.password":                    "give an unencrypted PEM key, in a file that only the node can read",
	"listener.security.protocol.map":      `use "ssl.keystore.location" and "sasl.enabled.mechanisms"`,
	"security.inter.broker.protocol":      `use "peer.ssl.keystore.location"`,
	"broker.id":                           `use "node.id"`,
	"log.dir":                             `use "log.dirs"`,
	"log.retention.hours":                 `use "log.retention.ms"`,
	"log.retention.minutes":               `use "log.retention.ms"`,
	"log.roll.hours":                      `use "log.roll.ms"`,
	"controller.quorum.voters":            `use "cluster.seeds" and "controller.quorum.size"`,
	"controller.quorum.bootstrap.servers": `use "cluster.seeds"`,
	"zookeeper.connect":                   `use "cluster.seeds"`,
	"process.roles":                       `run "sluice broker run" or "sluice controller run"`,
	"controller.listener.names":           "nodes always use the PEER listener",
	"inter.broker.listener.name":          "nodes always use the PEER listener",
}
