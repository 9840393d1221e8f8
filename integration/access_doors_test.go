package integration

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/health/grpc_health_v1" // for its descriptors
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	_ "google.golang.org/grpc/reflection/grpc_reflection_v1alpha" // likewise
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sluicemq/sluice/api/console"
	httpapi "github.com/sluicemq/sluice/api/http"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/wire"
)

// subjects is what the requests of a walk name.
type subjects struct {
	topic, group, txn string
	topicID           id.Topic
}

// expand fills in a rule's request.
func (s subjects) expand(text string) []byte {
	encode := base64.StdEncoding.EncodeToString
	return []byte(strings.NewReplacer(
		"$TOPIC", s.topic, "$GROUP", s.group, "$TXN", s.txn, "$ID", encode(s.topicID[:]),
		"$BATCH", encode(kafkaBatch("x")), "$KEY", encode(make([]byte, 32)),
	).Replace(cmp.Or(text, "{}")))
}

// blank takes the subjects out of an answer, so that answers about different ones can be compared.
func (s subjects) blank(text string) string {
	numbers, _ := json.Marshal([16]byte(s.topicID))
	return strings.NewReplacer(
		s.topic, "$TOPIC", s.group, "$GROUP", s.txn, "$TXN",
		string(s.expand("$ID")), "$ID", s.topicID.String(), "$ID", string(numbers), "$ID",
	).Replace(text)
}

// doorAnswer is what a door said to one request.
type doorAnswer struct {
	// shutOut says that the caller was told to authenticate, or was cut off.
	shutOut bool
	// codes has every error code, of the request and of its items.
	codes []errcode.Code
	text  string
}

var answeredCode = regexp.MustCompile(`"(?:code|ErrorCode)": *(\d+)`)

func doorAnswerOf(text string) doorAnswer {
	a := doorAnswer{text: text}
	for _, match := range answeredCode.FindAllStringSubmatch(text, -1) {
		code, _ := strconv.Atoi(match[1])
		a.codes = append(a.codes, errcode.Code(code))
	}
	return a
}

// visitor is one caller, at the first broker of a cluster.
type visitor struct {
	c     *cluster
	tls   *tls.Config
	grpc  *grpc.ClientConn
	kafka *tls.Conn
	http  *http.Client
}

func newVisitor(c *cluster, config *tls.Config) *visitor {
	return newVisitorAt(c, c.GRPCAddresses()[0], config)
}

// newVisitorAt makes its gRPC calls at another broker.
func newVisitorAt(c *cluster, address string, config *tls.Config) *visitor {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(config)))
	must(c.t, err)
	v := &visitor{c: c, tls: config, grpc: conn, http: &http.Client{Transport: &http.Transport{TLSClientConfig: config}, Timeout: patience}}
	c.t.Cleanup(v.close)
	return v
}

func (v *visitor) close() {
	_ = v.grpc.Close()
	v.http.CloseIdleConnections()
	v.hangUp()
}

func (v *visitor) hangUp() {
	if v.kafka != nil {
		_ = v.kafka.Close()
		v.kafka = nil
	}
}

// grpcMethods asks the server which services it has registered.
func (v *visitor) grpcMethods(t *testing.T) map[string]protoreflect.MethodDescriptor {
	stream, err := reflectionv1.NewServerReflectionClient(v.grpc).ServerReflectionInfo(testContext(t))
	must(t, err)
	must(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	listed, err := stream.Recv()
	must(t, err)
	all := map[string]protoreflect.MethodDescriptor{}
	for _, service := range listed.GetListServicesResponse().GetService() {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		must(t, err)
		methods := found.(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			all[strings.TrimPrefix(service.GetName(), "sluice.v1.")+"/"+string(methods.Get(i).Name())] = methods.Get(i)
		}
	}
	return all
}

// askGRPC sends one message, and takes the first that comes back.
func (v *visitor) askGRPC(t *testing.T, m protoreflect.MethodDescriptor, text []byte) doorAnswer {
	ctx, cancel := context.WithCancel(testContext(t))
	defer cancel()
	request, response := dynamicpb.NewMessage(m.Input()), dynamicpb.NewMessage(m.Output())
	must(t, protojson.Unmarshal(text, request))
	kind := &grpc.StreamDesc{ClientStreams: m.IsStreamingClient(), ServerStreams: m.IsStreamingServer()}
	stream, err := v.grpc.NewStream(ctx, kind, fmt.Sprintf("/%s/%s", m.Parent().FullName(), m.Name()))
	must(t, err)
	_ = stream.SendMsg(request) // RecvMsg tells why it failed
	if err := stream.RecvMsg(response); err != nil && !errors.Is(err, io.EOF) {
		return doorAnswer{status.Code(err) == codes.Unauthenticated, []errcode.Code{errcode.Code(wire.ErrorOf(err).GetCode())}, err.Error()}
	}
	return doorAnswerOf(protojson.MarshalOptions{}.Format(response))
}

// exchange returns nil if the broker closes the connection.
func (v *visitor) exchange(t *testing.T, req kmsg.Request) kmsg.Response {
	var err error
	if v.kafka == nil {
		v.kafka, err = tls.Dial("tcp", v.c.KafkaAddresses()[0], v.tls)
		must(t, err)
	}
	must(t, v.kafka.SetDeadline(time.Now().Add(patience)))
	_, err = v.kafka.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("walk")).AppendRequest(nil, req, 1))
	must(t, err)
	var size int32
	if err := binary.Read(v.kafka, binary.BigEndian, &size); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	} else if err != nil {
		v.hangUp()
		return nil
	}
	frame := make([]byte, size)
	_, err = io.ReadFull(v.kafka, frame)
	must(t, err)
	body, resp := frame[4:], req.ResponseKind()
	if req.IsFlexible() && kmsg.Key(req.Key()) != kmsg.ApiVersions {
		body = body[1:]
	}
	must(t, resp.ReadFrom(body))
	return resp
}

func (v *visitor) askKafka(t *testing.T, key kmsg.Key, version int16, r accessRule, s subjects) doorAnswer {
	req := key.Request()
	fillKafka(reflect.ValueOf(req).Elem(), "", s)
	must(t, json.Unmarshal(s.expand(r.json), req))
	req.SetVersion(version)
	resp := v.exchange(t, req)
	if r.public {
		v.hangUp() // a handshake changes what the connection expects
	}
	text, err := json.Marshal(resp)
	must(t, err)
	a := doorAnswerOf(string(text))
	a.shutOut = resp == nil
	return a
}

// fillKafka gives each list of a request one item, and each field a value that suits its name.
func fillKafka(v reflect.Value, name string, s subjects) {
	texts := map[string]string{
		"Topic": s.topic, "TopicNames": s.topic, "SubscribedTopicNames": s.topic, "ResourceName": s.topic,
		"Group": s.group, "Groups": s.group, "CoordinatorKey": s.group, "CoordinatorKeys": s.group,
		"TransactionID": s.txn, "TransactionalID": s.txn, "TransactionalIDs": s.txn, "Principal": "User:x", "Host": "*",
	}
	numbers := map[string]int64{"Acks": -1, "ResourceType": 2, "Replicas": 1, "BrokerID": 99, "TransactionTimeoutMillis": 60_000}
	switch v.Kind() {
	case reflect.Struct:
		if d, ok := v.Addr().Interface().(interface{ Default() }); ok {
			d.Default()
		}
		for field, value := range v.Fields() {
			if field.IsExported() && !slices.Contains([]string{"StatesFilter", "TypesFilter", "MemberID", "InstanceID"}, field.Name) {
				fillKafka(value, field.Name, s)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillKafka(v.Elem(), name, s)
	case reflect.Slice:
		if name == "Records" {
			v.SetBytes(kafkaBatch("x"))
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillKafka(v.Index(0), name, s)
	case reflect.Array:
		v.Set(reflect.ValueOf([16]byte(s.topicID)))
	case reflect.String:
		v.SetString(cmp.Or(texts[name], "x"))
	case reflect.Bool:
		v.SetBool(name == "ValidateOnly")
	default:
		if n, ok := numbers[name]; ok {
			v.SetInt(n)
		}
	}
}

func httpRoutes() (patterns []string) {
	for _, route := range httpapi.Routes() {
		patterns = append(patterns, route.Pattern)
	}
	return append(patterns, console.Routes()...)
}

func (v *visitor) askHTTP(t *testing.T, r accessRule, s subjects) doorAnswer {
	method, path, found := strings.Cut(strings.TrimSuffix(r.method, "{$}"), " ")
	if !found {
		method, path = http.MethodGet, r.method
	}
	// A profile would take 30 s by default.
	request, err := http.NewRequestWithContext(testContext(t), method, "https://"+v.c.node(1).HTTP+path+"?"+string(s.expand("seconds=1&"+r.json)), nil)
	must(t, err)
	response, err := v.http.Do(request)
	must(t, err)
	defer response.Body.Close()
	a := doorAnswer{shutOut: response.StatusCode == http.StatusUnauthorized, text: response.Status}
	if response.StatusCode == http.StatusForbidden || response.Header.Get("Content-Type") == "application/json" {
		body, err := io.ReadAll(response.Body)
		must(t, err)
		a.text += " " + string(body)
	}
	for _, code := range refusalCodes {
		if response.StatusCode == http.StatusForbidden && strings.Contains(a.text, code.String()) {
			a.codes = append(a.codes, code)
		}
	}
	return a
}
