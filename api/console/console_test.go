package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/broker"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
)

// stage is a broker that has only metadata. User:admin is a super user, and User:shop may describe the topic orders.
type stage struct {
	*Console
	t     *testing.T
	guard *auth.Guard

	mu      sync.Mutex
	image   *metadata.Image
	changed chan struct{}
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, image: metadata.Empty(), changed: make(chan struct{})}
	s.guard = auth.NewGuard(auth.Policy{Enabled: true, SuperUsers: []auth.Principal{"User:admin"}}, s.current, nil)
	s.Console = New(s, func(context.Context) (*client.Client, func(), error) {
		return nil, nil, errors.New("there is no cluster")
	})
	s.edit(func(e *metadata.Edit) {
		e.AddACLs([]acl.Rule{{
			Permission: acl.Allow, Principal: "User:shop", Host: acl.Wildcard, Operation: acl.Describe, Pattern: auth.Topic("orders").Literal(),
		}})
		for node := range id.Node(3) {
			e.PutBroker(metadata.Broker{ID: node + 1, State: metadata.Active})
		}
	})
	return s
}

func (s *stage) ID() id.Node                     { return 1 }
func (s *stage) Guard() *auth.Guard              { return s.guard }
func (s *stage) View(c *auth.Caller) broker.View { return broker.NewView(s.current(), s.guard, c) }

func (s *stage) Status(context.Context) (broker.ClusterStatus, error) {
	return broker.ClusterStatus{Active: 101, Controllers: []broker.ControllerStatus{{Node: 101}}}, nil
}

func (s *stage) current() *metadata.Image {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.image
}

func (s *stage) ImageChanged() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *stage) edit(change func(*metadata.Edit)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.image.Edit()
	change(e)
	close(s.changed)
	s.image, s.changed = e.Image, make(chan struct{})
}

// put makes a topic, or changes it, with a partition for each ISR.
func (s *stage) put(name string, isrs ...[]id.Node) {
	s.edit(func(e *metadata.Edit) {
		if e.Topic(name) == nil {
			e.PutTopic(id.New[id.Topic](), name, nil)
		}
		for i, isr := range isrs {
			p := metadata.Partition{Replicas: []id.Node{1, 2, 3}, ISR: isr, Leader: id.NoNode, MinISR: 2}
			if len(isr) > 0 {
				p.Leader = isr[0]
			}
			e.PutPartition(id.TopicPartition{Topic: e.Topic(name).ID, Partition: id.Partition(i)}, p)
		}
	})
}

func (s *stage) ask(user, method, path string, header ...string) *httptest.ResponseRecorder {
	ctx := auth.WithCaller(s.t.Context(), &auth.Caller{Principal: auth.User(user)})
	request, answer := httptest.NewRequestWithContext(ctx, method, Path+path, nil), httptest.NewRecorder()
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	s.ServeHTTP(answer, request)
	return answer
}

func get[View any](s *stage, user, path string) (view View) {
	s.t.Helper()
	answer := s.ask(user, http.MethodGet, "api/"+path)
	if err := json.Unmarshal(answer.Body.Bytes(), &view); err != nil || answer.Code != http.StatusOK {
		s.t.Errorf("%s gave %d %.200s: %v", path, answer.Code, answer.Body, err)
	}
	return view
}

var whole = []id.Node{1, 2, 3}

func TestTheMapIsFilteredAndPaged(t *testing.T) {
	s := newStage(t)
	s.put("payroll", whole, nil)
	s.put("orders", whole, []id.Node{2, 3}, []id.Node{3})
	s.put("__consumer_offsets", whole, []id.Node{1})
	for query, want := range map[string]string{
		"":                     "5: orders/0 healthy, orders/1 under-replicated, orders/2 under-minimum, payroll/0 healthy, payroll/1 offline",
		"trouble=1":            "4: __consumer_offsets/1 under-minimum, orders/1 under-replicated, orders/2 under-minimum, payroll/1 offline",
		"match=ROLL":           "2: payroll/0 healthy, payroll/1 offline",
		"skip=2&limit=2":       "5: orders/2 under-minimum, payroll/0 healthy",
		"internal=1&limit=1":   "7: __consumer_offsets/0 healthy",
		"broker=4":             "0: ",
		"broker=3&skip=999999": "5: ",
	} {
		m := get[mapView](s, "admin", "map?"+query)
		var shown []string
		for _, topic := range m.Topics {
			for i, p := range topic.Partitions {
				shown = append(shown, fmt.Sprintf("%s/%d %s", topic.Name, p, m.Placements[topic.Placed[i]].Health))
			}
		}
		if got := fmt.Sprintf("%d: %s", m.Total, strings.Join(shown, ", ")); got != want {
			t.Errorf("map?%s is %s, want %s", query, got, want)
		}
		if want := (counts{Topics: 3, Partitions: 7, Offline: 1, UnderMinISR: 3, UnderReplicated: 4}); m.Counts != want {
			t.Errorf("map?%s counts %+v", query, m.Counts)
		}
	}
}

func TestAMapOf10000PartitionsIsSmall(t *testing.T) {
	s, isrs := newStage(t), make([][]id.Node, 100)
	for i := range isrs {
		isrs[i] = whole[i%3:]
	}
	for i := range 100 {
		s.put(fmt.Sprint("topic-", i), isrs...)
	}
	if m, size := get[mapView](s, "admin", "map"), s.ask("admin", http.MethodGet, "api/map").Body.Len(); m.Total != 10_000 || len(m.Topics) != 100 || size > 64<<10 {
		t.Errorf("%d partitions of %d topics take %d bytes", m.Total, len(m.Topics), size)
	}
}

func TestAUserIsShownOnlyItsOwn(t *testing.T) {
	s := newStage(t)
	s.put("orders", whole)
	s.put("payroll", whole, nil)
	s.edit(func(e *metadata.Edit) { e.SetSettings(map[string]string{metadata.HoldSetting: "true"}) })
	m, topics, cluster := get[mapView](s, "shop", "map"), get[topicsView](s, "shop", "topics"), get[clusterView](s, "shop", "cluster")
	if m.Counts != (counts{Topics: 1, Partitions: 1}) || len(m.Topics) != 1 || m.Brokers[0].Replicas != 1 || topics.Total != 1 {
		t.Errorf("the map is %+v, and the topics %+v", m, topics)
	}
	if cluster.User != "User:shop" || len(cluster.Controllers) > 0 || cluster.RecoveryHold || cluster.Brokers[0].Leaders != 1 ||
		cluster.Error.Code != "CLUSTER_AUTHORIZATION_FAILED" {
		t.Errorf("the cluster is %+v", cluster)
	}
	if cluster := get[clusterView](s, "admin", "cluster"); cluster.Error != nil || !cluster.Controllers[0].Active || !cluster.RecoveryHold {
		t.Errorf("to a super user the cluster is %+v", cluster)
	}
}

func TestAWatcherWakesOnlyForAChangeThatItMaySee(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t)
		s.put("orders", whole)
		watch, woken := "map?after="+get[mapView](s, "shop", "map").Tag, make(chan mapView, 1)
		if answer := s.ask("shop", http.MethodGet, "api/"+watch); answer.Code != http.StatusNoContent {
			t.Errorf("with no change the status is %d", answer.Code)
		}
		go func() { woken <- get[mapView](s, "shop", watch) }()
		synctest.Wait()
		s.put("payroll", nil)
		if time.Sleep(time.Second); len(woken) > 0 {
			t.Fatal("a hidden topic woke it")
		}
		changed := time.Now()
		s.put("orders", whole[1:])
		if m := <-woken; m.Placements[0].Leader != 2 || time.Since(changed) > 0 {
			t.Errorf("after %s the map is %+v", time.Since(changed), m)
		}
	})
}

func TestWatchersAreBoundedAndLeaveRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t)
		watch := "api/map?after=" + get[mapView](s, "shop", "map").Tag
		var watchers sync.WaitGroup
		for range maxWatchers / 4 * 3 {
			watchers.Go(func() { s.ask("shop", http.MethodGet, watch) })
		}
		synctest.Wait()
		if answer := s.ask("shop", http.MethodGet, watch); answer.Code != http.StatusTooManyRequests {
			t.Errorf("one more got %d", answer.Code)
		}
		get[mapView](s, "admin", "map")
		get[topicsView](s, "shop", "topics")
		watchers.Wait()
		get[mapView](s, "shop", "map")
	})
}

func TestEveryAnswerHasItsStatusAndTheHeaders(t *testing.T) {
	s := newStage(t)
	s.put("orders", whole)
	for _, c := range []struct {
		user, method, path, site string
		status                   int
		text                     string
	}{
		{"shop", "GET", "", "cross-site", 200, "<html"},
		{"shop", "GET", "api/map", "same-origin", 200, `"orders"`},
		{"shop", "GET", "api/map", "cross-site", 403, "its own pages"},
		{"shop", "GET", "api/map", "same-site", 403, "its own pages"},
		{"shop", "GET", "api/nothing", "", 404, ""},
		{"admin", "POST", "api/map", "", 405, ""},
		{"admin", "OPTIONS", "api/map", "", 405, ""},
		{"admin", "DELETE", "", "", 405, ""},
		{"shop", "GET", "api/records?topic=orders", "", 403, "TOPIC_AUTHORIZATION_FAILED"},
		{"shop", "GET", "api/traffic", "", 403, "CLUSTER_AUTHORIZATION_FAILED"},
		{"admin", "GET", "api/topic?name=%3Cb%3E", "", 404, `\u003cb\u003e`},
		{"admin", "GET", "api/topic", "", 400, "name is missing"},
		{"admin", "GET", "api/map?limit=50001", "", 400, "from 1 to 50000"},
		{"admin", "GET", "api/map?match=%zz", "", 400, "cannot be read"},
		{"admin", "GET", "api/records?topic=orders&offset=1", "", 400, "needs a partition"},
		{"admin", "GET", "api/records?topic=orders&partition=1", "", 404, "0 to 0"},
		{"admin", "GET", "api/records?topic=orders&time=9223372036854775808", "", 400, "whole number"},
		{"admin", "GET", "api/search?topic=orders", "", 400, "key is missing"},
		{"admin", "GET", "api/search?topic=orders&key=abc&encoding=hex", "", 400, "hexadecimal"},
	} {
		answer := s.ask(c.user, c.method, c.path, "Sec-Fetch-Site", c.site)
		if answer.Code != c.status || !strings.Contains(answer.Body.String(), c.text) {
			t.Errorf("%s %s gave %d %.200s", c.method, c.path, answer.Code, answer.Body)
		}
		h := answer.Header()
		if policy := h.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none';") || !strings.Contains(policy, "frame-ancestors 'none'") ||
			strings.Contains(policy, "unsafe") || strings.ContainsAny(policy, "*:") ||
			h.Get("X-Content-Type-Options") != "nosniff" || h.Get("X-Frame-Options") != "DENY" || h.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s %s has the headers %v", c.method, c.path, h)
		}
	}
}

func TestBytesAreCutAndEncoded(t *testing.T) {
	for data, want := range map[string]bytesView{
		"":                     {"text", "", 0, false},
		"a\tb\n":               {"text", "a\tb\n", 4, false},
		"ab€":                  {"text", "ab", 5, true},
		"a€b":                  {"text", "a€", 5, true},
		"\x1b[0m":              {"hex", "1b5b306d", 4, false},
		"\x80\x80\x80\x80\x80": {"hex", "80808080", 5, true},
	} {
		if got := showBytes([]byte(data), 4); *got != want {
			t.Errorf("%q is %+v, want %+v", data, *got, want)
		}
	}
}

func TestARecordSurvivesJavaScript(t *testing.T) {
	const odd = 1<<62 + 1
	text, err := json.Marshal(new(scan).show(&client.Message{Offset: odd, Time: time.UnixMilli(odd), Value: []byte{}, Headers: make([]client.Header, 40)}))
	var parsed map[string]any
	if err := errors.Join(err, json.Unmarshal(text, &parsed)); err != nil {
		t.Fatal(err)
	}
	headers, _ := parsed["headers"].([]any)
	if want := fmt.Sprint(odd); parsed["offset"] != want || parsed["time"] != want || parsed["key"] != nil || parsed["value"] == nil || len(headers) != inList.headers {
		t.Errorf("it is %.300s", text)
	}
}

func TestOnlyAWellFormedCursorIsTaken(t *testing.T) {
	way, partitions, offsets, ok := parseCursor(older.cursor([]stretch{{Partition: 0, From: 7}, {Partition: 1, From: absent}, {Partition: 2}}), 3)
	if !ok || way != older || !reflect.DeepEqual(partitions, []client.Partition{0, 2}) || !reflect.DeepEqual(offsets, []client.Offset{7, 0}) {
		t.Errorf("got %s %v %v %t", way, partitions, offsets, ok)
	}
	for _, cursor := range []string{"older", "up,0@1", "older,3@1", "older,-1@1", "older,0@-1", "older,0@1,0@2", "older,0", "key,3,0,0,0"} {
		if _, _, _, ok := parseCursor(cursor, 3); ok {
			t.Errorf("%q was taken", cursor)
		}
	}
	s := newStage(t)
	s.put("orders", whole, whole)
	for _, cursor := range []string{"key,3,0,0,0", "key,2,2,0,0", "key,0,0,0,0", "key,2,-1,0,0", "key,2,0,-2,0", "older,0@1"} {
		if _, err := (&scan{topic: s.current().Topic("orders"), partition: client.NoPartition, cursor: cursor}).bookmark(); err == nil {
			t.Errorf("%q was taken for a search", cursor)
		}
	}
}
