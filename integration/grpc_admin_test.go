package integration

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/sluicemq/sluice/errcode"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func TestGRPCTopicLifeCycle(t *testing.T) {
	t.Parallel()
	stubs, ctx, name := sharedCluster(t).grpcStubs(2), testContext(t), topicName(t)
	describe := func(settings ...string) []string {
		t.Helper()
		response, err := stubs.DescribeTopic(ctx, &sluicev1.DescribeTopicRequest{Topic: name})
		must(t, err)
		got := []string{fmt.Sprintf("%d partitions, %d bytes", len(response.GetTopic().GetPartitions()), response.GetTopic().GetMaxMessageBytes())}
		for _, s := range response.GetSettings() {
			if slices.Contains(settings, s.GetName()) {
				got = append(got, fmt.Sprint(s.GetValue(), " ", s.GetSource()))
			}
		}
		return got
	}

	create := &sluicev1.CreateTopicRequest{Topic: name, Partitions: 2, Settings: map[string]string{"retention.ms": "5000000"}, DryRun: true}
	_, err := stubs.CreateTopic(ctx, create)
	must(t, err)
	_, err = stubs.DescribeTopic(ctx, &sluicev1.DescribeTopicRequest{Topic: name})
	grpcWantStatus(t, err, codes.NotFound, errcode.UnknownTopicOrPartition, name)
	create.DryRun = false
	created, err := stubs.CreateTopic(ctx, create)
	must(t, err)
	_, err = stubs.CreateTopic(ctx, create)
	grpcWantStatus(t, err, codes.AlreadyExists, errcode.TopicAlreadyExists, name)
	_, err = stubs.CreateTopic(ctx, &sluicev1.CreateTopicRequest{Topic: "../escape"})
	grpcWantStatus(t, err, codes.InvalidArgument, errcode.InvalidTopic, "../escape")
	grpcWantEqual(t, describe("retention.ms"), "2 partitions, 1048588 bytes", "5000000 SETTING_SOURCE_TOPIC")

	_, err = stubs.AlterTopic(ctx, &sluicev1.AlterTopicRequest{Topic: name, Edits: []*sluicev1.SettingEdit{{Name: "retention.sm", Value: "1"}}})
	grpcWantStatus(t, err, codes.InvalidArgument, errcode.InvalidConfig, "retention.ms")
	_, err = stubs.AlterTopic(ctx, &sluicev1.AlterTopicRequest{Topic: name, Edits: []*sluicev1.SettingEdit{
		{Name: "max.message.bytes", Value: "5000"},
		{Name: "retention.ms", Op: sluicev1.SettingOp_SETTING_OP_RESET},
		{Name: "cleanup.policy", Op: sluicev1.SettingOp_SETTING_OP_APPEND, Value: "compact"},
	}})
	must(t, err)
	_, err = stubs.AddPartitions(ctx, &sluicev1.AddPartitionsRequest{Topic: name, Total: 5})
	must(t, err)
	grpcWantEqual(t, describe("cleanup.policy", "retention.ms"),
		"5 partitions, 5000 bytes", "delete,compact SETTING_SOURCE_TOPIC", "604800000 SETTING_SOURCE_DEFAULT")

	listed, err := stubs.ListTopics(ctx, &sluicev1.ListTopicsRequest{})
	must(t, err)
	if !slices.ContainsFunc(listed.GetTopics(), func(s *sluicev1.TopicSummary) bool {
		return s.GetName() == name && s.GetReplicas() == 3 && s.GetPartitions().GetTotal() == 5
	}) {
		t.Errorf("the list is %v", listed)
	}

	_, err = stubs.DeleteTopic(ctx, &sluicev1.DeleteTopicRequest{Topic: name, TopicId: []byte("some other topic")})
	grpcWantStatus(t, err, codes.NotFound, errcode.UnknownTopicID, "was not deleted")
	_, err = stubs.DeleteTopic(ctx, &sluicev1.DeleteTopicRequest{Topic: name, TopicId: created.GetTopic().GetId()})
	must(t, err)
	gone, err := stubs.Metadata(ctx, &sluicev1.MetadataRequest{Topics: []string{name}, TopicIds: [][]byte{created.GetTopic().GetId()}})
	must(t, err)
	grpcWantError(t, gone.GetTopics()[0].GetError(), errcode.UnknownTopicOrPartition, name)
	grpcWantError(t, gone.GetTopics()[1].GetError(), errcode.UnknownTopicID, "")
	again, err := stubs.Metadata(ctx, &sluicev1.MetadataRequest{Topics: []string{name}, AutoCreate: true})
	must(t, err)
	if topic := again.GetTopics()[0]; topic.GetError() != nil || slices.Equal(topic.GetId(), created.GetTopic().GetId()) {
		t.Errorf("created again as %v", topic)
	}
}

func TestGRPCMetadataAndStatusFollowABrokersDeath(t *testing.T) {
	t.Parallel()
	c, ctx := startCluster(t, withControllers(1)), testContext(t)
	stubs := c.grpcStubs(1)
	c.grpcTopic(nil, []int32{3, 1}, []int32{1, 2})
	c.grpcTopic(nil, []int32{3})
	before, err := stubs.Metadata(ctx, &sluicev1.MetadataRequest{NewerThan: 1 << 62, MaxWaitMs: 1})
	must(t, err)

	polled := make(chan *sluicev1.MetadataResponse, 1)
	go func() {
		// Other news may come first, such as a block of producer ids for a broker that has just started.
		response, err := before, error(nil)
		for err == nil && response.GetBrokers()[2].GetState() == sluicev1.BrokerState_BROKER_STATE_ACTIVE {
			response, err = stubs.Metadata(ctx, &sluicev1.MetadataRequest{AllTopics: true, NewerThan: response.GetVersion(), MaxWaitMs: 60_000})
		}
		polled <- response
	}()
	c.kill(3)
	after := <-polled
	if after.GetVersion() <= before.GetVersion() || after.GetClusterId() != before.GetClusterId() {
		t.Fatalf("before %v\nafter %v", before, after)
	}
	var got []string
	for _, topic := range after.GetTopics() {
		for _, p := range topic.GetPartitions() {
			got = append(got, fmt.Sprint(p.GetLeader(), p.GetReplicas(), p.GetIsr(), p.GetEligible(), p.GetMinIsr()))
		}
	}
	slices.Sort(got)
	grpcWantEqual(t, got, "-1 [3] [] [3] 1", "1 [1 2] [1 2] [] 1", "1 [3 1] [1] [] 1")

	status, err := stubs.ClusterStatus(ctx, &sluicev1.ClusterStatusRequest{})
	must(t, err)
	counts := status.GetPartitions()
	got = []string{fmt.Sprint(status.GetActiveController(), len(status.GetControllers()), status.GetTopics(),
		counts.GetTotal(), counts.GetOffline(), counts.GetUnderReplicated(), counts.GetUnderMinIsr())}
	for _, b := range status.GetBrokers() {
		got = append(got, fmt.Sprintf("%v leads %d of %d", b.GetBroker().GetState(), b.GetLeaders(), b.GetReplicas()))
	}
	grpcWantEqual(t, got, "101 1 2 3 1 2 1", "BROKER_STATE_ACTIVE leads 2 of 2", "BROKER_STATE_ACTIVE leads 0 of 1", "BROKER_STATE_FENCED leads 0 of 2")
}

func TestGRPCHealthAndReflection(t *testing.T) {
	t.Parallel()
	conn, ctx := sharedCluster(t).grpcStubs(1).conn, testContext(t)
	health, err := healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
	if err != nil || health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		t.Errorf("health is %v, %v", health, err)
	}
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	must(t, err)
	must(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	response, err := stream.Recv()
	must(t, err)
	var services []string
	for _, service := range response.GetListServicesResponse().GetService() {
		services = append(services, service.GetName())
	}
	grpcWantEqual(t, services, "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection",
		"sluice.v1.ACLService", "sluice.v1.AdminService", "sluice.v1.BalanceService", "sluice.v1.ClusterService",
		"sluice.v1.GatewayService", "sluice.v1.GroupService", "sluice.v1.LogService", "sluice.v1.LoginService",
		"sluice.v1.QuorumService", "sluice.v1.QuotaService", "sluice.v1.ReassignmentService", "sluice.v1.StatsService", "sluice.v1.TransactionService",
		"sluice.v1.UserService")
}
