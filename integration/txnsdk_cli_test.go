package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
)

const nothingVisible = "none of the records is visible"

// startLoading returns a load that has written its first line to the log, and waits for more.
func (c *cluster) startLoading(topic, line string, flags ...string) (*program, io.WriteCloser) {
	c.t.Helper()
	p := newProgram(c.t, append([]string{"produce", topic, "--transactional-id", topic, "--brokers", c.GRPCAddresses()[0]}, flags...)...)
	stdin, err := p.StdinPipe()
	must(c.t, err)
	p.start()
	_, err = fmt.Fprintln(stdin, line)
	must(c.t, err)
	eventually(c.t, func() error {
		if got := c.valuesSeen(topic, client.Earliest(), client.WithIsolation(client.ReadUncommitted)); !slices.Contains(got, line) {
			return fmt.Errorf("the log has only %q", got)
		}
		return nil
	})
	return p, stdin
}

func TestTxnSDKProduceLoadsAllOrNothing(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic := c.createTopic(1, 3, "max.message.bytes=1000")
	load := func(input string, flags ...string) outcome {
		return c.sluice(input, append([]string{"produce", topic, "--transactional-id", topic}, flags...)...)
	}
	load("a\nb\n").expect(t, 0, "Wrote 2 records to "+topic+", in one transaction.")
	load(strings.Repeat("1\n", 5000)+"{oops\n", "--format", "json").expect(t, 1, "line 5001", nothingVisible)
	failed := load("c\n"+strings.Repeat("x", 2000)+"\nd\n", "-o", "json").expect(t, 1, "MESSAGE_TOO_LARGE", "line 2 of standard input", nothingVisible)
	if want := `{"written":0,"notWritten":2,"unknown":0,"complete":false,"transaction":"aborted"}` + "\n"; failed.stdout != want {
		t.Errorf("got %s, want %s", failed.stdout, want)
	}
	load("", "--acks", "1").expect(t, 2, "acks is 1")

	interrupted, _ := c.startLoading(topic, "interrupted")
	must(t, interrupted.Process.Signal(os.Interrupt))
	interrupted.wait().expect(t, 1, "interrupted", nothingVisible)

	slow, stdin := c.startLoading(topic, "slow", "--transaction-timeout", "5s")
	c.awaitNothingOpen(topic)
	must(t, stdin.Close())
	slow.wait().expect(t, 1, nothingVisible, "--transaction-timeout")

	fenced, stdin := c.startLoading(topic, "fenced")
	if got, want := load("e\n", "-o", "json").expect(t, 0).stdout, `"complete":true,"transaction":"committed"`; !strings.Contains(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
	must(t, stdin.Close())
	fenced.wait().expect(t, 1, "PRODUCER_FENCED", nothingVisible)
	c.expectValues(topic, "a", "b", "e")
}

func TestTxnSDKCommandsShowAndEndAHold(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	topic, plain := c.createTopic(1, 3), c.producer()
	c.send(plain, topic, "before")
	tx := c.begin(c.transactor(topic), topic, "stuck")
	c.send(plain, topic, "behind")

	type hold struct {
		Topic                             string
		Partition, FirstOffset, EndOffset int
	}
	var list struct {
		Transactions []struct {
			TransactionalID, State        string
			ProducerID, OpenMs, TimeoutMs int
			Holds                         []hold
		}
	}
	must(t, json.Unmarshal([]byte(c.sluice("", "txn", "list", "--topic", topic, "-o", "json").expect(t, 0).stdout), &list))
	listed := list.Transactions
	if len(listed) != 1 || listed[0].TransactionalID != topic || listed[0].State != "Ongoing" || listed[0].OpenMs <= 0 ||
		listed[0].TimeoutMs != 60000 || !slices.Equal(listed[0].Holds, []hold{{topic, 0, 1, 3}}) {
		t.Fatalf("listed %+v", listed)
	}
	if got := c.sluice("", "txn", "describe", topic).expect(t, 0).stdout; !regexp.MustCompile(`(?s)Ongoing.*1m0s.*/0 +1 +3 +2\n`).MatchString(got) {
		t.Fatalf("described:\n%s", got)
	}
	c.sluice("", "txn", "abort", "--producer", fmt.Sprint(listed[0].ProducerID)).expect(t, 1, "is no orphan")
	c.expectValues(topic, "before")

	c.sluice("", "txn", "abort", topic).expect(t, 0, "Aborted")
	c.awaitNothingOpen(topic)
	c.expectValues(topic, "before", "behind")
	expectRemedy(t, tx.Commit(testContext(t)), client.RemedyRetry, false, nil)
	if got := c.sluice("", "txn", "list", "--topic", topic, "-o", "json").expect(t, 0).stdout; got != `{"transactions":[]}`+"\n" {
		t.Fatalf("listed %s", got)
	}
	c.sluice("", "txn", "abort", topic).expect(t, 1, "INVALID_TXN_STATE")
	c.sluice("", "txn", "describe", topic+"-other").expect(t, 1, "TRANSACTIONAL_ID_NOT_FOUND")
}

func TestTxnSDKAnOrphanIsFoundAndAborted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1))
	topic := c.createTopic(1, 1)
	c.begin(c.transactor("lost"), topic, "orphan")
	c.send(c.producer(), topic, "behind")
	c.kill(1)
	coordinators, err := filepath.Glob(filepath.Join(c.node(1).Dir, "logs", "*", "__transaction_state-*"))
	must(t, err)
	for _, dir := range coordinators {
		must(t, os.RemoveAll(dir))
	}
	c.start(1)
	c.awaitISR(topic, 1)

	row := regexp.MustCompile(`Orphaned +(\d+) .*` + regexp.QuoteMeta(topic+"/0")).FindStringSubmatch(c.sluice("", "txn", "list").expect(t, 0).stdout)
	if row == nil {
		t.Fatal("no orphan is listed")
	}
	c.expectValues(topic)
	c.sluice("", "txn", "abort", "--producer", row[1]).expect(t, 0, "Aborted")
	c.expectValues(topic, "behind")
}

func TestTxnSDKACopyKeepsAMissingTimestamp(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	original, copied, p := c.createTopic(1, 3), c.createTopic(1, 3), c.producer()
	must(t, p.Post(ctx, client.Record{Topic: original, Value: []byte("untimed"), Untimed: true}))
	must(t, p.Post(ctx, client.Record{Topic: original, Value: []byte("timed")}))
	must(t, p.Flush(ctx))
	dump := func(topic string) string {
		return c.sluice("", "consume", topic, "--until-end", "-o", "json").expect(t, 0).stdout
	}
	want := dump(original)
	c.sluice(want, "produce", copied, "--format", "json").expect(t, 0)
	if got := strings.ReplaceAll(dump(copied), copied, original); got != want || strings.Count(got, `"timestamp":-1,`) != 1 {
		t.Fatalf("the copy has\n%swant, with one record untimed,\n%s", got, want)
	}
}
