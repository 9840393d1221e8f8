package integration

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcmetadata "google.golang.org/grpc/metadata"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
	"github.com/sluicemq/sluice/quota"
	"github.com/sluicemq/sluice/record"
)

// gateways returns the gateway of each broker that does not lead the tenant's topic, as a certificate's holder reaches it.
func (u *tenant) gateways(name string, options ...grpc.DialOption) (gateways []sluicev1.GatewayServiceClient) {
	u.settle()
	topic, err := u.admin.Topic(testContext(u.t), u.name, client.Fresh())
	must(u.t, err)
	options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(u.c.clientCertificate(name, time.Time{}))))
	for _, broker := range u.c.ids(id.RoleBroker) {
		if broker != id.Node(topic.Partitions[0].Leader) {
			conn, err := grpc.NewClient(u.c.node(broker).GRPC, options...)
			must(u.t, err)
			u.t.Cleanup(func() { _ = conn.Close() })
			gateways = append(gateways, sluicev1.NewGatewayServiceClient(conn))
		}
	}
	return gateways
}

func (u *tenant) publish(ctx context.Context, g sluicev1.GatewayServiceClient, as *sluicev1.Publisher) (string, error) {
	response, err := g.Publish(ctx, &sluicev1.PublishRequest{Topic: u.name, Publisher: as, Records: gatewayRecords(u.t, `{"valueText": "x"}`)})
	return strings.Join(gatewayPlaces(response), ","), err
}

func (u *tenant) wantStatus(err error, code errcode.Code) {
	u.t.Helper()
	if errcode.Code(wire.ErrorOf(err).GetCode()) != code {
		u.t.Fatalf("got %v, want %v", err, code)
	}
}

// streams opens a Read and a Subscribe that have each delivered a record. Their functions wait for the next response.
func (u *tenant) streams(ctx context.Context, g sluicev1.GatewayServiceClient) (read, subscribe func() error) {
	reader, err := g.Read(ctx, &sluicev1.ReadRequest{Topic: u.name})
	must(u.t, err)
	subscriber, err := g.Subscribe(ctx)
	must(u.t, err)
	// With its window full, the subscription asks nothing of any broker.
	must(u.t, subscriber.Send(&sluicev1.SubscribeRequest{Start: &sluicev1.SubscribeStart{Group: u.name, Topics: []string{u.name}, MaxUnacknowledged: 1}}))
	read = func() error { _, err := reader.Recv(); return err }
	subscribe = func() error { _, err := subscriber.Recv(); return err }
	must(u.t, read())
	must(u.t, subscribe())
	return read, subscribe
}

func TestGatewayStreamsEndWithTheirRight(t *testing.T) {
	t.Parallel()
	u, ctx := newTenant(t), testContext(t)
	g := u.gateways(u.name)[0]
	_, err := u.publish(ctx, g, nil)
	u.wantStatus(err, errcode.TopicAuthorizationFailed)
	u.allow(acl.All, acl.Topic, u.name)
	u.allow(acl.Read, acl.Group, u.name)
	place, err := u.publish(ctx, g, nil)
	must(t, err)
	kafkaEqual(t, "place", place, "0@0")

	read, subscribe := u.streams(ctx, g)
	u.revoke(acl.Group, u.name)
	u.wantStatus(subscribe(), errcode.GroupAuthorizationFailed)
	u.revoke(acl.Topic, u.name)
	u.wantStatus(read(), errcode.TopicAuthorizationFailed)
	_, err = u.publish(ctx, g, nil)
	u.wantStatus(err, errcode.TopicAuthorizationFailed)
}

func TestGatewayStreamsEndWithTheirUser(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	const password = "a password that is long enough"
	must(t, u.admin.Admin().CreateUser(testContext(t), u.name, password))
	for _, kind := range []acl.ResourceType{acl.Topic, acl.Group} {
		allow(t, u.admin, "User:"+u.name, acl.All, acl.Resource{Type: kind, Name: u.name}.Literal())
	}
	g := u.gateways("nobody")[0]
	ctx := grpcmetadata.AppendToOutgoingContext(testContext(t), "authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.name+":"+password)))
	_, err := u.publish(ctx, g, nil)
	must(t, err)
	read, subscribe := u.streams(ctx, g)
	must(t, u.admin.Admin().DeleteUser(testContext(t), u.name))
	u.wantStatus(read(), errcode.SASLAuthenticationFailed)
	u.wantStatus(subscribe(), errcode.SASLAuthenticationFailed)
}

func TestEveryBrokerSeesTheHostOfAGatewaysCaller(t *testing.T) {
	t.Parallel()
	u, ctx := newTenant(t), testContext(t)
	// Brokers reach each other from 127.0.0.1.
	const host = "127.0.0.2"
	if l, err := net.Listen("tcp", host+":0"); err != nil {
		t.Skipf("this system has no second loopback address: %v", err)
	} else {
		must(t, l.Close())
	}
	for _, kind := range []acl.ResourceType{acl.Topic, acl.Group} {
		rule := acl.Rule{Permission: acl.Allow, Principal: "User:CN=" + u.name, Host: host, Operation: acl.All, Pattern: acl.Resource{Type: kind, Name: u.name}.Literal()}
		_, err := u.admin.Admin().CreateACLs(ctx, []acl.Rule{rule}, client.ACLOptions{})
		must(t, err)
	}
	g := u.gateways(u.name, grpc.WithUserAgent("till"), grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(host)}}).DialContext(ctx, "tcp", address)
	}))[0]
	_, err := u.publish(ctx, g, nil)
	must(t, err)
	u.streams(ctx, g)
	group, err := u.admin.Admin().DescribeGroup(ctx, u.name)
	must(t, err)
	if members := fmt.Sprintf("%+v", group.Members); !strings.Contains(members, host) || !strings.Contains(members, "till") {
		t.Errorf("the group's members are %s", members)
	}
	_, err = u.publish(ctx, u.gateways(u.name)[0], nil)
	u.wantStatus(err, errcode.TopicAuthorizationFailed)
}

func TestAQuotaHoldsAGatewaysCaller(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	const rate = 16 * quotaRequest
	name := c.grpcTopic(nil, []int32{1, 2, 3}).GetName()
	defer c.limitClient(name, rate)()
	conn, err := grpc.NewClient(c.node(2).GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUserAgent(name))
	must(t, err)
	defer conn.Close()
	began, sent := time.Now(), 0
	for value := make([]byte, quotaRequest); sent < rate*int(quota.Burst+time.Second)/int(time.Second); sent += len(value) {
		_, _ = rand.Read(value) // so that it does not compress
		records := gatewayRecords(t, fmt.Sprintf(`{"value": %q}`, base64.StdEncoding.EncodeToString(value)))
		_, err := sluicev1.NewGatewayServiceClient(conn).Publish(testContext(t), &sluicev1.PublishRequest{Topic: name, Records: records})
		must(t, err)
	}
	wantNoFaster(t, time.Since(began), sent-quotaRequest, rate)

	began, read := time.Now(), 0
	reader, err := sluicev1.NewGatewayServiceClient(conn).Read(testContext(t), &sluicev1.ReadRequest{Topic: name})
	must(t, err)
	for read < sent {
		response, err := reader.Recv()
		must(t, err)
		read += len(response.GetRecords()) * quotaRequest
	}
	wantNoFaster(t, time.Since(began), read-rate/4, rate) // the last portion is not paid for yet
}

func TestReadinessNamesNoTopicUnderACLs(t *testing.T) {
	t.Parallel()
	c := startFaultCluster(t, withControllers(1), withSetting("authorizer.enable", "true"), withSetting("super.users", "User:ANONYMOUS"))
	topic := c.createTopic(1, 3)
	leader, followers := c.roles(topic)
	late := followers[0]
	c.stop(late)
	c.awaitOutOfSync(topic, late)
	c.cut(late, leader, followers[1])
	c.start(late)
	eventually(t, healthIs(c.node(late).HTTP, "/readyz", http.StatusServiceUnavailable, "the ISR of all its partitions\n"))
	c.heal()
}

func TestAPublisherIsOnlyItsUsers(t *testing.T) {
	t.Parallel()
	u, ctx := newTenant(t), testContext(t)
	// Fixed names, whose marks are known to differ.
	for _, name := range []string{"owner", "rival"} {
		allow(t, u.admin, "User:CN="+name, acl.Write, acl.Resource{Type: acl.Topic, Name: u.name}.Literal())
	}
	own := u.gateways("owner")
	given, err := own[0].NewPublisher(ctx, &sluicev1.NewPublisherRequest{Topic: u.name})
	must(t, err)
	publisher := given.GetPublisher()

	_, err = u.publish(ctx, u.gateways("rival")[0], &sluicev1.Publisher{Id: publisher.GetId(), Sequence: 9})
	u.wantStatus(err, errcode.InvalidRequest)
	raw, err := base64.RawURLEncoding.DecodeString(publisher.GetId())
	must(t, err)
	batch := kafkaBatch("x")
	batch.SetProducer(record.ProducerID(binary.BigEndian.Uint64(raw[1:])), 9, 0, false)
	rival := u.c.secureClient(client.WithTLS(u.c.clientCertificate("rival", time.Time{})))
	_, err = rival.WriteBatch(ctx, client.TopicPartition{Topic: u.name}, batch, client.AcksAll)
	u.wantRefusal(err, errcode.ClusterAuthorizationFailed)

	for _, g := range own {
		place, err := u.publish(ctx, g, publisher)
		must(t, err)
		kafkaEqual(t, "place", place, "0@0")
	}
}

// The bytes are those that begin a forwarded connection on the peer port.
func TestAClientListenerTakesNoClaim(t *testing.T) {
	t.Parallel()
	c := sharedSecureCluster(t)
	claim := fmt.Sprintf(`{"format": 1, "claim": {"principal": "User:%s", "expiry": %d}}`, c.Security().Admin, time.Now().Add(time.Hour).Unix())
	config := c.Security().TLS()
	config.NextProtos = []string{"h2"}
	claimant, err := client.New(client.WithBrokers(c.GRPCAddresses()[0]), client.WithConnectTimeout(time.Second),
		client.WithDialer(func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
			if err == nil {
				_, err = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(claim))), claim...))
			}
			return conn, err
		}))
	must(t, err)
	defer claimant.Close()
	if users, err := claimant.Admin().Users(testContext(t)); err == nil {
		t.Fatalf("a claim was believed, and got %v", users)
	}
}

func TestControllersGuardTheirProfiles(t *testing.T) {
	t.Parallel()
	c := sharedSecureCluster(t)
	web := newVisitor(c, c.Security().TLS()).http
	nobody := newVisitor(c, c.clientCertificate("nobody", time.Time{})).http
	want := func(web *http.Client, login string, status int) {
		eventually(t, func() error {
			request, err := http.NewRequestWithContext(testContext(t), http.MethodGet, "https://"+c.node(c.ids(id.RoleController)[0]).HTTP+"/debug/pprof/", nil)
			must(t, err)
			if login != "" {
				request.SetBasicAuth(c.Security().Admin, login)
			}
			response, err := web.Do(request)
			must(t, err)
			defer response.Body.Close()
			if text, _ := io.ReadAll(response.Body); response.StatusCode != status {
				return fmt.Errorf("got %s %.200q, want %d", response.Status, text, status)
			}
			return nil
		})
	}
	want(web, c.Security().Password, http.StatusOK)
	want(web, "wrong", http.StatusUnauthorized)
	want(web, "", http.StatusUnauthorized)
	want(nobody, "", http.StatusForbidden)
}
