package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
)

// cliJSON returns what a command that succeeded has printed.
func cliJSON[T any](t *testing.T, o outcome) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(o.expect(t, 0).stdout), &value))
	return value
}

func cliExpectStdout(t *testing.T, o outcome, want string) {
	t.Helper()
	if o.expect(t, 0); o.stdout != want {
		t.Fatalf("printed %q, want %q", o.stdout, want)
	}
}

// cliProgram prepares a command that talks to c.
func cliProgram(t *testing.T, c *cluster, args ...string) *program {
	return newProgram(t, append(args, "--brokers", strings.Join(c.GRPCAddresses(), ","))...)
}

func cliPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer
}

type cliDescription struct {
	Name, ID   string
	Settings   map[string]string
	Overrides  []string
	Partitions []struct {
		Partition, Leader, LeaderEpoch int
		Replicas, ISR                  []int
		StartOffset, EndOffset         int
	}
}

func TestCLIManagesATopic(t *testing.T) {
	t.Parallel()
	c, topic := sharedCluster(t), topicName(t)
	cliExpectStdout(t, c.sluice("", "topic", "create", topic, "--partitions", "2", "--replicas", "3", "--set", "cleanup.policy=delete,compact"), "")
	c.awaitBrokersAgree()
	c.sluice("", "topic", "create", topic).expect(t, 1, "TOPIC_ALREADY_EXISTS", "--if-not-exists")
	c.sluice("", "topic", "create", topic, "--if-not-exists").expect(t, 0, "exists already, with 2 partitions")
	c.sluice("a\nb\n", "produce", topic, "--partition", "1", "--key", "k").expect(t, 0, "Wrote 2 records")

	c.sluice("", "topic", "alter", topic, "--partitions", "9", "--set", "retention.m=5").expect(t, 1, "INVALID_CONFIG", "retention.ms")
	c.sluice("", "topic", "alter", topic, "--partitions", "3", "--set", "retention.bytes=9000000", "--reset", "cleanup.policy").expect(t, 0)
	c.awaitBrokersAgree()
	eventually(t, func() error { // a slow leader's offsets are left out
		d := cliJSON[cliDescription](t, c.sluice("", "topic", "describe", topic, "-o", "json"))
		if len(d.Partitions) != 3 || d.Partitions[1].EndOffset != 2 || len(d.Partitions[1].ISR) != 3 ||
			d.Settings["cleanup.policy"] != "delete" || !slices.Equal(d.Overrides, []string{"retention.bytes"}) {
			return fmt.Errorf("got %+v", d)
		}
		return nil
	})
	eventually(t, func() error { // a completion offers nothing after a second
		if offered := c.sluice("", "__complete", "consume", topic).expect(t, 0).stdout; offered != topic+"\n:4\n" {
			return fmt.Errorf("the completion is %q", offered)
		}
		return nil
	})
	if listed := c.sluice("", "topic", "list").expect(t, 0).stdout; !strings.Contains(listed, topic+" ") {
		t.Errorf("no %s in\n%s", topic, listed)
	}

	c.sluice("", "topic", "delete", topic).expect(t, 0)
	c.awaitBrokersAgree()
	c.sluice("", "topic", "delete", topic).expect(t, 1, "UNKNOWN_TOPIC_OR_PARTITION")
	c.sluice("", "topic", "delete", topic, "--if-exists").expect(t, 0)
}

func TestCLICopiesATopicExactly(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	from, to, producer := c.createTopic(3, 3), c.createTopic(3, 3), c.producer()
	values := [][]byte{nil, {}, {0xff, 0, '\n'}, []byte("null"), []byte(`{"base64":"AA=="}`), []byte("\uFEFFé\x1b\r\n")}
	for i, value := range values {
		other := values[(i+1)%len(values)]
		_, err := producer.Send(testContext(t), client.Record{
			Topic: from, Partition: client.InPartition(client.Partition(i % 3)), Time: time.UnixMilli(int64(i)), Key: other, Value: value,
			Headers: []client.Header{{Key: "z", Value: value}, {Key: "a", Value: other}, {Key: "z", Value: other}},
		})
		must(t, err)
	}
	envelopes := c.sluice("", "consume", from, "--until-end", "-o", "json").expect(t, 0).stdout
	c.sluice(envelopes, "produce", to, "--format", "json", "--compression", "zstd").expect(t, 0, "Wrote 6 records")

	read := func(topic string) []client.Message {
		messages := c.readAll(topic)
		for i := range messages {
			messages[i].Topic = ""
		}
		slices.SortFunc(messages, func(a, b client.Message) int { return a.Time.Compare(b.Time) })
		return messages
	}
	if got, want := read(to), read(from); len(got) != len(values) || !reflect.DeepEqual(got, want) {
		t.Errorf("the copy is\n%+v\nand the original\n%+v", got, want)
	}
}

func TestCLIConsumesFromAnyPosition(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(2, 3)
	c.sluice("old\n", "produce", topic, "--partition", "1", "--timestamp", time.Now().Add(-time.Hour).Format(time.RFC3339)).expect(t, 0)
	c.sluice("\x1b[2J\xff\n\nnew\n", "produce", topic, "--partition", "1").expect(t, 0)
	const recent = "\x1b[2J\xff\n\nnew\n"
	for flags, want := range map[string]string{
		"--until-end":                             "old\n" + recent,
		"--count 1":                               "old\n",
		"--until-end --from latest":               "",
		"--until-end --from 30m":                  recent,
		"--until-end --from 2000-01-01T00:00:00Z": "old\n" + recent,
		"--until-end --from 3 --partition 1":      "new\n",
		"--until-end --partition 0":               "",
	} {
		cliExpectStdout(t, c.sluice("", append([]string{"consume", topic}, strings.Fields(flags)...)...), want)
	}
	c.sluice("", "consume", topic, "--from", "9").expect(t, 1, "OFFSET_OUT_OF_RANGE")
	c.sluice("", "consume", topic+"-typo").expect(t, 1, "UNKNOWN_TOPIC_OR_PARTITION")
}

func TestCLIPassesSlowRecordsOnAtOnce(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(1, 3)
	producer, consumer := cliProgram(t, c, "produce", topic), cliProgram(t, c, "consume", topic)
	input, typist := cliPipe(t)
	screen, output := cliPipe(t)
	producer.Stdin, consumer.Stdout = input, output
	producer.start()
	consumer.start()
	must(t, screen.SetReadDeadline(time.Now().Add(patience)))
	lines := bufio.NewReader(screen)
	for _, line := range []string{"one\n", "two\n"} {
		_, err := io.WriteString(typist, line)
		must(t, err)
		if got, err := lines.ReadString('\n'); got != line {
			t.Fatalf("read %q, %v; want %q", got, err, line)
		}
	}

	must(t, screen.Close())
	if o := consumer.wait().expect(t, 0); o.stderr != "" {
		t.Errorf("a closed pipe gave %q", o.stderr)
	}
	must(t, producer.Process.Signal(os.Interrupt))
	producer.wait().expect(t, 1, "interrupted", "2 records were already written")
}

func TestCLIInterruptFailsOnlyABoundedConsume(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(1, 3)
	c.sluice("one\n", "produce", topic).expect(t, 0)
	for status, args := range [][]string{{"consume", topic}, {"consume", topic, "--count", "2"}} {
		consumer := cliProgram(t, c, args...).start()
		eventually(t, func() error {
			if got := consumer.stdout.String(); got != "one\n" {
				return fmt.Errorf("printed %q", got)
			}
			return nil
		})
		must(t, consumer.Process.Signal(os.Interrupt))
		consumer.wait().expect(t, status)
	}
}

func TestCLISaysWhereBadInputStoppedIt(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(1, 3)
	const start = "Guests\r\n\r\nid;name\r\n1;Ann\r\n2;Bo\r\n"
	args := []string{"produce", topic, "--format", "csv", "--value-field", "name"}
	c.sluice(start+"3;Cy;x\r\n4;Di", args...).expect(t, 1, "line 6", "2 records were already written", "--skip 2")
	c.expectValues(topic, "Ann", "Bo")
	c.sluice(start+"3;Cy\r\n4;Di", append(args, "--skip", "2")...).expect(t, 0, "Wrote 2 records")
	c.expectValues(topic, "Ann", "Bo", "Cy", "Di")
}

func TestCLIJournalsAndReplaysWhatFailed(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	small, roomy, journal := c.createTopic(1, 3, "max.message.bytes=500"), c.createTopic(1, 3), filepath.Join(t.TempDir(), "failed")
	large := strings.Repeat("x", 600)
	input := "a\n" + large + "\nb\n"
	c.sluice(input, "produce", small).expect(t, 1, "MESSAGE_TOO_LARGE", "1 record written, 1 certainly not written, 0 unknown", "after line 2")
	o := c.sluice(input, "produce", small, "--failure-journal", journal, "-o", "json").expect(t, 1, "--replay")
	if want := `{"written":2,"notWritten":1,"unknown":0,"complete":false}` + "\n"; o.stdout != want {
		t.Errorf("printed %q, want %q", o.stdout, want)
	}
	c.expectValues(small, "a", "a", "b")
	c.sluice("", "produce", "--replay", journal, "--failure-journal", journal).expect(t, 2, "the same file")
	c.sluice("", "produce", "--replay", journal).expect(t, 1, "MESSAGE_TOO_LARGE")
	c.sluice("", "produce", roomy, "--replay", journal).expect(t, 0, "Wrote 1 record")
	c.expectValues(roomy, large)
}

func TestCLIBenchmarksAndCleansUp(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	type result struct {
		Topic          string
		Records, Bytes int
		Latency        struct {
			Of           string
			P50Ms, MaxMs float64
		}
	}
	for flags, latencyOf := range map[string]string{
		"produce --writers 3":        "acknowledgement",
		"produce --sync --writers 8": "acknowledgement",
		"consume":                    "poll",
		"consume --rate 2000":        "delivery",
	} {
		r := cliJSON[result](t, c.sluice("", strings.Fields("bench "+flags+" --count 200 --record-size 50 --partitions 2 -o json")...))
		if r.Records != 200 || r.Bytes != 10000 || r.Latency.Of != latencyOf || r.Latency.MaxMs <= 0 || r.Latency.MaxMs < r.Latency.P50Ms {
			t.Errorf("%s: got %+v", flags, r)
		}
		c.awaitBrokersAgree()
		c.sluice("", "topic", "delete", r.Topic).expect(t, 1, "UNKNOWN_TOPIC_OR_PARTITION")
	}
}
