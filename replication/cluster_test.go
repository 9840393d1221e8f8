package replication

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/internal/buffer"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

// cluster is three brokers that share one partition, led by broker 1. Nothing moves unless a test moves it.
type cluster struct {
	*metadatatest.Cluster
	t       testing.TB
	now     time.Time
	tp      id.TopicPartition
	brokers map[id.Node]*testBroker
	streams map[[2]id.Node]*Feed // by follower and leader
}

type testBroker struct {
	*Set
	mem   *vfs.Mem
	hook  vfs.Hook
	tasks []func(func() time.Time)
}

func newCluster(t testing.TB, settings ...string) *cluster {
	c := &cluster{
		Cluster: metadatatest.New(1, 2, 3), t: t, now: time.Unix(1_700_000_000, 0),
		brokers: map[id.Node]*testBroker{}, streams: map[[2]id.Node]*Feed{},
	}
	c.tp.Topic = c.CreateTopic("orders", 1, 3, settings...).ID
	for node := id.Node(1); node <= 3; node++ {
		c.start(node, vfs.NewMem())
	}
	c.tell(1, 2, 3)
	return c
}

// start runs a broker as the process that the metadata names.
func (c *cluster) start(node id.Node, mem *vfs.Mem) {
	b := &testBroker{mem: mem}
	logger := slog.New(slog.DiscardHandler)
	store, err := storage.Open(vfs.Inject(mem, func(op vfs.Op) error {
		if b.hook == nil {
			return nil
		}
		return b.hook(op)
	}), "/", storage.Options{Logger: logger})
	c.must(err)
	b.Set = NewSet(c.now, Config{
		Node: node, Process: c.Image().Broker(node).Process, Store: store, Logger: logger,
		Spawn:          func(task func(func() time.Time)) { b.tasks = append(b.tasks, task) },
		SessionTimeout: 3 * time.Second, MaxLag: 10 * time.Second, DiskTimeout: 5 * time.Second,
		CheckpointInterval: 0, TailBytes: 1 << 20, ScrubBytesPerSecond: 1 << 20, CompactionKeyBytes: 1 << 20,
	})
	b.ControllerHeard(c.now)
	c.brokers[node] = b
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) clock() time.Time { return c.now }

func (c *cluster) replica(node id.Node) *Replica { return c.brokers[node].Replica(c.tp) }

// tell gives brokers the latest metadata.
func (c *cluster) tell(nodes ...id.Node) {
	for _, node := range nodes {
		c.brokers[node].Apply(c.now, c.Image())
	}
}

// reregister gives a running broker a new broker epoch.
func (c *cluster) reregister(node id.Node) {
	process := c.Image().Broker(node).Process
	c.Register(node, func(b *metadata.Broker) { b.Process = process })
}

// pass lets time go by on every broker, with the controller in reach or not.
func (c *cluster) pass(d time.Duration, controller bool) {
	for end := c.now.Add(d); c.now.Before(end); {
		c.now = c.now.Add(TickInterval)
		for _, b := range c.brokers {
			b.Tick(c.now)
			if controller {
				b.ControllerHeard(c.now)
			}
		}
	}
}

func (c *cluster) runTasks(nodes ...id.Node) {
	for _, node := range nodes {
		for b := c.brokers[node]; len(b.tasks) > 0; {
			task := b.tasks[0]
			b.tasks = b.tasks[1:]
			task(c.clock)
		}
	}
}

// connect opens a new stream, and leaves the old one as a connection that the leader has not seen end.
func (c *cluster) connect(follower, leader id.Node) {
	c.brokers[follower].fetcher(leader).Open(c.now)
	c.streams[[2]id.Node{follower, leader}] = c.brokers[leader].NewFeed()
}

// up carries a follower's messages to a leader, and reports whether there were any.
func (c *cluster) up(follower, leader id.Node) (moved bool, err error) {
	if c.streams[[2]id.Node{follower, leader}] == nil {
		c.connect(follower, leader)
	}
	req, err := c.brokers[follower].fetcher(leader).Next()
	if req == nil {
		return false, err
	}
	return true, c.streams[[2]id.Node{follower, leader}].Receive(c.now, proto.CloneOf(req))
}

// down carries a leader's next message to a follower.
func (c *cluster) down(follower, leader id.Node) (moved bool, err error) {
	out, err := c.streams[[2]id.Node{follower, leader}].Next(c.now)
	if out == nil {
		return false, err
	}
	data := out.Batches.AppendTo(nil)
	out.Batches.Release()
	return true, c.brokers[follower].fetcher(leader).Receive(c.now, &out.Response, func(size int) (s buffer.Slice, _ error) {
		s.Data, data = data[:size], data[size:]
		return s, nil
	})
}

// fetch runs the streams from followers to a leader until they are quiet.
func (c *cluster) fetch(leader id.Node, followers ...id.Node) {
	c.t.Helper()
	for _, follower := range followers {
		for round := 0; ; round++ {
			sent, err := c.up(follower, leader)
			c.must(err)
			received, err := c.down(follower, leader)
			c.must(err)
			if !sent && !received {
				break
			}
			if round == 100 {
				c.t.Fatalf("broker %d never comes to agree with broker %d", follower, leader)
			}
		}
	}
}

// result is a write's answer. It holds errWaiting until there is one.
type result struct {
	Written
	err error
}

var errWaiting = errors.New("still waiting")

func (r *result) Answer(err error) { r.err = err }

func batchOf(values ...string) record.Batch {
	var records []record.Record
	for _, v := range values {
		records = append(records, record.Record{Timestamp: 1000, Value: []byte(v)})
	}
	return record.Build(records...)
}

func idempotent(sequence record.Sequence, values ...string) record.Batch {
	b := batchOf(values...)
	b.SetProducer(7, 0, sequence, false)
	return b
}

func (c *cluster) append(node id.Node, commit bool, b record.Batch) *result {
	return c.submit(node, Write{Batch: b, Commit: commit})
}

func (c *cluster) submit(node id.Node, w Write) *result {
	owner, r := buffer.Get(len(w.Batch)), &result{err: errWaiting}
	defer owner.Release()
	copy(owner.Bytes(), w.Batch)
	w.Batch, w.Owner, w.Deadline, w.Waiter = owner.Bytes(), owner, c.now.Add(time.Minute), r
	written, err := c.replica(node).Append(c.now, w)
	if r.Written = written; err != nil {
		r.err = err
	}
	return r
}

func (c *cluster) writeAll(node id.Node, values ...string) *result {
	return c.append(node, true, batchOf(values...))
}

func (c *cluster) writeOne(node id.Node, values ...string) *result {
	return c.append(node, false, batchOf(values...))
}

func (c *cluster) expect(r *result, want error) {
	c.t.Helper()
	if !errors.Is(r.err, want) {
		c.t.Fatalf("the write's result is %v, want %v", r.err, want)
	}
}

func (c *cluster) values(data []byte) string {
	var values []string
	for len(data) > 0 {
		b, rest, err := record.Next(data)
		c.must(err)
		for r, err := range b.Records() {
			c.must(err)
			switch {
			case b.Control():
				values = append(values, "marker")
			case r.Value == nil:
				values = append(values, "tombstone")
			default:
				values = append(values, string(r.Value))
			}
		}
		data = rest
	}
	return strings.Join(values, " ")
}

// expectLog checks all that the brokers' logs hold, committed or not.
func (c *cluster) expectLog(want string, nodes ...id.Node) {
	c.t.Helper()
	for _, node := range nodes {
		var data []byte
		for log, from := c.replica(node).log, c.replica(node).log.Start(); from < log.End(); {
			part, next, err := log.Read(from, log.End(), 1<<20, true)
			c.must(err)
			data, from = append(data, part.Data...), next
		}
		if got := c.values(data); got != want {
			c.t.Fatalf("broker %d holds %q, want %q", node, got, want)
		}
	}
}

func (c *cluster) read(node id.Node, from record.Offset) (string, error) {
	got, err := c.replica(node).Read(c.now, record.NoLeaderEpoch, from, Limit{Bytes: 1 << 20, AtLeastOne: true}, nil)
	defer got.Batches.Release()
	return c.values(got.Batches.AppendTo(nil)), err
}

func (c *cluster) expectVisible(node id.Node, want string) {
	c.t.Helper()
	if got, err := c.read(node, 0); got != want || err != nil {
		c.t.Fatalf("a reader gets %q and %v, want %q", got, err, want)
	}
}

// expectProposal checks the ISR that a broker now asks the controller for; none if want is empty.
func (c *cluster) expectProposal(node id.Node, want ...id.Node) {
	c.t.Helper()
	var got []id.Node
	c.brokers[node].RepeatRequests()
	for _, p := range c.brokers[node].Requests(c.now).GetProposals() {
		for _, m := range p.GetIsr() {
			got = append(got, id.Node(m.GetNode()))
		}
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("broker %d proposes the ISR %v, want %v", node, got, want)
	}
}
