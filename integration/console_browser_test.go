package integration

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

// markup would make elements, run a script and ask for an address if a page took it for HTML.
func markup(name string) string {
	return `"'></td><img class=injected src=/injected onerror="document.title='ran'"><b class=injected>` + name + `</b>&amp;`
}

func TestTheConsoleInABrowser(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	c := startCluster(t, withControllers(1))
	topic := c.createTopic(1, 3)
	c.awaitISR(topic, 3)
	leader, followers := c.roles(topic)
	server := followers[0]
	origin := "http://" + c.node(server).HTTP + "/"
	visit := func(page string) { b.open(origin + "console/#/" + page) }
	expectOnlyText := func() {
		t.Helper()
		var injected int
		b.evaluate(&injected, `return document.querySelectorAll(".injected").length`)
		if injected > 0 {
			t.Fatalf("a user's text became %d elements in:\n%s", injected, b.text("body"))
		}
	}

	key, value, header, headerValue, group := markup("key"), markup("value"), markup("name"), markup("header"), markup("group")
	const order = `{"id":12345678901234567891,"items":[]}`
	written := time.Now().Add(-time.Hour)
	producer := c.producer()
	for i, r := range []client.Record{
		{Key: []byte("first"), Value: []byte(order)},
		{Key: []byte(key), Value: []byte(value), Headers: []client.Header{{Key: header, Value: []byte(headerValue)}}},
		{Key: []byte("last"), Value: []byte{0, 0xff}},
	} {
		r.Topic, r.Time = topic, written.Add(time.Duration(i)*time.Minute)
		_, err := producer.Send(testContext(t), r)
		must(t, err)
	}
	_, err := c.client().Admin().ResetGroup(testContext(t), group, client.GroupReset{Topic: topic, To: client.Earliest()})
	must(t, err)

	t.Log("the map leads to records, by keyboard alone")
	b.open(origin)
	b.await(".cards", "Broker 1", "Broker 2", "Broker 3", "active")
	b.press(".map", keyHome)
	b.await(".readout", topic+"/0", "healthy")
	b.press(".map", keyEnter)
	b.await("main", "3 records", order, key, value, "hex 00 ff")
	expectOnlyText()

	t.Log("a record is found by its key")
	b.click("option[value=key]")
	b.press("input[name=key]", key+keyEnter)
	b.await("h2", "1 record")
	b.click("tbody a")
	b.await("pre, td", key, value, header, headerValue)
	expectOnlyText()

	t.Log("and by its offset or time, at an address that can be shared")
	visit("records?partition=0&by=offset&offset=2&topic=" + topic)
	b.await("main", "1 record", "hex 00 ff")
	visit(fmt.Sprintf("records?by=time&time=%d&topic=%s", written.Add(time.Second).UnixMilli(), topic))
	b.await("main", "2 records", value)
	visit("record?partition=0&offset=0&topic=" + topic)
	b.await("pre", `"id": 12345678901234567891,`)

	t.Log("every other page shows what it is for")
	for _, page := range []struct {
		address string
		shows   []string
	}{
		{"groups", []string{group, topic}},
		{"group?name=" + url.QueryEscape(group), []string{group, topic + "/0", "Nobody is reading."}},
		{"topics", []string{topic}},
		{"topic?name=" + topic, []string{topic + "/0", "min.insync.replicas", group}},
		{"topic?name=" + url.QueryEscape(value), []string{value}},
		{"nodes", []string{c.node(leader).GRPC, c.node(leader).Kafka, "free"}},
	} {
		visit(page.address)
		b.await("main", page.shows...)
		expectOnlyText()
	}

	t.Log("a killed broker is seen without a reload")
	picture := func() (pixels string) {
		b.evaluate(&pixels, `return document.querySelector(".map canvas").toDataURL()`)
		return pixels
	}
	visit("partitions")
	b.press(".map", keyHome)
	b.await(".readout", "3 in sync, minimum")
	before := picture()
	c.kill(leader)
	b.await(fmt.Sprintf(".card[data-broker='%d']", leader), "down", "leads 0")
	b.await("#status", "1 broker down")
	b.await(".readout", "under-replicated", "2 in sync, minimum")
	b.await(".readout .chip.behind", fmt.Sprint(leader))
	b.await(".readout .chip.leader", fmt.Sprint(c.partition(topic, 0).Leader))
	if picture() == before {
		t.Error("the map is drawn as it was before")
	}
	visit("events?kind=election&topic=" + topic)
	b.await("tbody", topic+"/0", fmt.Sprintf("%d → ", leader))
	visit("doctor")
	b.await(".findings", fmt.Sprintf("broker %d at", leader))

	t.Log("so is the loss of the broker that serves the page, and its return")
	visit("partitions")
	c.start(leader)
	c.awaitISR(topic, 3)
	b.await("#status", "All in sync")
	c.kill(server)
	b.await("#banner", fmt.Sprintf("Broker %d, which serves this page, does not answer.", server))
	c.start(server)
	b.await("#status", "All in sync")
	c.createTopic(2, 1)
	b.await(".summary", "3 partitions")

	requests := b.requests()
	if !slices.Contains(requests, origin+"console/api/cluster") {
		t.Errorf("the browser's log of requests lacks the console's own: %q", requests)
	}
	for _, request := range requests {
		if !strings.HasPrefix(request, origin) || strings.HasPrefix(request, origin+"injected") {
			t.Errorf("the console asked for %s", request)
		}
	}
	// An exception or a breach of the content security policy. Requests do fail while the broker is down.
	for _, entry := range b.log("browser") {
		if entry.Level == "SEVERE" && entry.Source != "network" {
			t.Errorf("the browser reports: %s", entry.Message)
		}
	}
}
