package integration

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

func TestKafkaEveryAdvertisedVersionWorks(t *testing.T) {
	t.Parallel()
	for _, api := range kafkaCall[*kmsg.ApiVersionsResponse](kafkaDial(t, sharedCluster(t), 1), kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		t.Run(key.Name(), func(t *testing.T) {
			if kafkaChecks[key] == nil {
				t.Fatal("the request is advertised, and has no entry in kafkaChecks")
			}
			p := newKafkaTopic(t, sharedCluster(t))
			batch := kafkaBatch("a", "b", "c", "d")
			batch.SetProducer(42, 1, 0, false)
			kafkaWantCode(t, p.produce(12, batch).ErrorCode, errcode.None)
			for version := api.MinVersion; version <= api.MaxVersion; version++ {
				t.Logf("version %d", version)
				kafkaChecks[key](t, p, version)
			}
		})
	}
}

func (p kafkaTopic) createRequest(version int16, name string) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: version, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: 2, ReplicationFactor: 1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("5")}},
	}}}
}

func (k *kafkaConn) setting(version int16, kind kmsg.ConfigResourceType, resource, name string) kmsg.DescribeConfigsResponseResourceConfig {
	k.t.Helper()
	got := kafkaCall[*kmsg.DescribeConfigsResponse](k, &kmsg.DescribeConfigsRequest{
		Version: version, IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: resource, ConfigNames: []string{name}}},
	}).Resources[0]
	kafkaWantCode(k.t, got.ErrorCode, errcode.None)
	kafkaEqual(k.t, "settings returned", len(got.Configs), 1)
	return got.Configs[0]
}

// kafkaChecks tries one version of each request, oldest first, on a topic that starts with four records.
var kafkaChecks = map[kmsg.Key]func(t *testing.T, p kafkaTopic, v int16){
	kmsg.DescribeQuorum:               checkDescribeQuorum,
	kmsg.CreateACLs:                   checkCreateACLs,
	kmsg.DescribeACLs:                 checkDescribeACLs,
	kmsg.DeleteACLs:                   checkDeleteACLs,
	kmsg.DescribeUserSCRAMCredentials: checkDescribeUsers,
	kmsg.DescribeClientQuotas:         checkDescribeQuotas,
	kmsg.AlterClientQuotas:            checkAlterQuotas,
	kmsg.AlterUserSCRAMCredentials:    checkAlterUsers,
	kmsg.SASLHandshake:                checkSASLHandshake,
	kmsg.SASLAuthenticate:             checkSASLAuthenticate,
	kmsg.Produce: func(t *testing.T, p kafkaTopic, v int16) {
		end := p.list(10, -1).Offset
		got := p.produce(v, kafkaBatch("e"))
		if v < 3 {
			kafkaWantCode(t, got.ErrorCode, errcode.UnsupportedVersion)
			return
		}
		kafkaWantCode(t, got.ErrorCode, errcode.None)
		kafkaEqual(t, "offset and append time", []int64{got.BaseOffset, got.LogAppendTime}, []int64{end, -1})
	},
	kmsg.AlterPartitionAssignments:  checkAlterPartitionReassignments,
	kmsg.ListPartitionReassignments: checkListPartitionReassignments,
	kmsg.ElectLeaders:               checkElectLeaders,
	kmsg.UnregisterBroker: func(t *testing.T, p kafkaTopic, v int16) {
		for broker, want := range map[id.Node]errcode.Code{p.leader: errcode.PolicyViolation, 77: errcode.BrokerIDNotRegistered} {
			got := kafkaCall[*kmsg.UnregisterBrokerResponse](p.kafkaConn, &kmsg.UnregisterBrokerRequest{Version: v, BrokerID: int32(broker)})
			kafkaWantCode(t, got.ErrorCode, want)
		}
	},
	kmsg.Fetch: func(t *testing.T, p kafkaTopic, v int16) {
		got := p.fetch(p.fetchRequest(v, 1))
		kafkaEqual(t, "values", kafkaValues(t, got.RecordBatches), []string{"a", "b", "c", "d"})
		kafkaEqual(t, "ends", []int64{got.HighWatermark, got.LastStableOffset}, []int64{4, 4})
	},
	kmsg.ListOffsets: func(t *testing.T, p kafkaTopic, v int16) {
		for _, q := range []struct {
			since        int16
			time, offset int64
		}{{1, -1, 4}, {1, -2, 0}, {1, 1002, 2}, {1, 2000, -1}, {7, -3, 3}, {8, -4, 0}, {9, -5, -1}} {
			if got := p.list(v, q.time); v < q.since {
				kafkaWantCode(t, got.ErrorCode, errcode.UnsupportedVersion)
			} else {
				kafkaWantCode(t, got.ErrorCode, errcode.None)
				kafkaEqual(t, fmt.Sprint("offset for ", q.time), got.Offset, q.offset)
			}
		}
	},
	kmsg.Metadata: func(t *testing.T, p kafkaTopic, v int16) {
		asked := kmsg.MetadataRequestTopic{Topic: &p.name}
		if v >= 12 {
			asked = kmsg.MetadataRequestTopic{TopicID: p.id}
		}
		for _, topics := range [][]kmsg.MetadataRequestTopic{nil, {asked, asked}} {
			got := kafkaCall[*kmsg.MetadataResponse](p.kafkaConn, &kmsg.MetadataRequest{Version: v, Topics: topics})
			ours := slices.DeleteFunc(got.Topics, func(topic kmsg.MetadataResponseTopic) bool { return *topic.Topic != p.name })
			kafkaEqual(t, "brokers and topics", []int{len(got.Brokers), len(ours)}, []int{3, 1})
			kafkaEqual(t, "leader", ours[0].Partitions[0].Leader, int32(p.leader))
			kafkaEqual(t, "a broker is the controller", got.ControllerID == int32(p.leader), v >= 1)
		}
	},
	kmsg.FindCoordinator:        checkFindCoordinator,
	kmsg.AddPartitionsToTxn:     checkAddPartitionsToTxn,
	kmsg.AddOffsetsToTxn:        checkAddOffsetsToTxn,
	kmsg.EndTxn:                 checkEndTxn,
	kmsg.TxnOffsetCommit:        checkTxnOffsetCommit,
	kmsg.DescribeTransactions:   checkDescribeTransactions,
	kmsg.ListTransactions:       checkListTransactions,
	kmsg.JoinGroup:              checkJoinGroup,
	kmsg.SyncGroup:              checkSyncGroup,
	kmsg.Heartbeat:              checkHeartbeat,
	kmsg.LeaveGroup:             checkLeaveGroup,
	kmsg.OffsetCommit:           checkOffsetCommit,
	kmsg.OffsetFetch:            checkOffsetFetch,
	kmsg.OffsetDelete:           checkOffsetDelete,
	kmsg.DescribeGroups:         checkDescribeGroups,
	kmsg.ListGroups:             checkListGroups,
	kmsg.DeleteGroups:           checkDeleteGroups,
	kmsg.ConsumerGroupHeartbeat: checkConsumerGroupHeartbeat,
	kmsg.ConsumerGroupDescribe:  checkConsumerGroupDescribe,
	kmsg.ApiVersions: func(t *testing.T, p kafkaTopic, v int16) {
		req := &kmsg.ApiVersionsRequest{Version: v, ClientSoftwareName: "test", ClientSoftwareVersion: "1.0"}
		got := kafkaCall[*kmsg.ApiVersionsResponse](p.kafkaConn, req)
		kafkaEqual(t, "first key", got.ApiKeys[0], kmsg.ApiVersionsResponseApiKey{MaxVersion: 12})
	},
	kmsg.CreateTopics: func(t *testing.T, p kafkaTopic, v int16) {
		name := topicName(t)
		got := kafkaCall[*kmsg.CreateTopicsResponse](p.kafkaConn, p.createRequest(v, name)).Topics[0]
		kafkaWantCode(t, got.ErrorCode, errcode.None)
		kafkaEqual(t, "partitions", len(p.describe(name).Partitions), 2)
		kafkaEqual(t, "described", got.NumPartitions == 2 && got.ReplicationFactor == 1 && len(got.Configs) > 0, v >= 5)
		kafkaEqual(t, "id", got.TopicID == p.describe(name).TopicID, v >= 7)
		kafkaEqual(t, "setting", *p.setting(4, kmsg.ConfigResourceTypeTopic, name, "retention.ms").Value, "5")
	},
	kmsg.DeleteTopics: func(t *testing.T, p kafkaTopic, v int16) {
		name := topicName(t)
		created := kafkaCall[*kmsg.CreateTopicsResponse](p.kafkaConn, p.createRequest(7, name)).Topics[0]
		req := &kmsg.DeleteTopicsRequest{Version: v, TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: created.TopicID}}}
		got := kafkaCall[*kmsg.DeleteTopicsResponse](p.kafkaConn, req).Topics[0]
		kafkaWantCode(t, got.ErrorCode, errcode.None)
		kafkaEqual(t, "name", *got.Topic, name)
		kafkaWantCode(t, p.describe(name).ErrorCode, errcode.UnknownTopicOrPartition)
	},
	kmsg.DeleteRecords: func(t *testing.T, p kafkaTopic, v int16) {
		got := kafkaCall[*kmsg.DeleteRecordsResponse](p.kafkaConn, &kmsg.DeleteRecordsRequest{Version: v, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: p.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: int64(v + 1)}, {Partition: 9}}},
		}}).Topics[0].Partitions
		kafkaEqual(t, "starts", []int64{got[0].LowWatermark, p.list(10, -2).Offset}, []int64{int64(v + 1), int64(v + 1)})
		kafkaWantCode(t, got[1].ErrorCode, errcode.UnknownTopicOrPartition)
	},
	kmsg.InitProducerID: func(t *testing.T, p kafkaTopic, v int16) {
		req := &kmsg.InitProducerIDRequest{Version: v, ProducerID: -1, ProducerEpoch: -1}
		first, second := kafkaCall[*kmsg.InitProducerIDResponse](p.kafkaConn, req), kafkaCall[*kmsg.InitProducerIDResponse](p.kafkaConn, req)
		kafkaWantCode(t, first.ErrorCode, errcode.None)
		kafkaEqual(t, "new ids at epoch 0", first.ProducerID >= 0 && second.ProducerID > first.ProducerID && first.ProducerEpoch == 0, true)
	},
	kmsg.OffsetForLeaderEpoch: func(t *testing.T, p kafkaTopic, v int16) {
		got := kafkaCall[*kmsg.OffsetForLeaderEpochResponse](p.kafkaConn, &kmsg.OffsetForLeaderEpochRequest{
			Version: v, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
				{Topic: p.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: p.epoch, LeaderEpoch: p.epoch}}},
			},
		})
		kafkaEqual(t, "end", got.Topics[0].Partitions[0].EndOffset, 4)
	},
	kmsg.DescribeConfigs: func(t *testing.T, p kafkaTopic, v int16) {
		got := p.setting(v, kmsg.ConfigResourceTypeTopic, p.name, "cleanup.policy")
		kafkaEqual(t, "value", *got.Value, "delete")
		kafkaEqual(t, "default", got.IsDefault || got.Source == kmsg.ConfigSourceDefaultConfig, true)
		kafkaEqual(t, "synonyms", len(got.ConfigSynonyms) == 1, v >= 1)
		kafkaEqual(t, "type and documentation", got.ConfigType == kmsg.ConfigTypeList && got.Documentation != nil, v >= 3)
		own := p.setting(v, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(p.leader)), "auto.create.topics.enable")
		kafkaEqual(t, "the broker's own", []any{*own.Value, own.ReadOnly}, []any{"true", false})
		kafkaEqual(t, "needs a restart", p.setting(v, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(p.leader)), "node.id").ReadOnly, true)
	},
	kmsg.AlterConfigs: func(t *testing.T, p kafkaTopic, v int16) {
		names := []string{"retention.ms", "delete.retention.ms"}
		set, reset := names[v%2], names[1-v%2]
		got := kafkaCall[*kmsg.AlterConfigsResponse](p.kafkaConn, &kmsg.AlterConfigsRequest{Version: v, Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: p.name,
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: set, Value: new("7")}},
		}}})
		kafkaWantCode(t, got.Resources[0].ErrorCode, errcode.None)
		kafkaEqual(t, "set", *p.setting(4, kmsg.ConfigResourceTypeTopic, p.name, set).Value, "7")
		kafkaEqual(t, "reset", p.setting(4, kmsg.ConfigResourceTypeTopic, p.name, reset).Source, kmsg.ConfigSourceDefaultConfig)
	},
	kmsg.IncrementalAlterConfigs: func(t *testing.T, p kafkaTopic, v int16) {
		op := []kmsg.IncrementalAlterConfigOp{kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract}[v]
		got := kafkaCall[*kmsg.IncrementalAlterConfigsResponse](p.kafkaConn, &kmsg.IncrementalAlterConfigsRequest{
			Version: v, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: p.name,
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "cleanup.policy", Op: op, Value: new("compact")}},
			}},
		})
		kafkaWantCode(t, got.Resources[0].ErrorCode, errcode.None)
		kafkaEqual(t, "policy", *p.setting(4, kmsg.ConfigResourceTypeTopic, p.name, "cleanup.policy").Value, []string{"delete,compact", "delete"}[v])
	},
	kmsg.DescribeLogDirs: func(t *testing.T, p kafkaTopic, v int16) {
		req := &kmsg.DescribeLogDirsRequest{Version: v, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: p.name, Partitions: []int32{0}}}}
		dir := kafkaCall[*kmsg.DescribeLogDirsResponse](p.kafkaConn, req).Dirs[0]
		kafkaEqual(t, "logs", dir.Topics, []kmsg.DescribeLogDirsResponseDirTopic{
			{Topic: p.name, Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{{Size: int64(len(kafkaBatch("a", "b", "c", "d")))}}},
		})
		kafkaEqual(t, "size of the disk", dir.TotalBytes > 0, v >= 4)
	},
	kmsg.CreatePartitions: func(t *testing.T, p kafkaTopic, v int16) {
		replicas := []int32{3, 1, 2}
		got := kafkaCall[*kmsg.CreatePartitionsResponse](p.kafkaConn, &kmsg.CreatePartitionsRequest{Version: v, Topics: []kmsg.CreatePartitionsRequestTopic{
			{Topic: p.name, Count: int32(v + 2), Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: replicas}}},
		}})
		kafkaWantCode(t, got.Topics[0].ErrorCode, errcode.None)
		kafkaEqual(t, "replicas", p.describe(p.name).Partitions[v+1].Replicas, replicas)
	},
	kmsg.DescribeCluster: func(t *testing.T, p kafkaTopic, v int16) {
		got := kafkaCall[*kmsg.DescribeClusterResponse](p.kafkaConn, &kmsg.DescribeClusterRequest{Version: v, EndpointType: 1})
		kafkaEqual(t, "brokers, controller and id", []int{len(got.Brokers), int(got.ControllerID), len(got.ClusterID)}, []int{3, int(p.leader), 22})
	},
	kmsg.DescribeProducers: func(t *testing.T, p kafkaTopic, v int16) {
		req := &kmsg.DescribeProducersRequest{Version: v, Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.name, Partitions: []int32{0}}}}
		got := kafkaCall[*kmsg.DescribeProducersResponse](p.kafkaConn, req).Topics[0].Partitions[0]
		kafkaEqual(t, "producers", got.ActiveProducers, []kmsg.DescribeProducersResponseTopicPartitionActiveProducer{{
			ProducerID: 42, ProducerEpoch: 1, LastSequence: 3, LastTimestamp: 1003, CoordinatorEpoch: -1, CurrentTxnStartOffset: -1,
		}})
	},
}

func TestKafkaZstdNeedsVersionsThatKnowIt(t *testing.T) {
	t.Parallel()
	p := newKafkaTopic(t, sharedCluster(t))
	batch, err := kafkaBatch("z").Recompress(nil, record.Zstd, 0)
	must(t, err)
	kafkaWantCode(t, p.produce(6, batch).ErrorCode, errcode.UnsupportedCompressionType)
	kafkaWantCode(t, p.produce(7, batch).ErrorCode, errcode.None)
	kafkaWantCode(t, p.fetch(p.fetchRequest(9, 0)).ErrorCode, errcode.UnsupportedCompressionType)
	kafkaEqual(t, "values", kafkaValues(t, p.fetch(p.fetchRequest(10, 0)).RecordBatches), []string{"z"})
}

func TestKafkaOneBadTopicDoesNotSpoilItsRequest(t *testing.T) {
	t.Parallel()
	k := kafkaDial(t, sharedCluster(t), 1)
	placed := func(name string, partitions ...int32) kmsg.CreateTopicsRequestTopic {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
		for _, p := range partitions {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment,
				kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p, Replicas: []int32{p + 1}})
		}
		return topic
	}
	good, twice, null := placed(topicName(t), 1, 0), placed(topicName(t)), placed(topicName(t))
	null.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms"}}
	req := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{twice, good, twice, null, placed(topicName(t), 0, 2)}}
	var codes []errcode.Code
	for _, topic := range kafkaCall[*kmsg.CreateTopicsResponse](k, req).Topics {
		codes = append(codes, errcode.Code(topic.ErrorCode))
	}
	kafkaEqual(t, "codes", codes, []errcode.Code{errcode.InvalidRequest, errcode.None, errcode.InvalidConfig, errcode.InvalidReplicaAssignment})
	kafkaEqual(t, "placement", k.describe(good.Topic).Partitions[1].Replicas, []int32{2})
}

func TestKafkaMetadataCreatesTopicsOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	k, name := kafkaDial(t, sharedCluster(t), 1), topicName(t)
	kafkaWantCode(t, k.describe(name).ErrorCode, errcode.UnknownTopicOrPartition)
	got := kafkaCall[*kmsg.MetadataResponse](k, &kmsg.MetadataRequest{
		Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}, {Topic: new("a/b")}, {TopicID: [16]byte{1}}},
	}).Topics
	kafkaWantCode(t, got[1].ErrorCode, errcode.InvalidTopic)
	kafkaWantCode(t, got[2].ErrorCode, errcode.UnknownTopicID)
	eventually(t, func() error {
		if code := errcode.Code(k.describe(name).ErrorCode); code != errcode.None {
			return code
		}
		return nil
	})
}
