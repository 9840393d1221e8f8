package active

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
)

// TestRandomStories checks the invariants under random events, and that a seed always gives the same outcomes.
func TestRandomStories(t *testing.T) {
	for range 20 {
		seed := rand.Uint64()
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			if first, second := improvise(t, seed), improvise(t, seed); !slices.Equal(first, second) {
				t.Fatalf("two runs differ:\n%q\n%q", first, second)
			}
		})
	}
}

func improvise(t *testing.T, seed uint64) (outcomes []string) {
	random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t)
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	names := []string{"1", "2", "3", "4"}
	w.do("brokers 1 2 3 4")
	w.do("create t 1,2,3 2,3,4 4,1,2")
	for range 200 {
		i, partition := random.IntN(len(names)), pick("t/0", "t/1", "t/2")
		name, drain := names[i], pick("", "", "", "drain=disk", "drain=stopping")
		commands := []string{
			"kill " + name, "hang-up " + name, "mute " + name, "register " + name + " " + drain, "restart", "restart",
			"advance " + pick("100ms", "1s", "4s"), "hold", "release", "release", "failover rebalance=1s",
			"set t min.insync.replicas=" + pick("1", "2", "3"), "elect " + partition + pick("", " unclean"),
			"move " + partition + " to=" + pick("1,2,3", "4,3,2", "3,4", "2", "4,1,3,2"), "cancel " + partition,
		}
		if w.processes[name].speaks {
			report := fmt.Sprintf("report %s %s end=%d", name, partition, random.IntN(3))
			propose := fmt.Sprintf("propose %s %s isr=%d", name, partition, i+1)
			_, p := w.partition(partition)
			for _, node := range p.Replicas {
				if int(node) != i+1 && random.IntN(4) > 0 {
					propose += fmt.Sprintf(",%d@%d", node, w.image.Broker(node).Epoch)
				}
			}
			commands = append(commands, report, report, report, propose, propose, propose, propose,
				"loss "+name+" "+partition, "heartbeat "+name+" unreachable="+pick("1", "2", "1,2,4")+" "+drain)
		}
		command := pick(commands...)
		if command == "restart" {
			w.hangUp(w.processes[name])
			names[i] += "b"
			command = fmt.Sprintf("register %s clean=%d %s", names[i], w.image.Broker(id.Node(i+1)).Epoch-id.BrokerEpoch(random.IntN(2)), drain)
		}
		outcomes = append(append(outcomes, command), w.do(command)...)
	}
	return outcomes
}
