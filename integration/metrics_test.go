package integration

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/metrics"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

// scraper asks one node for pages of its HTTP listener.
type scraper struct {
	t              testing.TB
	url            string
	tls            *tls.Config
	user, password string
}

// scraper returns one that may see everything.
func (c *cluster) scraper(node id.Node) scraper {
	if s := c.Security(); s != nil {
		return scraper{c.t, "https://" + c.node(node).HTTP, s.TLS(), s.Admin, s.Password}
	}
	return scraper{t: c.t, url: "http://" + c.node(node).HTTP}
}

func (s scraper) get(path string) (status int, page []byte) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(testContext(s.t), http.MethodGet, s.url+path, nil)
	must(s.t, err)
	if s.user != "" {
		request.SetBasicAuth(s.user, s.password)
	}
	response, err := (&http.Transport{TLSClientConfig: s.tls, DisableKeepAlives: true}).RoundTrip(request)
	must(s.t, err)
	defer response.Body.Close()
	page, err = io.ReadAll(response.Body)
	must(s.t, err)
	return response.StatusCode, page
}

func (s scraper) awaitStatus(path string, want int) (page []byte) {
	s.t.Helper()
	eventually(s.t, func() error {
		var status int
		if status, page = s.get(path); status != want {
			return fmt.Errorf("%s%s answers %d, want %d: %.200s", s.url, path, status, want, page)
		}
		return nil
	})
	return page
}

// series has values by name and labels, as the page writes them: the labels are in alphabetical order.
type series map[string]float64

func (s scraper) series() series {
	s.t.Helper()
	all := series{}
	for line := range strings.Lines(string(s.awaitStatus("/metrics", http.StatusOK))) {
		if at := strings.LastIndexByte(line, ' '); line[0] != '#' {
			var value float64
			_, err := fmt.Sscan(line[at:], &value)
			must(s.t, err)
			all[line[:at]] = value
		}
	}
	return all
}

// awaitRise waits until each series has risen by at least so much. Others may use the cluster meanwhile.
func (s scraper) awaitRise(before, rise series) {
	s.t.Helper()
	eventually(s.t, func() error {
		now := s.series()
		for name, want := range rise {
			if got := now[name] - before[name]; got < want {
				return fmt.Errorf("%s has risen by %v, want %v", name, got, want)
			}
		}
		return nil
	})
}

// awaitTopic waits until a topic's series have exactly these values.
func (s scraper) awaitTopic(topic string, want series) {
	s.t.Helper()
	eventually(s.t, func() error {
		now := s.series()
		for name, value := range want {
			if got, ok := now[fmt.Sprintf("%s{topic=%q}", name, topic)]; !ok || got != value {
				return fmt.Errorf("%s is %v (present: %t), want %v", name, got, ok, value)
			}
		}
		return nil
	})
}

func TestMetricsFollowKafkaTraffic(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := newKafkaTopic(t, c, "flush.messages=1")
	leader, follower := c.scraper(topic.leader), c.scraper(topic.followers[0])
	before, followerBefore := leader.series(), follower.series()

	topic.write("a", "b", "c")
	kafkaWantCode(t, topic.produce(12, nil).ErrorCode, errcode.InvalidRecord)
	for range 2 {
		kafkaWantCode(t, topic.fetch(topic.fetchRequest(12, 0)).ErrorCode, errcode.None)
	}
	kafkaWantCode(t, topic.fetch(topic.fetchRequest(12, 99)).ErrorCode, errcode.OffsetOutOfRange)
	list := topic.listRequest(7, -1)
	list.Topics[0].Partitions[0].Partition = 9
	kafkaCall[*kmsg.ListOffsetsResponse](topic.kafkaConn, list)

	size := float64(len(kafkaBatch("a", "b", "c")))
	leader.awaitTopic(topic.name, series{
		"sluice_topic_in_bytes_total": size, "sluice_topic_in_records_total": 3,
		"sluice_topic_out_bytes_total": 2 * size, "sluice_topic_out_records_total": 6, "sluice_replication_in_bytes_total": 0,
	})
	follower.awaitTopic(topic.name, series{"sluice_topic_in_bytes_total": 0, "sluice_replication_in_bytes_total": size})
	follower.awaitRise(followerBefore, series{"sluice_write_sync_duration_seconds_count": 1})
	leader.awaitRise(nil, series{`sluice_connections{door="kafka"}`: 1})
	leader.awaitRise(before, series{
		`sluice_replication_out_bytes_total{topic="` + topic.name + `"}`: 2 * size,

		`sluice_requests_total{door="kafka",kind="Produce"}`:                                              2,
		`sluice_request_duration_seconds_count{door="kafka",kind="Fetch"}`:                                3,
		`sluice_request_errors_total{door="kafka",error="INVALID_RECORD",kind="Produce"}`:                 1,
		`sluice_request_errors_total{door="kafka",error="OFFSET_OUT_OF_RANGE",kind="Fetch"}`:              1,
		`sluice_request_errors_total{door="kafka",error="UNKNOWN_TOPIC_OR_PARTITION",kind="ListOffsets"}`: 1,

		"sluice_write_append_duration_seconds_count":  1,
		"sluice_write_replication_wait_seconds_count": 1,
		"sluice_write_replication_wait_seconds_sum":   1e-7,
		"sluice_write_sync_duration_seconds_count":    1,
	})

	must(t, c.client().Admin().DeleteTopic(testContext(t), topic.name))
	eventually(t, func() error {
		for name := range leader.series() {
			if strings.Contains(name, `"`+topic.name+`"`) {
				return fmt.Errorf("%s has outlived its topic", name)
			}
		}
		return nil
	})
}

func TestMetricsFollowGRPCTraffic(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.grpcTopic(nil, []int32{1})
	broker, stubs, producer := c.scraper(1), c.grpcStubs(1), c.grpcProducer(1, topic)
	before := broker.series()

	producer.writeAt(0, 0, grpcBatch("a", "b"))
	grpcWantError(t, producer.write(7, grpcBatch("c")).GetError(), errcode.UnknownTopicOrPartition, "")
	fetch, err := stubs.Fetch(ctx)
	must(t, err)
	for _, offset := range []int64{0, 99} {
		open := &sluicev1.OpenCursor{Cursor: uint64(offset), TopicId: topic.GetId(), Offset: offset, CreditBytes: 1 << 20}
		must(t, fetch.Send(&sluicev1.FetchRequest{Open: []*sluicev1.OpenCursor{open}}))
		_, err = fetch.Recv()
		must(t, err)
	}
	must(t, fetch.Send(&sluicev1.FetchRequest{Credit: []*sluicev1.Credit{{Bytes: -1}}})) // which ends the stream
	const earliest = sluicev1.OffsetKind_OFFSET_KIND_EARLIEST
	_, err = stubs.ListOffsets(ctx, &sluicev1.ListOffsetsRequest{Queries: []*sluicev1.OffsetQuery{{TopicId: topic.GetId(), Partition: 7, Kind: earliest}}})
	must(t, err)
	if _, err := stubs.CreateTopic(ctx, &sluicev1.CreateTopicRequest{Topic: topic.GetName()}); err == nil {
		t.Fatal("the topic was created twice")
	}

	size := float64(len(grpcBatch("a", "b")))
	broker.awaitTopic(topic.GetName(), series{
		"sluice_topic_in_bytes_total": size, "sluice_topic_in_records_total": 2,
		"sluice_topic_out_bytes_total": size, "sluice_topic_out_records_total": 2,
	})
	broker.awaitRise(nil, series{`sluice_connections{door="grpc"}`: 1})
	broker.awaitRise(before, series{
		`sluice_request_duration_seconds_count{door="grpc",kind="Produce"}`:                              2,
		`sluice_request_duration_seconds_count{door="grpc",kind="CreateTopic"}`:                          1,
		`sluice_requests_total{door="grpc",kind="Fetch"}`:                                                3,
		`sluice_request_errors_total{door="grpc",error="UNKNOWN_TOPIC_OR_PARTITION",kind="Produce"}`:     1,
		`sluice_request_errors_total{door="grpc",error="OFFSET_OUT_OF_RANGE",kind="Fetch"}`:              1,
		`sluice_request_errors_total{door="grpc",error="INVALID_REQUEST",kind="Fetch"}`:                  1,
		`sluice_request_errors_total{door="grpc",error="UNKNOWN_TOPIC_OR_PARTITION",kind="ListOffsets"}`: 1,
		`sluice_request_errors_total{door="grpc",error="TOPIC_ALREADY_EXISTS",kind="CreateTopic"}`:       1,
	})
}

func TestEverySeriesIsInTheTable(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.send(c.producer(), c.createTopic(1, 3), "a")
	for _, role := range []id.Role{id.RoleBroker, id.RoleController} {
		node := c.scraper(c.ids(role)[0])
		page := node.awaitStatus("/metrics", http.StatusOK)
		if problems, err := promlint.New(bytes.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("of a %s, the linter says %v and %v", role, problems, err)
		}
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
		must(t, err)
		for name := range families {
			listed := slices.ContainsFunc(metrics.Table(), func(s metrics.Spec) bool {
				return s.Name == name && !s.ByPartition() && (role == id.RoleBroker && s.OnBrokers || role == id.RoleController && s.OnControllers)
			})
			if !listed && !strings.HasPrefix(name, "go_") && !strings.HasPrefix(name, "process_") {
				t.Errorf("a %s has %s, and by the table it should not", role, name)
			}
		}
		node.awaitRise(nil, series{"sluice_node_ready": 1, "go_goroutines": 1, "process_resident_memory_bytes": 1})
		node.awaitStatus("/debug/pprof/goroutine", http.StatusNotFound) // since nobody asked for profiles
	}
}

func TestMetricsNeedDescribeOnTheCluster(t *testing.T) {
	t.Parallel()
	c, name := sharedSecureCluster(t), topicName(t)
	scrapers := map[id.Node]scraper{}
	for _, node := range []id.Node{c.ids(id.RoleBroker)[0], c.ids(id.RoleController)[0]} {
		admin := c.scraper(node)
		before := admin.series()
		anonymous, mistaken := scraper{t: t, url: admin.url, tls: admin.tls}, admin
		anonymous.awaitStatus("/metrics", http.StatusUnauthorized)
		mistaken.user = name
		mistaken.awaitStatus("/metrics", http.StatusUnauthorized)
		scrapers[node] = scraper{t: t, url: admin.url, tls: c.clientCertificate(name, time.Time{})}
		scrapers[node].awaitStatus("/metrics", http.StatusForbidden)
		admin.awaitRise(before, series{"sluice_logins_refused_total": 1, "sluice_authorizations_refused_total": 1})
	}
	rule := acl.Rule{
		Permission: acl.Allow, Principal: "User:CN=" + name, Host: "*", Operation: acl.Describe,
		Pattern: acl.Resource{Type: acl.Cluster, Name: acl.ClusterName}.Literal(),
	}
	_, err := c.superClient().Admin().CreateACLs(testContext(t), []acl.Rule{rule}, client.ACLOptions{})
	must(t, err)
	for _, s := range scrapers {
		s.awaitStatus("/metrics", http.StatusOK)
		s.awaitStatus("/debug/pprof/goroutine", http.StatusForbidden)
	}
}

func TestMetricsCountThrottledTime(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, clientID := c.grpcTopic(nil, []int32{1}).GetName(), topicName(t)
	broker := c.scraper(1)
	before := broker.series()
	defer c.limitClient(clientID, quotaRecord)()
	ctx, cancel := context.WithCancel(testContext(t))
	write, stopped := c.sdkWrites(clientID, topic), make(chan struct{})
	go func() {
		defer close(stopped)
		for write(ctx, 4) == nil {
			continue
		}
	}()
	defer func() { cancel(); <-stopped }()
	broker.awaitRise(before, series{`sluice_throttle_seconds_total{quota="producer_byte_rate"}`: 0.1})
}
