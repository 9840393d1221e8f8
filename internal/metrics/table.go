package metrics

// Metric names a row of the table.
type Metric int

// The metrics, in the order of the reference page.
const (
	Requests Metric = iota
	RequestErrors
	RequestDuration
	AppendDuration
	ReplicationWait
	SyncDuration

	TopicBytesIn
	TopicRecordsIn
	TopicBytesOut
	TopicRecordsOut
	ReplicationBytesIn
	ReplicationBytesOut

	Connections
	ConnectionsRefused
	LoginsRefused
	AuthorizationsRefused
	ThrottleTime

	Brokers
	BrokerState
	Partitions
	OfflinePartitions
	MovingPartitions
	Replicas
	LedPartitions
	UnderReplicatedPartitions
	UnderMinISRPartitions
	FollowerLagRecords
	FollowerLagSeconds
	Elections
	ISRChanges

	GroupMembers
	GroupLagRecords
	GroupLagSeconds
	GroupUnmeasured
	GroupRebalancing
	OpenTransactions
	OldestTransactionAge

	DiskSize
	DiskFree
	DiskFit
	LogSize

	RaftState
	RaftHasLeader
	RaftTerm
	RaftVoters
	RaftCommitIndex
	RaftAppliedIndex
	MetadataVersion

	PartitionStartOffset
	PartitionHighWatermark
	PartitionSize
	PartitionInSyncReplicas
	PartitionFollowerLagRecords
	PartitionGroupLagRecords
	PartitionGroupLagSeconds

	NodeInfo
	NodeReady
	CertificateExpiry
	SeriesOmitted
	SourcesFailed

	metricCount
)

var table = [metricCount]Spec{
	Requests: counter("sluice_requests_total", "door", "kind").onBrokers(
		"Requests from clients. On a gRPC stream each message from the client is one, and on a Produce stream each batch."),
	RequestErrors: counter("sluice_request_errors_total", "door", "kind", "error").onBrokers(
		"Answers that had this error, as a whole or for some partition or other part, and gRPC streams that it ended."),
	RequestDuration: histogram("sluice_request_duration_seconds", "door", "kind").onBrokers(
		"Time from reading a request to having its answer. It includes what a Kafka fetch or join waits by design. Of gRPC streams, only Produce is timed."),
	AppendDuration: histogram("sluice_write_append_duration_seconds").onBrokers(
		"Time to check the batches of a produce request and append them to the leader's logs."),
	ReplicationWait: histogram("sluice_write_replication_wait_seconds").onBrokers(
		"Time from the append of an acks=all request to its answer. It includes the syncs that the topic demands."),
	SyncDuration: histogram("sluice_write_sync_duration_seconds").onBrokers(
		"Time of one sync that flush.messages or flush.ms asked for, on a leader or a follower."),

	TopicBytesIn: counter("sluice_topic_in_bytes_total", "topic").onBrokers(
		"Bytes of batches that this broker appended as leader, as they are stored."),
	TopicRecordsIn: counter("sluice_topic_in_records_total", "topic").onBrokers(
		"Records that this broker appended as leader, without transaction markers."),
	TopicBytesOut: counter("sluice_topic_out_bytes_total", "topic").onBrokers(
		"Bytes of batches that were read for clients."),
	TopicRecordsOut: counter("sluice_topic_out_records_total", "topic").onBrokers(
		"Records in the batches that were read for clients, without transaction markers."),
	ReplicationBytesIn: counter("sluice_replication_in_bytes_total", "topic").onBrokers(
		"Bytes of batches that this broker copied from leaders."),
	ReplicationBytesOut: counter("sluice_replication_out_bytes_total", "topic").onBrokers(
		"Bytes of batches that this broker sent to followers."),

	Connections: gauge("sluice_connections", "door").onAll(
		"Open connections of clients."),
	ConnectionsRefused: counter("sluice_connections_refused_total", "door").onAll(
		"Connections that were closed at once because there were too many, in all or from their address."),
	LoginsRefused: counter("sluice_logins_refused_total").onAll(
		"Attempts to authenticate that failed."),
	AuthorizationsRefused: counter("sluice_authorizations_refused_total").onAll(
		"Operations that the ACLs refused."),
	ThrottleTime: counter("sluice_throttle_seconds_total", "quota").onBrokers(
		"Time for which a quota made clients wait, summed over their connections and streams."),

	Brokers: gauge("sluice_cluster_brokers", "state").onControllers(
		"The cluster's brokers that are active, draining or fenced. Only the active controller has the series."),
	BrokerState: gauge("sluice_cluster_broker_state", "broker", "state").onControllers(
		"1 for the state that a broker is in, and 0 for the others. Only the active controller has the series."),
	Partitions: gauge("sluice_cluster_partitions").onControllers(
		"The cluster's partitions. Only the active controller has the series."),
	OfflinePartitions: gauge("sluice_cluster_offline_partitions").onControllers(
		"Partitions that have no leader. Only the active controller has the series."),
	MovingPartitions: gauge("sluice_cluster_moving_partitions").onControllers(
		"Partitions that are being reassigned. Only the active controller has the series."),
	Replicas: gauge("sluice_replicas").onBrokers(
		"Partitions of which this broker holds a replica."),
	LedPartitions: gauge("sluice_led_partitions").onBrokers(
		"Partitions that this broker leads."),
	UnderReplicatedPartitions: gauge("sluice_under_replicated_partitions").onBrokers(
		"Partitions that this broker leads and that have a replica out of sync. One that a move is adding does not count."),
	UnderMinISRPartitions: gauge("sluice_under_min_isr_partitions").onBrokers(
		"Partitions that this broker leads and that have fewer replicas in sync than min.insync.replicas."),
	FollowerLagRecords: gauge("sluice_follower_lag_records", "follower").onBrokers(
		"Records that a follower lacks, over all partitions that this broker leads, but for those that are moving to it."),
	FollowerLagSeconds: gauge("sluice_follower_lag_seconds", "follower").onBrokers(
		"The longest that a follower has lacked a record, or been outside the ISR, of one of those partitions."),
	Elections: counter("sluice_elections_total", "reason").onControllers(
		"Changes of a partition's leader that this controller decided, to none as well. The reason is the event's cause, such as broker_fenced."),
	ISRChanges: counter("sluice_isr_changes_total", "change").onControllers(
		"Changes of a partition's in-sync replicas that this controller decided: shrink or expand."),

	GroupMembers: gauge("sluice_group_members", "group").onBrokers(
		"Members of a group that this broker coordinates."),
	GroupLagRecords: gauge("sluice_group_lag_records", "group", "topic", "lane").onBrokers(
		"Offsets from a group's oldest unconsumed record in each partition to the high watermark. The lane is empty in a topic without lanes."),
	GroupLagSeconds: gauge("sluice_group_lag_seconds", "group", "topic", "lane").onBrokers(
		"Age of a group's oldest unconsumed record by its timestamp, or 0 if the group has caught up."),
	GroupUnmeasured: gauge("sluice_group_unmeasured_partitions", "group").onBrokers(
		"Partitions in which a group's lag could not be measured, as when they have no leader. The lag may then be too low."),
	GroupRebalancing: gauge("sluice_group_rebalancing_seconds", "group").onBrokers(
		"How long a group has been in its present stage of a rebalance, or 0 if it is stable or empty."),
	OpenTransactions: gauge("sluice_open_transactions").onBrokers(
		"Open transactions that this broker coordinates."),
	OldestTransactionAge: gauge("sluice_oldest_open_transaction_seconds").onBrokers(
		"Age of the oldest open transaction that this broker coordinates, or 0 if there is none."),

	DiskSize: gauge("sluice_disk_size_bytes").onAll(
		"Size of the file system that holds the data folder."),
	DiskFree: gauge("sluice_disk_free_bytes").onAll(
		"Room that is left on the file system that holds the data folder."),
	DiskFit: gauge("sluice_disk_fit").onBrokers(
		"1 if the disk takes writes, and 0 if it has failed, hangs or is full."),
	LogSize: gauge("sluice_log_size_bytes", "topic").onBrokers(
		"Size of this broker's replicas of a topic."),

	RaftState: gauge("sluice_raft_state", "state").onControllers(
		"1 for the state that this controller is in, and 0 for the others."),
	RaftHasLeader: gauge("sluice_raft_has_leader").onControllers(
		"1 if this controller knows of an active one."),
	RaftTerm: gauge("sluice_raft_term").onControllers(
		"The present term. It rises with each attempt to elect a controller."),
	RaftVoters: gauge("sluice_raft_voters").onControllers(
		"Controllers that have a vote."),
	RaftCommitIndex: gauge("sluice_raft_commit_index").onControllers(
		"The last entry that this controller knows to be committed."),
	RaftAppliedIndex: gauge("sluice_raft_applied_index").onControllers(
		"The last entry that this controller has applied."),
	MetadataVersion: gauge("sluice_metadata_image_version").onAll(
		"How far this node's copy of the metadata has come. It is the same on all nodes when nothing changes."),

	PartitionStartOffset: gauge("sluice_partition_start_offset", "topic", "partition").onBrokers(
		"The first offset of a partition that this broker leads."),
	PartitionHighWatermark: gauge("sluice_partition_high_watermark", "topic", "partition").onBrokers(
		"The offset below which a partition that this broker leads is committed."),
	PartitionSize: gauge("sluice_partition_size_bytes", "topic", "partition").onBrokers(
		"Size of this broker's replica of a partition."),
	PartitionInSyncReplicas: gauge("sluice_partition_in_sync_replicas", "topic", "partition").onBrokers(
		"In-sync replicas of a partition that this broker leads."),
	PartitionFollowerLagRecords: gauge("sluice_partition_follower_lag_records", "topic", "partition", "follower").onBrokers(
		"Records that a follower lacks of a partition that this broker leads."),
	PartitionGroupLagRecords: gauge("sluice_partition_group_lag_records", "group", "topic", "partition").onBrokers(
		"Offsets from a group's oldest unconsumed record in a partition to the high watermark."),
	PartitionGroupLagSeconds: gauge("sluice_partition_group_lag_seconds", "group", "topic", "partition").onBrokers(
		"Age of that record by its timestamp, or 0 if the group has caught up."),

	NodeInfo: gauge("sluice_node_info", "node_id", "role", "version").onAll(
		"Always 1. Its labels say which node this is."),
	NodeReady: gauge("sluice_node_ready").onAll(
		"1 if /readyz answers 200."),
	CertificateExpiry: gauge("sluice_certificate_expiry_timestamp_seconds", "use", "store").onAll(
		"When the first certificate in the keystore or the truststore for clients or peers expires, in seconds since 1970."),
	SeriesOmitted: gauge("sluice_scrape_omitted_series").onAll(
		"Series that this scrape left out, because their metric has too many."),
	SourcesFailed: gauge("sluice_scrape_failed_sources").onAll(
		"Parts of the node that did not answer this scrape in time, so that their series may be missing."),
}
