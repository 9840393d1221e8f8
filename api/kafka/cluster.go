package kafkaapi

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata"
)

// The kinds of node that DescribeCluster can ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (c *conn) describeCluster(req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if req.EndpointType != brokerEndpoints {
		code := errcode.UnsupportedEndpointType
		if req.EndpointType == controllerEndpoints {
			code = errcode.MismatchedEndpointType
		}
		resp.ErrorCode, resp.ErrorMessage = outcome(errcode.New(code, "only brokers speak the Kafka protocol"))
		return resp
	}
	view := c.view()
	resp.ClusterID, resp.ControllerID = view.Cluster().String(), int32(c.controller(view))
	for _, b := range view.Brokers() {
		fenced := b.State == metadata.Fenced
		if e, ok := endpointOf(b, c.reach); ok && (!fenced || req.IncludeFencedBrokers) {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: int32(e.node), Host: e.host, Port: e.port, Rack: e.nullableRack(), IsFenced: fenced,
			})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = int32(view.Operations(auth.Cluster()))
	}
	return resp
}

func (c *conn) describeLogDirs(req *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	asked := make(map[namedPartition]bool)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked[namedPartition{t.Topic, p}] = true
		}
	}
	report, err := c.broker.Storage(c.ctx)
	if err != nil {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: codeOf(err)}
	}
	dir := kmsg.DescribeLogDirsResponseDir{Dir: report.Dir, TotalBytes: report.Total, UsableBytes: report.Free}
	for _, log := range report.Logs {
		if req.Topics != nil && !asked[namedPartition{log.Topic, int32(log.Partition)}] {
			continue
		}
		if n := len(dir.Topics); n == 0 || dir.Topics[n-1].Topic != log.Topic {
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: log.Topic})
		}
		topic := &dir.Topics[len(dir.Topics)-1]
		topic.Partitions = append(topic.Partitions,
			kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: int32(log.Partition), Size: log.Size})
	}
	return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
}
