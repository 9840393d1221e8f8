package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// footprint is what a process holds.
type footprint struct{ files, segments, goroutines, heap int } // files leaves out the open segments

// footprintSlack allows for gossip connections, which are made as needed, and for maps that keep
// their size. A leak of one file, one goroutine or a kilobyte or two for each connection, topic or election is more.
var footprintSlack = footprint{files: 10, goroutines: 25, heap: 1 << 20}

// footprintPause comes between two looks, each of which costs the node two collections.
const footprintPause = 250 * time.Millisecond

var (
	goroutineTotal = regexp.MustCompile(`goroutine profile: total (\d+)`)
	heapInUse      = regexp.MustCompile(`# HeapAlloc = (\d+)`)
)

func (c *cluster) footprint(n devcluster.Node) footprint {
	c.t.Helper()
	profile := func(name string, figure *regexp.Regexp) int {
		response, err := http.Get("http://" + n.HTTP + "/debug/pprof/" + name)
		must(c.t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		must(c.t, err)
		value, err := strconv.Atoi(string(figure.FindSubmatch(text)[1]))
		must(c.t, err)
		return value
	}
	profile("heap?debug=1&gc=1", heapInUse) // pools are emptied by the second collection
	f := footprint{goroutines: profile("goroutine?debug=1", goroutineTotal), heap: profile("heap?debug=1&gc=1", heapInUse)}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", n.PID)) // none on macOS
	for _, descriptor := range descriptors {
		if path, _ := os.Readlink(descriptor); strings.HasSuffix(path, ".log") { // that of a deleted file does not end so
			f.segments++
		} else {
			f.files++
		}
	}
	return f
}

// faultsRepeat calls do for each number below count, a few at a time.
func faultsRepeat(t *testing.T, count int, do func(context.Context, int) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(32)
	for i := range count {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			return do(ctx, i)
		})
	}
	must(t, group.Wait())
}

func TestFaultsAThousandOfEverythingLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	thousand, partitions := 1000, 375
	if underRaceDetector() { // which is after races here, and makes each step cost several times as much
		thousand, partitions = 100, 36
	}
	c := startFaultCluster(t, withControllers(1), withoutRebalancing(), withSetting("http.pprof.enable", "true"),
		withSetting("log.tail.cache.bytes", "1048576"), withSetting("log.scrub.bytes.per.second", "0"))
	topic := c.createTopic(partitions, 3)
	admin, p := c.client(client.WithConnectTimeout(patience)).Admin(), c.producer()
	write := func(ctx context.Context, p *client.Producer, topic string, partition int) error {
		_, err := p.Send(ctx, client.Record{Topic: topic, Partition: client.InPartition(client.Partition(partition)), Value: []byte("x")})
		return err
	}
	faultsRepeat(t, partitions, func(ctx context.Context, i int) error { return write(ctx, p, topic, i) })
	before := map[id.Node]footprint{}
	for _, n := range c.Nodes() {
		before[n.ID] = c.footprint(n)
	}

	// Broker 3 hands over a third of the partitions, and is given them back. The others are the ones to watch.
	for elections := 0; elections < thousand; {
		c.stop(3)
		c.start(3)
		var all []client.PartitionDescription
		eventually(t, func() error { // with the one client, since each new one would stay connected
			described, err := admin.DescribeTopic(testContext(t), topic)
			if all = described.Partitions; slices.ContainsFunc(all, func(p client.PartitionDescription) bool { return len(p.ISR) < 3 }) {
				return errors.New("broker 3 is not back in sync")
			}
			return err
		})
		moved := slices.DeleteFunc(all, func(p client.PartitionDescription) bool { return p.Replicas[0] != 3 })
		faultsRepeat(t, len(moved), func(ctx context.Context, i int) error {
			_, err := admin.ElectLeader(ctx, client.TopicPartition{Topic: topic, Partition: moved[i].Partition}, client.Election{})
			return err
		})
		elections += 2 * len(moved)
	}
	faultsRepeat(t, thousand, func(ctx context.Context, i int) error {
		n := c.node(id.Node(1 + i%3))
		for _, address := range []string{n.Kafka, n.Peer, n.HTTP} { // each left in the middle of a request
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			if _, err = conn.Write([]byte{0, 0, 1, 0, 0}); err != nil {
				return errors.Join(err, conn.Close())
			}
			if err := conn.Close(); err != nil {
				return err
			}
		}
		sdk, err := client.New(client.WithBrokers(n.GRPC), client.WithConnectTimeout(patience))
		if err != nil {
			return err
		}
		defer sdk.Close()
		name := "passing-" + strconv.Itoa(i)
		if _, err := sdk.Admin().CreateTopic(ctx, client.NewTopic{Name: name, Partitions: 1, Replicas: 2}); err != nil {
			return err
		}
		passing, err := sdk.NewProducer(client.WithAutoCreate(false))
		if err != nil {
			return err
		}
		reader, err := sdk.NewReader()
		if err != nil {
			return err
		}
		if err := errors.Join(write(ctx, passing, name, 0), reader.Assign(ctx, name, client.Earliest())); err != nil {
			return err
		}
		if _, err := reader.Poll(ctx); err != nil {
			return err
		}
		return sdk.Admin().DeleteTopic(ctx, name)
	})

	for _, n := range c.Nodes() {
		was, now := before[n.ID], footprint{}
		eventually(t, func() error {
			time.Sleep(footprintPause)
			now = c.footprint(n)
			if now.segments > 0 || now.files > was.files+footprintSlack.files ||
				now.goroutines > was.goroutines+footprintSlack.goroutines || now.heap > was.heap+footprintSlack.heap {
				return fmt.Errorf("%s went from %+v to %+v", n, was, now)
			}
			return nil
		})
		t.Logf("%s went from %+v to %+v", n, was, now)
	}
}
