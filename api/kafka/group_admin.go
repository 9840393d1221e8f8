package kafkaapi

import (
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/coordinator/group"
	"github.com/sluicemq/sluice/coordinator/group/assign"
	"github.com/sluicemq/sluice/errcode"
)

const (
	// describeReportsMissing is the first version of DescribeGroups in which a missing group is an error, and not
	// one whose state is deadState.
	describeReportsMissing = 6
	deadState              = "Dead"
	// consumerMember is the type of a member that speaks the protocol of KIP-848.
	consumerMember = 1
)

func (c *conn) listGroups(req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	list, err := c.broker.Groups().List(c.ctx)
	resp := &kmsg.ListGroupsResponse{ErrorCode: codeOf(err)}
	states, kinds := filter(req.StatesFilter), filter(req.TypesFilter)
	for _, g := range list.Groups {
		if states(string(g.State)) && kinds(string(g.Kind)) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: g.Name, ProtocolType: g.ProtocolType, GroupState: string(g.State), GroupType: string(g.Kind),
			})
		}
	}
	return resp
}

// filter returns a test for the wanted words, in any case. With none, every word passes.
func filter(wanted []string) func(string) bool {
	set := map[string]bool{}
	for _, word := range wanted {
		set[strings.ToLower(strings.TrimSpace(word))] = true
	}
	return func(word string) bool { return len(set) == 0 || set[strings.ToLower(word)] }
}

// describeKind finds only groups of one kind, since a client tries the request for the other kind next.
func (c *conn) describeKind(name string, kind group.Kind) (group.Description, error) {
	d, err := c.broker.Groups().Describe(c.ctx, name)
	if err == nil && d.Kind != kind {
		return group.Description{}, errcode.New(errcode.GroupIDNotFound, "group %q is a %s group, not a %s group", name, d.Kind, kind)
	}
	return d, err
}

func (c *conn) describeGroups(req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	for name := range distinct(req.Groups, itself) {
		d, err := c.describeKind(name, group.Classic)
		g := kmsg.NewDescribeGroupsResponseGroup()
		g.Group, g.State, g.ProtocolType = name, string(d.State), d.ProtocolType
		if d.State == group.Stable {
			g.Protocol = d.Protocol
		}
		if errors.Is(err, errcode.GroupIDNotFound) {
			if g.State = deadState; req.Version < describeReportsMissing {
				err = nil
			}
		}
		g.ErrorCode, g.ErrorMessage = outcome(err)
		if req.IncludeAuthorizedOperations && err == nil {
			g.AuthorizedOperations = int32(c.view().Operations(auth.Group(name)))
		}
		for _, m := range d.Members {
			g.Members = append(g.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: m.Member, InstanceID: nullable(m.Instance), ClientID: m.ClientID, ClientHost: "/" + m.ClientHost,
				ProtocolMetadata: m.Metadata, MemberAssignment: m.Assignment,
			})
		}
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

func (c *conn) consumerGroupDescribe(req *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	for name := range distinct(req.Groups, itself) {
		d, err := c.describeKind(name, group.Assigned)
		g := kmsg.ConsumerGroupDescribeResponseGroup{
			Group: name, State: string(d.State), Epoch: int32(d.Epoch), AssignmentEpoch: int32(d.Epoch), AssignorName: d.Protocol,
			AuthorizedOperations: kmsg.NewDescribeGroupsResponseGroup().AuthorizedOperations,
		}
		if d.Protocol == string(assign.Sticky) {
			g.AssignorName = assign.Uniform
		}
		g.ErrorCode, g.ErrorMessage = outcome(err)
		if req.IncludeAuthorizedOperations && err == nil {
			g.AuthorizedOperations = int32(c.view().Operations(auth.Group(name)))
		}
		for _, m := range d.Members {
			g.Members = append(g.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
				MemberID: m.Member, InstanceID: nullable(m.Instance), RackID: nullable(m.Rack), MemberEpoch: int32(m.Epoch),
				ClientID: m.ClientID, ClientHost: "/" + m.ClientHost, MemberType: consumerMember,
				SubscribedTopics: m.Subscription.Topics, SubscribedTopicRegex: nullable(m.Subscription.Pattern),
				Assignment: assignmentOf(m.Owned), TargetAssignment: assignmentOf(m.Target),
			})
		}
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

func assignmentOf(topics []group.TopicPartitions) (a kmsg.Assignment) {
	for _, t := range topics {
		a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: t.ID, Topic: t.Topic, Partitions: t.Partitions})
	}
	return a
}

func (c *conn) deleteGroups(req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	resp := kmsg.NewPtrDeleteGroupsResponse()
	for name := range distinct(req.Groups, itself) {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: name})
	}
	inParallel(len(resp.Groups), func(i int) {
		resp.Groups[i].ErrorCode = codeOf(c.broker.Groups().Delete(c.ctx, resp.Groups[i].Group))
	})
	return resp
}
