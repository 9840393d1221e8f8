package redisstore_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/client/redisstore"
)

// startRedis runs a server of the test's own, on a Unix socket.
func startRedis(t *testing.T) *redis.Client {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("CI") == "" {
		t.Skip("redis-server is not installed")
	}
	dir, err := os.MkdirTemp("", "redis") //nolint:usetesting // the test's own folder may be too long for a socket's path
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "s")
	server := exec.CommandContext(t.Context(), "redis-server", "--port", "0", "--unixsocket", socket, "--dir", dir, "--save", "")
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	// A script that timed out would be run again, and so claim twice.
	connection := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, DialTimeout: time.Minute, ReadTimeout: time.Minute})
	t.Cleanup(func() { _ = connection.Close() })
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		// The socket's file is there before the server listens.
		if probe, err := net.Dial("unix", socket); err == nil {
			must(t, probe.Close())
			return connection
		} else if time.Now().After(deadline) {
			t.Fatalf("redis-server has not started: %v", err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

var partitions = []client.TopicPartition{{Topic: "orders", Partition: 0}, {Topic: "orders", Partition: 1}}

func TestFormerOwnerCannotOverwriteItsSuccessor(t *testing.T) {
	store := redisstore.New(startRedis(t), "sluice")
	claim := func(group string, partitions ...client.TopicPartition) []client.Checkpoint {
		checkpoints, err := store.Claim(t.Context(), group, partitions)
		must(t, err)
		return checkpoints
	}
	save := func(checkpoints []client.Checkpoint, offset client.Offset) []client.TopicPartition {
		for i := range checkpoints {
			checkpoints[i].Offset, checkpoints[i].LeaderEpoch, checkpoints[i].TopicID = offset, 3, client.TopicID{9}
		}
		fenced, err := store.Save(t.Context(), "g", checkpoints)
		must(t, err)
		return fenced
	}
	const large = 1<<60 + 1

	former := claim("g", partitions...)
	equal(t, former[1], client.Checkpoint{TopicPartition: partitions[1], Offset: client.NoOffset, LeaderEpoch: -1, Owner: former[1].Owner})
	equal(t, len(save(former, large)), 0)

	successor := claim("g", partitions[1])
	equal(t, successor[0], client.Checkpoint{TopicPartition: partitions[1], TopicID: client.TopicID{9}, Offset: large, LeaderEpoch: 3, Owner: successor[0].Owner})
	equal(t, len(save(successor, large+10)), 0)
	equal(t, save(former, large+1), partitions[1:])

	last := claim("g", partitions...)
	equal(t, []client.Offset{last[0].Offset, last[1].Offset}, []client.Offset{large + 1, large + 10})
	equal(t, claim("other", partitions[0])[0].Offset, client.NoOffset)
}

func TestHashThatIsNotUnderstoodIsRefused(t *testing.T) {
	connection := startRedis(t)
	for want, fields := range map[string][]string{"format version 2": {"version", "2"}, "no valid offset": {"version", "1", "offset", "soon"}} {
		must(t, connection.HSet(t.Context(), "sluice:orders:0:g", fields).Err())
		if _, err := redisstore.New(connection, "sluice").Claim(t.Context(), "g", partitions); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
