package chaos

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/chaos/workload"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/record"
)

func TestThePromiseFollowsTheSettings(t *testing.T) {
	for want, settings := range map[schedule.Promise]map[string]string{
		{Losses: 1}:               {"flush.messages": "2"},
		{Losses: 1, Synced: true}: {"flush.messages": "1"},
		{Losses: 0, Synced: true}: {"log.flush.interval.messages": "1", "min.insync.replicas": "1"},
		{Losses: 2}:               {"min.insync.replicas": "9"},
	} {
		if got := (Options{Settings: settings}).promise(); got != want {
			t.Errorf("%v promises %+v, want %+v", settings, got, want)
		}
	}
}

func TestALossCountsUntilItIsRepaired(t *testing.T) {
	in := &injector{promise: schedule.Promise{Losses: 1}}
	first := &loss{risk: schedule.Records}
	got := []bool{in.admit(first), in.admit(&loss{risk: schedule.Records}), in.admit(&loss{risk: schedule.Votes}), in.admit(&loss{risk: schedule.Votes})}
	in.forget(first)
	got = append(got, in.admit(&loss{risk: schedule.Records}))
	if want := []bool{true, false, true, false, true}; !slices.Equal(got, want) {
		t.Errorf("admitted %v, want %v", got, want)
	}
}

func TestAStepFindsWhoHasItsRole(t *testing.T) {
	var nodes []devcluster.Node
	for _, n := range []id.Node{1, 2, 3} {
		nodes = append(nodes, devcluster.Node{ID: n, Role: id.RoleBroker}, devcluster.Node{ID: 100 + n, Role: id.RoleController})
	}
	led := func(leader id.Node) []history.Leadership {
		return []history.Leadership{{Leader: leader, Replicas: []id.Node{1, 2, 3}}}
	}
	for target, want := range map[schedule.Target][]id.Node{
		schedule.Leader: {2}, schedule.Follower: {1, 3}, schedule.Coordinator: {3}, schedule.AllBrokers: {1, 2, 3},
		schedule.ActiveController: {102}, schedule.StandbyController: {101, 103},
	} {
		var hit []id.Node
		for seed := range uint64(20) {
			m := aim(schedule.Step{Target: target, Seed: seed}, nodes, history.View{Controller: 102, Partitions: led(2)}, led(3))
			hit = append(hit, idsOf(m.nodes)...)
		}
		if slices.Sort(hit); !slices.Equal(slices.Compact(hit), want) {
			t.Errorf("%s hit %v, want %v", target, hit, want)
		}
	}
	if m := aim(schedule.Step{Target: schedule.Leader}, nodes, history.View{Partitions: led(id.NoNode)}, nil); len(m.nodes) > 0 {
		t.Errorf("with no leader, it hit %s", m.text)
	}
}

func TestInspectFindsCrashesAndDamagedReplicas(t *testing.T) {
	write := func(path string, data []byte) {
		t.Helper()
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	var nodes []devcluster.Node
	for n, output := range []string{"level=INFO\n", "level=INFO\npanic: boom\n", "the partition has left this one\n"} {
		dir := t.TempDir()
		node := devcluster.Node{ID: id.Node(n + 1), Role: id.RoleBroker, Dir: dir, Log: filepath.Join(dir, "out")}
		batch := record.Build(record.Record{Value: []byte("value")})
		batch[len(batch)-2] ^= byte(n)
		write(filepath.Join(dir, "logs", "id", "events-0", "00000000000000000000.log"), batch)
		write(node.Log, []byte(output))
		nodes = append(nodes, node)
	}
	h := &history.History{Logs: map[history.Partition][]history.Entry{{Topic: "events"}: {{Offset: 0}}}}
	h.Placement = map[history.Partition][]id.Node{{Topic: "events"}: {1, 2}}
	inspect(h, nodes)
	if len(h.Replicas) != 1 || h.Replicas[0].Broker != 1 || len(h.Replicas[0].Records) != 1 {
		t.Errorf("read %+v", h.Replicas)
	}
	if len(h.Troubles) != 2 || !strings.HasPrefix(h.Troubles[0].Text, `broker 2 printed "panic: boom"`) ||
		!strings.HasPrefix(h.Troubles[1].Text, "events/0 on broker 2 is damaged") {
		t.Errorf("found %+v", h.Troubles)
	}
}

func TestMovesLeaveTheirBrokerAndKeepThePromisedReplicas(t *testing.T) {
	partitions := []history.Leadership{{Replicas: []id.Node{2, 3, 4}}, {Partition: history.Partition{Number: 1}, Replicas: []id.Node{1, 2, 3}}}
	for seed := range uint64(50) {
		moves := movesOff(rand.New(rand.NewPCG(seed, 0)), 1, partitions, []id.Node{1, 2, 3, 4})
		if len(moves) == 0 || slices.ContainsFunc(moves, func(m client.Reassignment) bool {
			return len(m.Replicas) < workload.Replicas || m.Partition == 1 && slices.Contains(m.Replicas, 1) && len(m.Replicas) < 4
		}) {
			t.Errorf("seed %d moves %+v", seed, moves)
		}
	}
}
