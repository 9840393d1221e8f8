package integration

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/internal/golden"
)

// need is a right to the topic, group or transactional id that a request names, or to the cluster.
type need struct {
	op   acl.Operation
	kind acl.ResourceType
}

type needs []need

func onTopic(op acl.Operation) need   { return need{op, acl.Topic} }
func onGroup(op acl.Operation) need   { return need{op, acl.Group} }
func onTxn(op acl.Operation) need     { return need{op, acl.TransactionalID} }
func onCluster(op acl.Operation) need { return need{op, acl.Cluster} }

// accessRule says what a request needs. [TestEveryOperationIsGuarded] holds the brokers to it, and docs/security.md is
// made from each method's first rule. Further ones are for other forms of the request.
type accessRule struct {
	method string
	// needs is in the order in which they are checked. With none, it is enough to have authenticated.
	needs needs
	// public is served without authentication, and a listing is emptied instead of refused.
	public, listing bool
	// json is the gRPC request, the HTTP query, or what differs in a Kafka request from [fillKafka]'s. See [subjects.expand].
	json string
	// since is the first version of a Kafka request that has this form.
	since int16
	note  string
}

var grpcRules = []accessRule{
	{method: "LogService/Metadata", needs: needs{onTopic(acl.Describe)}, json: `{"topics": ["$TOPIC"], "autoCreate": true}`, note: "To create a topic, also as `CreateTopic`. The brokers, and the leaders of an internal topic, need no right."},
	{method: "LogService/Metadata", needs: needs{onTopic(acl.Describe)}, json: `{"topicIds": ["$ID"]}`},
	{method: "LogService/Metadata", needs: needs{onTopic(acl.Describe)}, json: `{"allTopics": true}`, listing: true},
	{method: "LogService/NewProducerID", needs: needs{onCluster(acl.IdempotentWrite)}, note: "Or Write on any topic."},
	{method: "LogService/Produce", needs: needs{onTopic(acl.Write)}, json: `{"batches": [{"topicId": "$ID", "batch": "$BATCH"}]}`, note: "In a transaction, also Write on its id."},
	{method: "LogService/Produce", needs: needs{onTxn(acl.Write), onTopic(acl.Write)}, json: `{"transactionalId": "$TXN", "batches": [{"topicId": "$ID", "batch": "$BATCH"}]}`},
	{method: "LogService/Fetch", needs: needs{onTopic(acl.Read)}, json: `{"open": [{"topicId": "$ID", "creditBytes": 1000}]}`},
	{method: "LogService/ListOffsets", needs: needs{onTopic(acl.Describe)}, json: `{"queries": [{"topicId": "$ID", "kind": "OFFSET_KIND_LATEST"}]}`},
	{method: "GroupService/FindCoordinator", needs: needs{onGroup(acl.Describe)}, json: `{"kind": "COORDINATOR_KIND_GROUP", "key": "$GROUP"}`, note: "Or on the transactional id."},
	{method: "GroupService/FindCoordinator", needs: needs{onTxn(acl.Describe)}, json: `{"kind": "COORDINATOR_KIND_TRANSACTION", "key": "$TXN"}`},
	{method: "GroupService/Join", needs: needs{onGroup(acl.Read), onTopic(acl.Describe)}, json: `{"enrol": {"group": "$GROUP", "memberId": "m", "subscription": {"topics": ["$TOPIC"]}}}`, note: "A pattern matches only topics that the member may describe."},
	{method: "GroupService/CommitOffsets", needs: needs{onGroup(acl.Read), onTopic(acl.Read)}, json: `{"group": "$GROUP", "offsets": [{"topicId": "$ID", "offset": 1}]}`},
	{method: "GroupService/FetchOffsets", needs: needs{onGroup(acl.Describe), onTopic(acl.Describe)}, json: `{"group": "$GROUP", "partitions": [{"topicId": "$ID", "partitions": [0]}]}`},
	{method: "GroupService/DeleteOffsets", needs: needs{onGroup(acl.Delete), onTopic(acl.Read)}, json: `{"group": "$GROUP", "partitions": [{"topicId": "$ID", "partitions": [0]}]}`},
	{method: "GroupService/ListGroups", needs: needs{onGroup(acl.Describe)}, listing: true, note: "Describe on the cluster lists all."},
	{method: "GroupService/DescribeGroup", needs: needs{onGroup(acl.Describe)}, json: `{"group": "$GROUP"}`},
	{method: "GroupService/DeleteGroup", needs: needs{onGroup(acl.Delete)}, json: `{"group": "$GROUP"}`},
	{method: "TransactionService/InitTransactions", needs: needs{onTxn(acl.Write)}, json: `{"transactionalId": "$TXN"}`},
	{method: "TransactionService/CommitTransactionOffsets", needs: needs{onTxn(acl.Write), onGroup(acl.Read), onTopic(acl.Read)}, json: `{"transactionalId": "$TXN", "producer": {"id": 1}, "commit": {"group": "$GROUP", "offsets": [{"topicId": "$ID", "offset": 1}]}}`},
	{method: "TransactionService/EndTransaction", needs: needs{onTxn(acl.Write)}, json: `{"transactionalId": "$TXN", "producer": {"id": 1}}`},
	{method: "TransactionService/ListTransactions", needs: needs{onTxn(acl.Describe)}, listing: true},
	{method: "TransactionService/DescribeTransaction", needs: needs{onTxn(acl.Describe)}, json: `{"transactionalId": "$TXN"}`},
	{method: "TransactionService/AbortTransaction", needs: needs{onTxn(acl.Write)}, json: `{"transactionalId": "$TXN"}`},
	{method: "TransactionService/ListHolds", needs: needs{onTopic(acl.Describe)}, listing: true},
	{method: "TransactionService/AbortHold", needs: needs{onCluster(acl.Alter)}, json: `{"topicId": "$ID"}`},
	{method: "AdminService/CreateTopic", needs: needs{onTopic(acl.Create)}, json: `{"topic": "$TOPIC"}`, note: "Or Create on the cluster."},
	{method: "AdminService/ListTopics", needs: needs{onTopic(acl.Describe)}, listing: true},
	{method: "AdminService/DescribeTopic", needs: needs{onTopic(acl.Describe)}, json: `{"topic": "$TOPIC"}`, note: "The settings are left out without DescribeConfigs."},
	{method: "AdminService/AlterTopic", needs: needs{onTopic(acl.AlterConfigs)}, json: `{"topic": "$TOPIC", "dryRun": true}`},
	{method: "AdminService/AddPartitions", needs: needs{onTopic(acl.Alter)}, json: `{"topic": "$TOPIC", "total": 2, "dryRun": true}`},
	{method: "AdminService/DeleteTopic", needs: needs{onTopic(acl.Delete)}, json: `{"topic": "$TOPIC"}`},
	{method: "AdminService/DeleteRecords", needs: needs{onTopic(acl.Delete)}, json: `{"topic": "$TOPIC"}`},
	{method: "AdminService/ElectLeader", needs: needs{onCluster(acl.Alter)}, json: `{"topic": "$TOPIC"}`},
	{method: "AdminService/ClusterStatus", needs: needs{onCluster(acl.Describe)}, note: "It counts only topics that the caller may describe."},
	{method: "AdminService/SafeToStop", needs: needs{onCluster(acl.Describe)}, json: `{"broker": 1}`, note: "A partition that the caller may not describe is listed as `(hidden)`."},
	{method: "BalanceService/Rebalance", needs: needs{onCluster(acl.Alter)}, json: `{"dryRun": true}`},
	{method: "BalanceService/RestoreLeaders", needs: needs{onCluster(acl.Alter)}, json: `{"dryRun": true}`},
	{method: "BalanceService/DecommissionBroker", needs: needs{onCluster(acl.Alter)}, json: `{"broker": 1, "dryRun": true}`},
	{method: "BalanceService/RecommissionBroker", needs: needs{onCluster(acl.Alter)}, json: `{"broker": 1, "dryRun": true}`},
	{method: "BalanceService/SetReplicaCount", needs: needs{onCluster(acl.Alter)}, json: `{"topic": "$TOPIC", "replicas": 1, "dryRun": true}`},
	{method: "ReassignmentService/Reassign", needs: needs{onCluster(acl.Alter)}, json: `{"reassignments": [{"topic": "$TOPIC", "replicas": [1]}]}`},
	{method: "ReassignmentService/CancelReassignments", needs: needs{onCluster(acl.Alter)}, json: `{"partitions": [{"topic": "$TOPIC"}]}`},
	{method: "ReassignmentService/ListReassignments", needs: needs{onCluster(acl.Describe)}},
	{method: "ClusterService/DescribeClusterSettings", needs: needs{onCluster(acl.DescribeConfigs)}},
	{method: "ClusterService/AlterCluster", needs: needs{onCluster(acl.AlterConfigs)}, json: `{"dryRun": true}`},
	{method: "ClusterService/ClusterVersion", needs: needs{onCluster(acl.Describe)}},
	{method: "ClusterService/UpgradeCluster", needs: needs{onCluster(acl.Alter)}, json: `{"dryRun": true}`},
	{method: "StatsService/BrokerStats", needs: needs{onCluster(acl.Describe)}, note: "Topics that the caller may not describe are left out."},
	{method: "StatsService/ListEvents", needs: needs{onCluster(acl.Describe)}, note: "Topics that the caller may not describe are left out."},
	{method: "StatsService/ListEvents", needs: needs{onCluster(acl.Describe), onTopic(acl.Describe)}, json: `{"topic": "$TOPIC"}`},
	{method: "StatsService/ListGroupLag", needs: needs{onGroup(acl.Describe)}, listing: true, note: "Describe on the cluster lists all. Topics that the caller may not describe are left out."},
	{method: "QuorumService/DescribeQuorum", needs: needs{onCluster(acl.Describe)}},
	{method: "QuorumService/AddController", needs: needs{onCluster(acl.Alter)}, json: `{"id": 101, "dryRun": true}`},
	{method: "QuorumService/RemoveController", needs: needs{onCluster(acl.Alter)}, json: `{"id": 101, "dryRun": true}`},
	{method: "QuorumService/TransferController", needs: needs{onCluster(acl.Alter)}, json: `{"id": 101, "dryRun": true}`},
	{method: "QuorumService/BackupMetadata", needs: needs{onCluster(acl.Alter)}, note: "A backup holds every user's credentials."},
	{method: "UserService/ListUsers", needs: needs{onCluster(acl.Describe)}},
	{method: "UserService/CreateUser", needs: needs{onCluster(acl.Alter)}, json: `{"name": "x", "credentials": [{"mechanism": 1, "iterations": 4096, "salt": "$KEY", "storedKey": "$KEY", "serverKey": "$KEY"}]}`},
	{method: "UserService/SetPassword", needs: needs{onCluster(acl.Alter)}, json: `{"name": "x", "credentials": [{"mechanism": 1, "iterations": 4096, "salt": "$KEY", "storedKey": "$KEY", "serverKey": "$KEY"}]}`},
	{method: "UserService/DeleteUser", needs: needs{onCluster(acl.Alter)}, json: `{"name": "x"}`},
	{method: "ACLService/ListACLs", needs: needs{onCluster(acl.Describe)}},
	{method: "ACLService/CheckACL", needs: needs{onCluster(acl.Describe)}, json: `{"principal": "User:x", "host": "127.0.0.1", "operation": 3, "resourceType": 2, "name": "x"}`},
	{method: "ACLService/CreateACLs", needs: needs{onCluster(acl.Alter)}, json: `{"rules": [{"permission": 3, "principal": "User:x", "host": "*", "operation": 3, "resourceType": 2, "name": "x", "patternType": 3}], "dryRun": true}`},
	{method: "ACLService/DeleteACLs", needs: needs{onCluster(acl.Alter)}, json: `{"filters": [{"permission": 3, "principal": "User:x", "host": "*", "operation": 3, "resourceType": 2, "name": "x", "patternType": 3}], "dryRun": true}`},
	{method: "QuotaService/ListQuotas", needs: needs{onCluster(acl.DescribeConfigs)}},
	{method: "QuotaService/AlterQuota", needs: needs{onCluster(acl.AlterConfigs)}, json: `{"entity": {"user": "x"}, "producerByteRate": 1000000}`},
	{method: "GatewayService/NewPublisher", needs: needs{onTopic(acl.Write)}, json: `{"topic": "$TOPIC"}`},
	{method: "GatewayService/Publish", needs: needs{onTopic(acl.Write)}, json: `{"topic": "$TOPIC", "records": [{"valueText": "x"}]}`},
	{method: "GatewayService/Read", needs: needs{onTopic(acl.Read)}, json: `{"topic": "$TOPIC", "untilEnd": true}`},
	{method: "GatewayService/Subscribe", needs: needs{onGroup(acl.Read), onTopic(acl.Read)}, json: `{"start": {"group": "$GROUP", "topics": ["$TOPIC"], "untilEnd": true}}`},
	{method: "LoginService/Login", public: true},
	{method: "grpc.health.v1.Health/Check", public: true},
	{method: "grpc.health.v1.Health/List", public: true},
	{method: "grpc.health.v1.Health/Watch", public: true},
	{method: "grpc.reflection.v1.ServerReflection/ServerReflectionInfo", json: `{"listServices": ""}`},
	{method: "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", json: `{"listServices": ""}`},
}

var kafkaRules = []accessRule{
	{method: "Produce", needs: needs{onTopic(acl.Write)}, json: `{"TransactionID": null}`, note: "In a transaction, also Write on its id."},
	{method: "Produce", needs: needs{onTxn(acl.Write), onTopic(acl.Write)}},
	{method: "Fetch", needs: needs{onTopic(acl.Read)}},
	{method: "ListOffsets", needs: needs{onTopic(acl.Describe)}},
	{method: "Metadata", needs: needs{onTopic(acl.Describe)}, json: `{"Topics": [{"TopicID": [0]}], "AllowAutoTopicCreation": true}`, note: "To create a topic, also as `CreateTopics`. The brokers need no right."},
	{method: "Metadata", needs: needs{onTopic(acl.Describe)}, since: 12},
	{method: "Metadata", needs: needs{onTopic(acl.Describe)}, json: `{"Topics": null}`, listing: true},
	{method: "OffsetForLeaderEpoch", needs: needs{onTopic(acl.Describe)}},
	{method: "DescribeProducers", needs: needs{onTopic(acl.Read)}},
	{method: "InitProducerID", needs: needs{onCluster(acl.IdempotentWrite)}, json: `{"TransactionalID": null}`, note: "Or Write on any topic. With a transactional id, Write on that instead."},
	{method: "InitProducerID", needs: needs{onTxn(acl.Write)}},
	{method: "FindCoordinator", needs: needs{onGroup(acl.Describe)}, note: "Or on the transactional id."},
	{method: "FindCoordinator", needs: needs{onTxn(acl.Describe)}, json: `{"CoordinatorType": 1, "CoordinatorKeys": ["$TXN"], "CoordinatorKey": "$TXN"}`, since: 1},
	{method: "JoinGroup", needs: needs{onGroup(acl.Read)}},
	{method: "SyncGroup", needs: needs{onGroup(acl.Read)}},
	{method: "Heartbeat", needs: needs{onGroup(acl.Read)}},
	{method: "LeaveGroup", needs: needs{onGroup(acl.Read)}},
	{method: "ConsumerGroupHeartbeat", needs: needs{onGroup(acl.Read), onTopic(acl.Describe)}, note: "A pattern matches only topics that the member may describe."},
	{method: "OffsetCommit", needs: needs{onGroup(acl.Read), onTopic(acl.Read)}},
	{method: "OffsetFetch", needs: needs{onGroup(acl.Describe), onTopic(acl.Describe)}},
	{method: "OffsetDelete", needs: needs{onGroup(acl.Delete), onTopic(acl.Read)}},
	{method: "ListGroups", needs: needs{onGroup(acl.Describe)}, listing: true, note: "Describe on the cluster lists all."},
	{method: "DescribeGroups", needs: needs{onGroup(acl.Describe)}},
	{method: "ConsumerGroupDescribe", needs: needs{onGroup(acl.Describe)}},
	{method: "DeleteGroups", needs: needs{onGroup(acl.Delete)}},
	{method: "AddPartitionsToTxn", needs: needs{onTxn(acl.Write), onTopic(acl.Write)}},
	{method: "AddOffsetsToTxn", needs: needs{onTxn(acl.Write), onGroup(acl.Read)}},
	{method: "TxnOffsetCommit", needs: needs{onTxn(acl.Write), onGroup(acl.Read), onTopic(acl.Read)}},
	{method: "EndTxn", needs: needs{onTxn(acl.Write)}},
	{method: "DescribeTransactions", needs: needs{onTxn(acl.Describe)}},
	{method: "ListTransactions", needs: needs{onTxn(acl.Describe)}, json: `{"StateFilters": null, "ProducerIDFilters": null}`, listing: true},
	{method: "CreateTopics", needs: needs{onTopic(acl.Create)}, json: `{"Topics": [{"NumPartitions": 1, "ReplicationFactor": 1, "ReplicaAssignment": null, "Configs": null}]}`, note: "Or Create on the cluster."},
	{method: "DeleteTopics", needs: needs{onTopic(acl.Delete)}, json: `{"Topics": [{"TopicID": [0]}]}`},
	{method: "DeleteTopics", needs: needs{onTopic(acl.Delete)}, json: `{"Topics": [{"Topic": null}]}`, since: 6},
	{method: "CreatePartitions", needs: needs{onTopic(acl.Alter)}},
	{method: "DeleteRecords", needs: needs{onTopic(acl.Delete)}},
	{method: "DescribeConfigs", needs: needs{onTopic(acl.DescribeConfigs)}, note: "For a broker's settings, on the cluster."},
	{method: "DescribeConfigs", needs: needs{onCluster(acl.DescribeConfigs)}, json: `{"Resources": [{"ResourceType": "BROKER", "ResourceName": ""}]}`},
	{method: "AlterConfigs", needs: needs{onTopic(acl.AlterConfigs)}, note: "For the cluster's settings, on the cluster."},
	{method: "AlterConfigs", needs: needs{onCluster(acl.AlterConfigs)}, json: `{"Resources": [{"ResourceType": "BROKER", "ResourceName": ""}]}`},
	{method: "IncrementalAlterConfigs", needs: needs{onTopic(acl.AlterConfigs)}, note: "For the cluster's settings, on the cluster."},
	{method: "IncrementalAlterConfigs", needs: needs{onCluster(acl.AlterConfigs)}, json: `{"Resources": [{"ResourceType": "BROKER", "ResourceName": ""}]}`},
	{method: "DescribeCluster", note: "As `Metadata`, it tells only of the brokers."},
	{method: "DescribeLogDirs", needs: needs{onCluster(acl.Describe)}, since: 3, note: "Before version 3 a refusal is an empty answer."},
	{method: "ElectLeaders", needs: needs{onCluster(acl.Alter)}},
	{method: "AlterPartitionAssignments", needs: needs{onCluster(acl.Alter)}},
	{method: "ListPartitionReassignments", needs: needs{onCluster(acl.Describe)}},
	{method: "UnregisterBroker", needs: needs{onCluster(acl.Alter)}},
	{method: "DescribeQuorum", needs: needs{onCluster(acl.Describe)}, json: `{"Topics": [{"Topic": "__cluster_metadata"}]}`},
	{method: "DescribeUserSCRAMCredentials", needs: needs{onCluster(acl.Describe)}},
	{method: "AlterUserSCRAMCredentials", needs: needs{onCluster(acl.Alter)}, json: `{"Upsertions": null, "Deletions": [{"Mechanism": 1}]}`},
	{method: "DescribeACLs", needs: needs{onCluster(acl.Describe)}, json: `{"ResourcePatternType": "LITERAL", "Operation": "READ", "PermissionType": "ALLOW"}`},
	{method: "CreateACLs", needs: needs{onCluster(acl.Alter)}, json: `{"Creations": [{"ResourcePatternType": "LITERAL", "Operation": "READ", "PermissionType": "ALLOW"}]}`},
	{method: "DeleteACLs", needs: needs{onCluster(acl.Alter)}, json: `{"Filters": [{"ResourcePatternType": "LITERAL", "Operation": "READ", "PermissionType": "ALLOW"}]}`},
	{method: "DescribeClientQuotas", needs: needs{onCluster(acl.DescribeConfigs)}, json: `{"Components": null}`},
	{method: "AlterClientQuotas", needs: needs{onCluster(acl.AlterConfigs)}},
	{method: "ApiVersions", public: true},
	{method: "SASLHandshake", public: true},
	{method: "SASLAuthenticate", public: true},
}

var httpRules = []accessRule{
	{method: "GET /livez", public: true},
	{method: "GET /joinedz", public: true},
	{method: "GET /readyz", public: true},
	{method: "GET /metrics", needs: needs{onCluster(acl.Describe)}, note: "It names every topic and group."},
	{method: "GET /{$}", public: true, note: "It leads to the console."},
	{method: "GET /console/", note: "The [console](#the-console)'s pages, which hold no data."},
	{method: "GET /console/api/cluster", note: "The controllers need Describe on the cluster."},
	{method: "GET /console/api/map", needs: needs{onTopic(acl.Describe)}, listing: true},
	{method: "GET /console/api/traffic", needs: needs{onCluster(acl.Describe)}, note: "It counts only the topics that the caller may describe."},
	{method: "GET /console/api/topics", needs: needs{onTopic(acl.Describe)}, listing: true},
	{method: "GET /console/api/topic", needs: needs{onTopic(acl.Describe)}, json: "name=$TOPIC", note: "The settings need DescribeConfigs."},
	{method: "GET /console/api/groups", needs: needs{onGroup(acl.Describe)}, listing: true},
	{method: "GET /console/api/group", needs: needs{onGroup(acl.Describe)}, json: "name=$GROUP"},
	{method: "GET /console/api/events", needs: needs{onCluster(acl.Describe)}},
	{method: "GET /console/api/doctor", needs: needs{onCluster(acl.Describe)}},
	{method: "GET /console/api/records", needs: needs{onTopic(acl.Read)}, json: "topic=$TOPIC"},
	{method: "GET /console/api/search", needs: needs{onTopic(acl.Read)}, json: "topic=$TOPIC&key=k"},
	{method: "/debug/pprof/", needs: needs{onCluster(acl.Alter)}, note: "Served only with `http.pprof.enable`."},
	{method: "/debug/pprof/profile", needs: needs{onCluster(acl.Alter)}},
	{method: "/debug/pprof/symbol", needs: needs{onCluster(acl.Alter)}},
	{method: "/debug/pprof/trace", needs: needs{onCluster(acl.Alter)}},
}

func TestTheTableOfRightsIsCurrent(t *testing.T) {
	var page strings.Builder
	for _, door := range []struct {
		heading string
		rules   []accessRule
	}{{"gRPC method", grpcRules}, {"Kafka request", kafkaRules}, {"HTTP route", httpRules}} {
		fmt.Fprintf(&page, "\n| %s | needs | notes |\n|---|---|---|\n", door.heading)
		for _, r := range slices.CompactFunc(slices.Clone(door.rules), func(a, b accessRule) bool { return a.method == b.method }) {
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", r.method, r.needsInWords(), r.note)
		}
	}
	golden.Section(t, "../docs/security.md", "rights", page.String()[1:])
}

func (r accessRule) needsInWords() string {
	nouns := map[acl.ResourceType]string{acl.Topic: "topic", acl.Group: "group", acl.TransactionalID: "transactional id", acl.Cluster: "cluster"}
	var words []string
	for _, n := range r.needs {
		words = append(words, fmt.Sprintf("`%s` on the %s", n.op, nouns[n.kind]))
	}
	switch {
	case r.public:
		return "nothing: it is public"
	case r.listing:
		return words[0] + ", or that is left out"
	}
	return cmp.Or(strings.Join(words, ", "), "only to have authenticated")
}
