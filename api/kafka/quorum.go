package kafkaapi

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
)

// metadataTopic is the name of Kafka's metadata log, whose one partition is all that DescribeQuorum can ask about.
const metadataTopic = "__cluster_metadata"

func (c *conn) describeQuorum(req *kmsg.DescribeQuorumRequest) *kmsg.DescribeQuorumResponse {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	var quorum broker.Quorum
	err := errcode.New(errcode.UnknownTopicOrPartition, "the quorum keeps only partition 0 of %s; ask for that alone", metadataTopic)
	if t := req.Topics; len(t) == 1 && t[0].Topic == metadataTopic && len(t[0].Partitions) == 1 && t[0].Partitions[0].Partition == 0 {
		ctx, cancel := context.WithTimeout(c.ctx, defaultTimeout)
		defer cancel()
		quorum, err = c.broker.DescribeQuorum(ctx)
	}
	if errors.Is(err, errcode.ClusterAuthorizationFailed) {
		resp.ErrorCode, resp.ErrorMessage = outcome(err)
		return resp
	}
	for _, t := range req.Topics {
		topic := kmsg.DescribeQuorumResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			partition := kmsg.DescribeQuorumResponseTopicPartition{Partition: p.Partition, LeaderID: -1, LeaderEpoch: -1, HighWatermark: -1}
			if partition.ErrorCode, partition.ErrorMessage = outcome(err); err == nil {
				partition, resp.Nodes = quorumPartition(quorum), quorumNodes(quorum)
			}
			topic.Partitions = append(topic.Partitions, partition)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// quorumPartition gives Raft's indexes as offsets: they count from 1, so the last index is the end offset.
func quorumPartition(quorum broker.Quorum) kmsg.DescribeQuorumResponseTopicPartition {
	partition := kmsg.DescribeQuorumResponseTopicPartition{
		LeaderID: int32(quorum.Active), LeaderEpoch: int32(quorum.Term), HighWatermark: int64(quorum.Committed),
	}
	now := time.Now().UnixMilli()
	for _, member := range quorum.Controllers {
		state := kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: int32(member.Node), ReplicaDirectoryID: member.Disk, LogEndOffset: -1, LastFetchTimestamp: -1, LastCaughtUpTimestamp: -1,
		}
		if member.Reachable {
			state.LogEndOffset, state.LastFetchTimestamp = int64(member.LastIndex), now
			if member.LastIndex >= quorum.Committed {
				state.LastCaughtUpTimestamp = now
			}
		}
		if member.Voter {
			partition.CurrentVoters = append(partition.CurrentVoters, state)
		} else if member.Member {
			partition.Observers = append(partition.Observers, state)
		}
	}
	return partition
}

func quorumNodes(quorum broker.Quorum) (nodes []kmsg.DescribeQuorumResponseNode) {
	for _, member := range quorum.Controllers {
		if !member.Voter {
			continue
		}
		node := kmsg.DescribeQuorumResponseNode{NodeID: int32(member.Node)}
		host, portText, _ := net.SplitHostPort(member.PeerAddress)
		if port, err := strconv.ParseUint(portText, 10, 16); err == nil {
			node.Listeners = []kmsg.DescribeQuorumResponseNodeListener{{Name: "PEER", Host: host, Port: uint16(port)}}
		}
		nodes = append(nodes, node)
	}
	return nodes
}
