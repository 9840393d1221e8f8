package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acl"
	"github.com/sluicemq/sluice/client"
)

// consoleJSON asks the console of a cluster's first broker as its pages do.
type consoleJSON struct {
	c              *cluster
	user, password string
	host           string
}

func (j consoleJSON) ask(path string) (status int, _ http.Header, _ string) {
	t, scheme := j.c.t, "http://"
	t.Helper()
	if j.c.Security() != nil {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(testContext(t), http.MethodGet, scheme+j.c.node(1).HTTP+path, nil)
	must(t, err)
	if request.Host = j.host; j.user != "" {
		request.SetBasicAuth(j.user, j.password)
	}
	response, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: j.c.Security().TLS()}).RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, response.Header, string(body)
}

// await waits for an answer that has the status and all of the texts, and returns it.
func (j consoleJSON) await(route string, status int, texts ...string) (body string) {
	j.c.t.Helper()
	eventually(j.c.t, func() error {
		var got int
		got, _, body = j.ask("/console/api/" + route)
		if got != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) }) {
			return fmt.Errorf("%s gave %d %.2000s, want %d with %q", route, got, body, status, texts)
		}
		return nil
	})
	return body
}

type consolePage struct {
	Records []struct {
		Value struct {
			Data string
			Cut  bool
		}
	}
	Looked []struct {
		Partition client.Partition
		Error     *struct{ Message string }
	}
	Scanned, Remaining int
	Older, Newer       string
}

// page asks again while a slow machine fails a partition.
func (j consoleJSON) page(route string) (p consolePage) {
	j.c.t.Helper()
	eventually(j.c.t, func() error {
		p = consolePage{}
		must(j.c.t, json.Unmarshal([]byte(j.await(route, http.StatusOK)), &p))
		for _, s := range p.Looked {
			if s.Error != nil {
				return fmt.Errorf("%s: %s", route, s.Error.Message)
			}
		}
		return nil
	})
	return p
}

func (p consolePage) values() (values []string) {
	for _, r := range p.Records {
		values = append(values, r.Value.Data)
	}
	return values
}

// follow returns the values of a page and of all that its cursors lead to.
func (j consoleJSON) follow(route, first string, next func(consolePage) string) (values []string) {
	for p := j.page(route + first); ; p = j.page(route + "&cursor=" + url.QueryEscape(next(p))) {
		if values = append(values, p.values()...); next(p) == "" {
			return values
		}
	}
}

func (j consoleJSON) wantValues(route, want string) {
	j.c.t.Helper()
	if got := strings.Join(j.page(route).values(), " "); got != want {
		j.c.t.Errorf("%s has %q, want %q", route, got, want)
	}
}

func toOlder(p consolePage) string { return p.Older }
func toNewer(p consolePage) string { return p.Newer }

func TestConsoleBrowsesRecords(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j, topic, producer, began := consoleJSON{c: c}, c.createTopic(3, 1), c.producer(), time.Now().Add(-time.Minute)
	route := "records?topic=" + topic
	j.wantValues(route, "")
	var all []string
	for i := range 20 {
		all = append(all, fmt.Sprintf("%02d", i))
		_, err := producer.Send(testContext(t), client.Record{
			Topic: topic, Value: []byte(all[i]), Partition: client.InPartition(client.Partition(i % 2)), Time: began.Add(time.Duration(i) * time.Second),
		})
		must(t, err)
	}
	j.wantValues(route+"&limit=4", "16 17 18 19")
	j.wantValues(route+"&limit=2&partition=1&offset=3", "07 09")
	j.wantValues(fmt.Sprintf("%s&limit=3&partition=0&time=%d", route, began.Add(5*time.Second).UnixMilli()), "06 08 10")
	j.wantValues(fmt.Sprintf("%s&time=%d", route, began.Add(17*time.Second).UnixMilli()), "17 18 19")
	j.wantValues(route+"&time=9223372036854775807", "")
	for _, got := range [][]string{j.follow(route+"&limit=7", "", toOlder), j.follow(route+"&limit=7", "&from=earliest", toNewer), j.follow(route+"&limit=1", "", toOlder)} {
		if slices.Sort(got); !slices.Equal(got, all) {
			t.Errorf("the pages have %v", got)
		}
	}
	j.await(route+"&partition=0&offset=11", http.StatusBadRequest, "past the end")
	j.await("topic?limit=1&skip=1&name="+topic, http.StatusOK, `"partition":1,`, `"start":"0","end":"10"`, `"total":3`, `"name":"retention.ms"`)
	j.await("traffic?topic="+topic, http.StatusOK, `"`+topic+`":{"bytesIn":`, `"recordsIn":10,`)

	_, err := producer.Send(testContext(t), client.Record{Topic: topic, Value: []byte(strings.Repeat("x", 100_000)), Partition: client.InPartition(2)})
	must(t, err)
	if listed, alone := j.page(route + "&partition=2").Records[0].Value, j.page(route + "&partition=2&limit=1").Records[0].Value; !listed.Cut || len(listed.Data) != 4096 || alone.Cut {
		t.Errorf("a large value has %d bytes in a list, and %d alone", len(listed.Data), len(alone.Data))
	}
}

func TestConsoleShowsOnlyWhatWasCommitted(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j, topic := consoleJSON{c: c}, c.createTopic(1, 1)
	route, transactor := "records?limit=2&topic="+topic, c.transactor(topic)
	must(t, c.begin(transactor, topic, "a", "b", "c").Commit(testContext(t)))
	must(t, c.begin(transactor, topic, "x", "x", "x", "x", "x").Abort(testContext(t)))
	open := c.begin(transactor, topic, "open")
	j.wantValues(route, "b c")
	j.wantValues(route+"&isolation=read_uncommitted", "x open")
	if got := j.follow(route, "&from=earliest", toNewer); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("the pages have %v", got)
	}
	must(t, open.Abort(testContext(t)))
}

func TestConsoleSearchesTheKeysPartitionFirstAndGoesOn(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j, topic, producer := consoleJSON{c: c}, c.createTopic(4, 1, "priority.lanes=high:2,low:1"), c.producer()
	key := []byte("\xffk")
	home, elsewhere := client.Murmur2(key, 4), client.Partition(0)
	for elsewhere == home || elsewhere == client.CRC32(key, 4) {
		elsewhere++
	}
	for _, r := range []client.Record{
		{Key: key, Value: []byte("1"), Priority: "high"},
		{Key: []byte("\xffkk"), Value: []byte("other"), Partition: client.InPartition(2 * home)},
		{Key: key, Value: []byte("2"), Priority: "high"},
		{Key: key, Value: []byte("3"), Priority: "low"},
		{Key: key, Value: []byte("stray"), Partition: client.InPartition(2 * elsewhere)},
	} {
		r.Topic = topic
		_, err := producer.Send(testContext(t), r)
		must(t, err)
	}
	route := "search?encoding=hex&key=ff6b&topic=" + topic
	if p := j.page(route); p.Looked[0].Partition != 2*home || p.Scanned > 4 || p.Remaining == 0 {
		t.Errorf("the first page is %+v", p)
	}
	for _, limit := range []string{"&limit=1", "&limit=50"} {
		if got := j.follow(route+limit, "", toNewer); !slices.Equal(got, []string{"1", "2", "3", "stray"}) {
			t.Errorf("with %s the pages have %v", limit, got)
		}
	}
	if got := j.follow("search?key=&topic="+topic, "", toNewer); len(got) > 0 {
		t.Errorf("an empty key has %v", got)
	}

	group := topic + `/../<b>&`
	_, err := c.client().Admin().ResetGroup(testContext(t), group, client.GroupReset{Topic: topic, To: client.Earliest()})
	must(t, err)
	j.await("group?name="+url.QueryEscape(group), http.StatusOK, `"lane":"high","lag":4,`, `"lane":"low","lag":1,`, `"total":8`)
	j.await("groups?topic="+topic, http.StatusOK, `"lane":"high","lag":4,`, `"lane":"low","lag":1,`, `"total":1,`)
}

func TestConsoleRunsWithItsCallersRights(t *testing.T) {
	t.Parallel()
	c := sharedSecureCluster(t)
	admin, user, ctx := c.superClient(), topicName(t), testContext(t)
	own, listed, hidden := user+"-own", user+"-listed", user+"-hidden"
	must(t, admin.Admin().CreateUser(ctx, user, "a long enough password"))
	producer, err := admin.NewProducer()
	must(t, err)
	for _, name := range []string{own, listed, hidden} {
		_, err := admin.Admin().CreateTopic(ctx, client.NewTopic{Name: name, Partitions: 3})
		must(t, err)
		for p := range client.Partition(3) { // so that most are on other brokers
			_, err = producer.Send(ctx, client.Record{Topic: name, Key: []byte("k"), Value: []byte("v"), Partition: client.InPartition(p)})
			must(t, err)
		}
		for _, group := range []string{name, own} {
			_, err = admin.Admin().ResetGroup(ctx, group, client.GroupReset{Topic: name, To: client.Earliest()})
			must(t, err)
		}
	}
	allow(t, admin, "User:"+user, acl.Read, acl.Resource{Type: acl.Topic, Name: own}.Literal())
	allow(t, admin, "User:"+user, acl.Describe, acl.Resource{Type: acl.Topic, Name: listed}.Literal())
	allow(t, admin, "User:"+user, acl.Describe, acl.Resource{Type: acl.Group, Name: own}.Literal())

	for _, stranger := range []consoleJSON{{c: c}, {c: c, user: user, password: "wrong"}} {
		if status, header, _ := stranger.ask("/console/"); status != http.StatusUnauthorized || !strings.HasPrefix(header.Get("WWW-Authenticate"), "Basic ") {
			t.Errorf("a browser that has not logged in gets %d %v", status, header)
		}
	}
	// With authentication any name will do: a page on another site has no login for its own name.
	j := consoleJSON{c: c, user: user, password: "a long enough password", host: "proxy.example"}
	consoleJSON{c: c, user: c.Security().Admin, password: c.Security().Password}.await("groups?match="+user, http.StatusOK, hidden)
	for _, route := range []string{"map", "topics", "groups", "group?name=" + own} {
		if body := j.await(route, http.StatusOK, own, listed); strings.Contains(body, hidden) {
			t.Errorf("%s shows what is hidden: %s", route, body)
		}
	}
	j.wantValues("records?topic="+own, "v v v")
	j.await("topic?name="+listed, http.StatusOK, `"settings":[]`, `"readable":false`)
	for _, route := range []string{"records?topic=" + listed, "search?key=k&topic=" + listed, "topic?name=" + hidden, "group?name=" + hidden, "traffic", "events", "doctor"} {
		j.await(route, http.StatusForbidden, "_AUTHORIZATION_FAILED")
	}
	revoke(t, admin, acl.Filter{Principal: "User:" + user})
	j.await("records?topic="+own, http.StatusForbidden)
}

func TestConsoleChangesNothingAndObeysItsSettings(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1), withSetting("auto.create.topics.enable", "true"), withSetting("http.allowed.hosts", "proxy.example"))
	j, topic := consoleJSON{c: c, host: "proxy.example"}, c.createTopic(1, 1)
	c.send(c.producer(), topic, "a")
	j.wantValues("records?topic="+topic, "a")
	for _, route := range []string{"records?topic=none", "search?key=k&topic=none", "topic?name=none", "group?name=none"} {
		j.await(route, http.StatusNotFound)
	}
	j.await("groups", http.StatusOK, `{"groups":[],"total":0`)
	j.await("doctor", http.StatusOK)
	j.await("topics?internal=1", http.StatusOK, `"total":1,`)
	consoleJSON{c: c, host: "other.example"}.await("map", http.StatusForbidden, "http.allowed.hosts")
	if _, header, _ := j.ask("/"); header.Get("Location") != "/console/" || c.ConsoleURL() != "http://"+c.node(1).HTTP+"/console/" {
		t.Errorf("/ leads to %q, and the address is %s", header.Get("Location"), c.ConsoleURL())
	}

	off := startCluster(t, withBrokers(1), withControllers(1), withSetting("http.console.enable", "false"))
	if (consoleJSON{c: off}).await("map", http.StatusNotFound); off.ConsoleURL() != "" {
		t.Errorf("a console that is off has the address %s", off.ConsoleURL())
	}
}

func TestConsoleAnswersWhileABrokerIsDead(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(2), withControllers(1))
	j := consoleJSON{c: c}
	for name, placement := range map[string][][]client.BrokerID{"orders": {{1}, {2}}, "copied": {{2, 1}}} {
		_, err := c.client().Admin().CreateTopic(testContext(t), client.NewTopic{Name: name, Placement: placement})
		must(t, err)
	}
	c.awaitISR("copied", 2)
	_, err := c.producer().Send(testContext(t), client.Record{Topic: "orders", Key: []byte("k"), Value: []byte("kept"), Partition: client.InPartition(0)})
	must(t, err)
	var before struct{ Tag string }
	must(t, json.Unmarshal([]byte(j.await("map", http.StatusOK, `"orders"`)), &before))

	c.kill(2)
	j.await("map?after="+before.Tag, http.StatusOK, `"id":2,"state":"fenced"`, `"leader":1,"replicas":[2,1],"isr":[1]`, `"health":"offline"`)
	j.await("events?kind=election&topic=copied", http.StatusOK, `"partition":0,"oldLeader":2,"leader":1,`)
	j.await("doctor", http.StatusOK, `"severity":"critical"`, "orders")
	j.await("topic?name=orders", http.StatusOK, `"start":"0","end":"1"`, "orders/1 has no leader")
	j.await("records?topic=orders", http.StatusOK, `"kept"`, "orders/1 has no leader")
	j.await("search?topic=orders&key=k", http.StatusOK, `"kept"`, "orders/1 has no leader")
}
