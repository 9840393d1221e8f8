package config

import (
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/peer"
	"github.com/sluicemq/sluice/metadata"
)

// The names that are used outside the table.
const (
	NodeID               = "node.id"
	LogDirs              = "log.dirs"
	ClusterName          = "cluster.name"
	ClusterSeeds         = "cluster.seeds"
	Listeners            = "listeners"
	AdvertisedListeners  = "advertised.listeners"
	QuorumSize           = "controller.quorum.size"
	AutoCreateTopics     = "auto.create.topics.enable"
	AdminFile            = "bootstrap.admin.file"
	OffsetsReplicas      = "offsets.topic.replication.factor"
	TransactionsReplicas = "transaction.state.log.replication.factor"
	defaultReplicas      = "default.replication.factor"
)

const (
	maxRack     = 255
	mebibyte    = 1 << 20
	longestWait = math.MaxInt32 * time.Millisecond

	maxInternalPartitions = 1000
	maxRetentionMinutes   = 100 * 365 * 24 * 60
)

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

var nodeSettings = []Setting{
	Setting{
		Name: NodeID, Defaults: Defaults{id.RoleBroker: "1", id.RoleController: "101"},
		Doc: "The node's id. No two nodes of a cluster share one, whatever their roles. " +
			"BASE+NAME adds the number that ends a name: 100+broker-2 is 102.",
	}.nodeID(),
	Setting{
		Name: LogDirs, Defaults: Defaults{id.RoleBroker: ".sluice/broker", id.RoleController: ".sluice/controller"},
		Doc: "The node's data folder. It is made if it is missing, and then belongs to this node for good.",
	}.parsed("the path of one folder", setDir),
	Setting{
		Name: ClusterName, Defaults: both("sluice"),
		Doc: "Nodes talk only to nodes with the same name, which keeps neighbouring clusters apart. It is not a secret.",
	}.text(1, peer.MaxClusterName, func(n *Node, v string) { n.ClusterName = v }),
	Setting{
		Name: ClusterSeeds, Defaults: both("127.0.0.1:7191"),
		Doc: "The PEER addresses of some nodes, usually the controllers, through which this one finds the rest. " +
			"Names are resolved at each try, one name may stand for many nodes, and the list may hold the node itself.",
	}.parsed("a comma-separated list of host:port", setSeeds),
	Setting{
		Name: Listeners, Defaults: Defaults{
			id.RoleBroker:     "GRPC://127.0.0.1:7071,KAFKA://127.0.0.1:9092,PEER://127.0.0.1:7091,HTTP://127.0.0.1:7081",
			id.RoleController: "PEER://127.0.0.1:7191,HTTP://127.0.0.1:7181",
		},
		Doc: "The addresses to bind. A listener that is left out keeps its default. An empty host means every interface.",
	}.parsed(listenerList, setListeners),
	Setting{
		Name: AdvertisedListeners, Defaults: both(""),
		Doc: "The addresses at which clients and peers reach the listeners. One that is left out is the bound address, " +
			"with the machine's host name if it is bound to every interface.",
	}.parsed(listenerList, setAdvertised),
	Setting{
		Name: "logger.level", Defaults: both("info"),
		Doc: "The least important messages that the node writes to standard error.",
	}.oneOf([]string{"debug", "info", "warn", "error"}, func(n *Node, v string) { n.LogLevel = logLevels[v] }),
	Setting{
		Name: "logger.format", Defaults: both("text"),
		Doc: "Whether messages are written as key=value text, or as one JSON object a line.",
	}.oneOf([]string{"text", "json"}, func(n *Node, v string) { n.LogFormat = v }),
	Setting{
		Name: "http.pprof.enable", Defaults: both("false"),
		Doc: "Serve Go's profiles under /debug/pprof/. With ACLs they need Alter on the cluster.",
	}.boolean(func(n *Node, v bool) { n.Profiling = v }),
	Setting{
		Name: Console, Defaults: brokers("true"),
		Doc: "Serve the read-only web console under /console/. It shows each caller what that caller may see, records included.",
	}.boolean(func(n *Node, v bool) { n.Console = v }),
	Setting{
		Name: "http.allowed.hosts", Defaults: both(""),
		Doc: "Further names by which a node without authentication may be asked for its console, metrics and profiles. " +
			"IP addresses, localhost and the node's own names need not be listed.",
	}.checked("host names separated by commas, such as sluice.example.com,*.corp.example; or * for all", setHTTPHosts),
	Setting{
		Name: "metrics.partitions.enable", Defaults: brokers("false"),
		Doc: "Add the series by partition to /metrics. There are several for each partition, and more for each group that reads it.",
	}.boolean(func(n *Node, v bool) { n.PartitionMetrics = v }),

	Setting{
		Name: "broker.rack", Defaults: brokers(""),
		Doc: "The broker's rack or zone. A partition's replicas are spread over racks.",
	}.text(0, maxRack, func(n *Node, v string) { n.Rack = v }),
	Setting{
		Name: "broker.session.timeout.ms", Defaults: brokers("3000"),
		Doc: "A broker that the controller has not heard from for this long loses its partitions. " +
			"A process that has ended is noticed at once if its port refuses.",
	}.milliseconds(100*time.Millisecond, time.Hour, func(n *Node, v time.Duration) { n.SessionTimeout = v }),
	Setting{
		Name: "broker.dns.wait.ms", Defaults: brokers("0"),
		Doc: "How long a starting broker waits for its advertised PEER name to resolve to one of its own addresses, before it joins " +
			"all the same. Where addresses change at a restart, set it above the time for which DNS caches a name.",
	}.milliseconds(0, time.Hour, func(n *Node, v time.Duration) { n.NameWait = v }),
	Setting{
		Name: "replica.lag.time.max.ms", Defaults: brokers("10000"),
		Doc: "A follower that has lacked a record for this long leaves the ISR.",
	}.milliseconds(100*time.Millisecond, time.Hour, func(n *Node, v time.Duration) { n.ReplicaLagTime = v }),
	Setting{
		Name: "num.partitions", Defaults: brokers("1"),
		Doc: "The partitions of a topic that is created without a count.",
	}.integer(1, math.MaxInt32, func(n *Node, v int64) { n.DefaultPartitions = int32(v) }),
	Setting{
		Name: defaultReplicas, Defaults: brokers("3"),
		Doc: "The replicas of a topic that is created without a count. " +
			"Unless this is given, a cluster of fewer than three brokers puts one on each.",
	}.integer(1, math.MaxInt16, func(n *Node, v int64) { n.DefaultReplicas = int32(v) }),
	Setting{
		Name: AutoCreateTopics, Defaults: brokers("false"),
		Doc: "Create a topic when a client first asks for it. It is on in sluice dev.",
	}.boolean(func(n *Node, v bool) { n.AutoCreateTopics = v }),
	Setting{
		Name: AdminFile, Defaults: brokers(""),
		Doc: "A file with one line, NAME:PASSWORD. That user is created if the cluster has never had one. Name it in super.users too.",
	}.text(0, 4096, func(n *Node, v string) { n.AdminFile = v }),
	Setting{
		Name: "bootstrap.admin.generation", Defaults: brokers("1"),
		Doc: "Raise it to have the user in bootstrap.admin.file created, or its password reset, once more.",
	}.integer(1, math.MaxInt32, func(n *Node, v int64) { n.AdminGeneration = int(v) }),
	Setting{
		Name: "offsets.topic.num.partitions", Defaults: brokers("12"),
		Doc: "The partitions of the internal topic that holds groups and their offsets. It is created on first use, and never grows.",
	}.integer(1, maxInternalPartitions, func(n *Node, v int64) { n.OffsetsPartitions = int32(v) }),
	Setting{
		Name: OffsetsReplicas, Defaults: brokers("3"),
		Doc: "Its replicas. Groups wait until that many brokers have registered. Unless this is given, " +
			"a cluster that has fewer than three brokers five seconds after this one has joined it puts one on each.",
	}.integer(1, metadata.MaxReplicas, func(n *Node, v int64) { n.OffsetsReplicas = int32(v) }),
	Setting{
		Name: "offsets.retention.minutes", Defaults: brokers("10080"),
		Doc: "An offset is deleted once it is this old and its group has had no members for as long.",
	}.integer(1, maxRetentionMinutes, func(n *Node, v int64) { n.OffsetsRetention = time.Duration(v) * time.Minute }),
	Setting{
		Name: "group.consumer.session.timeout.ms", Defaults: brokers("45000"),
		Doc: "A Kafka client with group.protocol=consumer that is silent for this long leaves its group. Other members choose their own.",
	}.milliseconds(100*time.Millisecond, 30*time.Minute, func(n *Node, v time.Duration) { n.PolledSession = v }),
	Setting{
		Name: "transaction.state.log.num.partitions", Defaults: brokers("12"),
		Doc: "The partitions of the internal topic that holds transactions. It is created on first use, and never grows.",
	}.integer(1, maxInternalPartitions, func(n *Node, v int64) { n.TransactionsPartitions = int32(v) }),
	Setting{
		Name: TransactionsReplicas, Defaults: brokers("3"),
		Doc: "Its replicas, with the same rule for small clusters as " + OffsetsReplicas + ".",
	}.integer(1, metadata.MaxReplicas, func(n *Node, v int64) { n.TransactionsReplicas = int32(v) }),
	Setting{
		Name: "transaction.max.timeout.ms", Defaults: brokers("900000"),
		Doc: "The longest time-out that a producer may ask for. An open transaction can hold readers back for that long.",
	}.milliseconds(time.Millisecond, longestWait, func(n *Node, v time.Duration) { n.MaxTransactionTimeout = v }),
	Setting{
		Name: "transactional.id.expiration.ms", Defaults: brokers("604800000"),
		Doc: "A transactional id with no unfinished transaction is forgotten this long after its last use.",
	}.milliseconds(time.Second, longestWait, func(n *Node, v time.Duration) { n.TransactionalIDExpiry = v }),
	Setting{
		Name: "disk.stall.timeout.ms", Defaults: brokers("5000"),
		Doc: "A broker whose disk takes longer than this over one read, write or sync hands its partitions over.",
	}.milliseconds(100*time.Millisecond, time.Hour, func(n *Node, v time.Duration) { n.DiskTimeout = v }),
	Setting{
		Name: "log.flush.offset.checkpoint.interval.ms", Defaults: brokers("60000"),
		Doc: "How often a log that has changed is synced and its recovery point saved. One that has grown by 1 GiB does not wait that long. After a crash, only what lies past that point is read.",
	}.milliseconds(100*time.Millisecond, longestWait, func(n *Node, v time.Duration) { n.CheckpointInterval = v }),
	Setting{
		Name: tailBytes, Defaults: brokers("67108864"),
		Doc: "The most memory, over all partitions, that holds the newest batches for followers and readers." + lowerInSmallMemory,
	}.integer(mebibyte, 1<<40, func(n *Node, v int64) { n.TailBytes = v }),
	Setting{
		Name: "log.retention.check.interval.ms", Defaults: brokers("5000"),
		Doc: "How often logs are looked at for retention and compaction.",
	}.milliseconds(10*time.Millisecond, longestWait, func(n *Node, v time.Duration) { n.RetentionCheckInterval = v }),
	Setting{
		Name: compactionKeyBytes, Defaults: brokers("134217728"),
		Doc: "The most bytes that hold keys, and only while a log is compacted. A key takes 80 and its own length. More keys take more passes." +
			lowerInSmallMemory,
	}.integer(1024, math.MaxInt32, func(n *Node, v int64) { n.CompactionKeyBytes = int(v) }),
	Setting{
		Name: "producer.id.expiration.ms", Defaults: brokers("86400000"),
		Doc: "How long a partition remembers an idle producer that has no open transaction. Keep it above any producer's delivery.timeout.ms.",
	}.milliseconds(time.Second, math.MaxInt32*time.Millisecond, func(n *Node, v time.Duration) { n.ProducerExpiration = v }),
	Setting{
		Name: "log.scrub.bytes.per.second", Defaults: brokers("1048576"),
		Doc: "The pace of the background check of stored batches. 0 turns it off.",
	}.integer(0, math.MaxInt32, func(n *Node, v int64) { n.ScrubBytesPerSecond = int(v) }),
	Setting{
		Name: "log.max.open.files", Defaults: brokers("4096"),
		Doc: "The most log files that are open at once. It is lowered to half of the process's own limit.",
	}.integer(16, math.MaxInt32, func(n *Node, v int64) { n.MaxOpenFiles = int(v) }),
	Setting{
		Name: "socket.request.max.bytes", Defaults: brokers("104857600"),
		Doc: "A Kafka request that is larger closes its connection.",
	}.integer(1024, math.MaxInt32, func(n *Node, v int64) { n.MaxRequestBytes = int(v) }),
	Setting{
		Name: queuedRequestBytes, Defaults: brokers("134217728"),
		Doc: "The memory for requests that are arriving, over both doors. When it is full, senders wait and stalled ones are closed." + lowerInSmallMemory,
	}.integer(mebibyte, math.MaxInt32, func(n *Node, v int64) { n.QueuedRequestBytes = int(v) }),
	Setting{
		Name: queuedResponseBytes, Defaults: brokers("268435456"),
		Doc: "The memory for replies that clients have yet to take, over both doors. As it fills, replies get smaller and stalled readers are closed. " +
			"The default is lower in a container of less than 2 GiB.",
	}.integer(mebibyte, math.MaxInt32, func(n *Node, v int64) { n.QueuedResponseBytes = int(v) }),
	Setting{
		Name: "fetch.max.bytes", Defaults: brokers("16777216"),
		Doc: "The most bytes of batches in the reply to a Kafka fetch, unless its first batch alone is larger.",
	}.integer(1024, 1024*mebibyte, func(n *Node, v int64) { n.MaxFetchBytes = int(v) }),
	Setting{
		Name: "max.connections", Defaults: brokers("20000"),
		Doc: "The most connections to the gRPC and Kafka listeners together, external ones included. Further ones are closed as they come. " +
			"It is lowered to what the process's limit on open files leaves.",
	}.integer(1, math.MaxInt32, func(n *Node, v int64) { n.MaxConnections = int(v) }),
	Setting{
		Name: "max.connections.per.ip", Defaults: brokers("10000"),
		Doc: "The most of those connections from one address. Clients behind a proxy or NAT count as one.",
	}.integer(1, math.MaxInt32, func(n *Node, v int64) { n.MaxConnectionsPerIP = int(v) }),
	Setting{
		Name: "connections.max.idle.ms", Defaults: brokers("600000"),
		Doc: "A connection that has had no Kafka request, or no open gRPC call, for this long is closed.",
	}.milliseconds(time.Millisecond, longestWait, func(n *Node, v time.Duration) { n.IdleTimeout = v }),

	Setting{
		Name: Mechanisms, Defaults: both(""),
		Doc: "How clients may prove a password, at both doors. With any, every client must authenticate. " +
			"PLAIN needs TLS, and also allows Basic authorization in gRPC and HTTP.",
	}.checked("any of SCRAM-SHA-256, SCRAM-SHA-512 and PLAIN, separated by commas", setMechanisms),
	Setting{
		Name: "authorizer.enable", Defaults: both("false"),
		Doc: "Refuse whatever no ACL allows. Give every node the same value.",
	}.boolean(func(n *Node, v bool) { n.Policy.Enabled = v }),
	Setting{
		Name: "super.users", Defaults: both(""),
		Doc: "The principals that may do everything, whatever the ACLs say.",
	}.parsed("principals separated by semicolons, such as User:admin;User:ops", setSuperUsers),
	Setting{
		Name: "allow.everyone.if.no.acl.found", Defaults: both("false"),
		Doc: "Open a resource to everyone while no ACL covers it. That includes the cluster, and so the ACLs themselves.",
	}.boolean(func(n *Node, v bool) { n.Policy.AllowUnguarded = v }),
	Setting{
		Name: "audit.log.dir", Defaults: brokers(""),
		Doc: "A folder of this broker's own for the audit log. Without one, a broker with authentication or ACLs writes those lines to its log.",
	}.text(0, 4096, func(n *Node, v string) { n.AuditDir = v }),
	Setting{
		Name: "audit.log.max.bytes", Defaults: brokers("67108864"),
		Doc: "The size of each of the up to four files in audit.log.dir.",
	}.integer(mebibyte, math.MaxInt64, func(n *Node, v int64) { n.AuditBytes = v }),

	Setting{
		Name: QuorumSize, Defaults: controllers("3"),
		Doc: "How many controllers found a new cluster. It forms once that many have found each other, " +
			"so give each the same value; afterwards only sluice controller add and remove change the number. Three survive the loss of one, and five the loss of two. " +
			"The default is 1 if cluster.seeds is not given.",
	}.oneOf([]string{"1", "3", "5"}, func(n *Node, v string) { n.QuorumSize, _ = strconv.Atoi(v) }),
	Setting{
		Name: "auto.leader.rebalance.enable", Defaults: controllers("true"),
		Doc: "Return each partition to its preferred replica, the first in its list, once that is in sync.",
	}.boolean(func(n *Node, v bool) { n.RebalanceLeaders = v }),
	Setting{
		Name: "leader.imbalance.check.interval.seconds", Defaults: controllers("5"),
		Doc: "How often the controller looks for such partitions.",
	}.integer(1, math.MaxInt32, func(n *Node, v int64) { n.RebalanceInterval = time.Duration(v) * time.Second }),
	Setting{
		Name: "metadata.log.max.entries.between.snapshots", Defaults: controllers("2048"),
		Doc: "The metadata is saved as a snapshot after this many changes, and as many are kept for controllers that are behind.",
	}.integer(16, math.MaxInt32, func(n *Node, v int64) { n.SnapshotEntries = uint64(v) }),
}

func setDir(n *Node, text string) error {
	if text == "" || strings.Contains(text, ",") {
		return errors.New("it must be the path of exactly one folder")
	}
	n.Dir = text
	// Neither a file nor the middle of a flag has passed a shell, which would have done this.
	if rest, found := strings.CutPrefix(text, "~/"); found {
		home, err := os.UserHomeDir()
		if err != nil {
			return err
		}
		n.Dir = filepath.Join(home, rest)
	}
	return checkPlain(text)
}
