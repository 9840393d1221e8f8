package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// The kinds of election.
const (
	preferredElection = 0
	uncleanElection   = 1
)

func (c *conn) electLeaders(req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	resp := kmsg.NewPtrElectLeadersResponse()
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		resp.ErrorCode = int16(errcode.InvalidRequest)
		return resp
	}
	view, election := c.view(), broker.Election{Unclean: req.ElectionType == uncleanElection}
	resp.ErrorCode = codeOf(view.CheckPlacing()) // each partition has it too, for the versions without this field
	var partitions []namedPartition
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			partitions = append(partitions, namedPartition{t.Topic, p})
		}
	}
	if req.Topics == nil {
		partitions = needingElection(view, election)
		partitions = partitions[:min(len(partitions), maxChanges)] // the next request gets the rest
	}
	elect := func(ctx context.Context, p namedPartition) (*metadata.Topic, error) {
		topic, err := view.TopicToPlace(p.topic)
		if err == nil {
			_, err = c.broker.ElectLeader(ctx, id.TopicPartition{Topic: topic.ID, Partition: id.Partition(p.partition)}, election)
		}
		return topic, byName(err)
	}
	for _, result := range applyEach(c.ctx, timeoutOf(req.TimeoutMillis), partitions, itself, elect) {
		if req.Topics == nil && errcode.Of(result.err) == errcode.ElectionNotNeeded {
			continue
		}
		if n := len(resp.Topics); n == 0 || resp.Topics[n-1].Topic != result.item.topic {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: result.item.topic})
		}
		out := kmsg.ElectLeadersResponseTopicPartition{Partition: result.item.partition}
		out.ErrorCode, out.ErrorMessage = outcome(result.err)
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, out)
	}
	return resp
}

// needingElection returns the partitions that an election of all is about.
func needingElection(view broker.View, election broker.Election) (partitions []namedPartition) {
	for t := range view.Topics() {
		for i, p := range t.Partitions {
			if p.Leader == id.NoNode || !election.Unclean && p.Leader != p.Replicas[0] {
				partitions = append(partitions, namedPartition{t.Name, int32(i)})
			}
		}
	}
	return partitions
}
