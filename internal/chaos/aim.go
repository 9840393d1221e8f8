package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/sluicemq/sluice/internal/chaos/history"
	"github.com/sluicemq/sluice/internal/chaos/schedule"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// A mark is the nodes that a step hits.
type mark struct {
	nodes []devcluster.Node
	// text names them, and the role for which they were chosen.
	text string
}

// aim finds the nodes that have the step's role now. It returns none while nobody has it.
func aim(step schedule.Step, nodes []devcluster.Node, view history.View, internal []history.Leadership) mark {
	random := rand.New(rand.NewPCG(step.Seed, 0))
	one := func(node id.Node, role string) mark {
		i := slices.IndexFunc(nodes, func(n devcluster.Node) bool { return n.ID == node })
		if i < 0 {
			return mark{}
		}
		return mark{nodes[i : i+1], fmt.Sprintf("%s (%s)", nodes[i], role)}
	}
	switch step.Target {
	case schedule.AllNodes:
		return mark{nodes, "all nodes"}
	case schedule.AllBrokers:
		return mark{withRole(nodes, id.RoleBroker), "all brokers"}
	case schedule.AllControllers:
		return mark{withRole(nodes, id.RoleController), "all controllers"}
	case schedule.ActiveController:
		return one(view.Controller, "active")
	case schedule.StandbyController:
		return one(pick(random, without(idsOf(withRole(nodes, id.RoleController)), view.Controller)), "standby")
	case schedule.Coordinator:
		if len(internal) > 0 {
			p := pick(random, internal)
			return one(p.Leader, "leader of "+p.Partition.String())
		}
	case schedule.Leader, schedule.Follower:
	}
	if len(view.Partitions) == 0 {
		return mark{}
	}
	p := pick(random, view.Partitions)
	if step.Target == schedule.Follower {
		return one(pick(random, without(p.Replicas, p.Leader)), "follower of "+p.Partition.String())
	}
	return one(p.Leader, "leader of "+p.Partition.String())
}

// linksOf returns the links that a partition step changes around a node, and says what it does to them.
func linksOf(step schedule.Step, m mark, nodes []devcluster.Node) (links []devcluster.Link, text string) {
	node := m.nodes[0].ID
	peers := slices.DeleteFunc(slices.Clone(nodes), func(n devcluster.Node) bool { return n.ID == node })
	random := rand.New(rand.NewPCG(step.Seed, 1))
	out, in := true, true
	switch step.Form {
	case schedule.Mute:
		in, text = false, "cut all links from "+m.text
	case schedule.Deafen:
		out, text = false, "cut all links to "+m.text
	case schedule.NoBrokers:
		peers, text = withRole(peers, id.RoleBroker), "cut "+m.text+" off from the brokers"
	case schedule.NoControllers:
		peers, text = withRole(peers, id.RoleController), "cut "+m.text+" off from the controllers"
	case schedule.Link, schedule.OneWay:
		peer := pick(random, slices.Concat(peers, withRole(peers, m.nodes[0].Role))) // its own kind matter most
		peers, text = []devcluster.Node{peer}, fmt.Sprintf("cut the link between %s and %s", m.text, peer)
		if step.Form == schedule.OneWay {
			in, text = false, fmt.Sprintf("cut the link from %s to %s", m.text, peer)
		}
	case schedule.Delay:
		text = fmt.Sprintf("delay all links of %s by %v", m.text, step.Lag)
	default:
		text = "isolate " + m.text
	}
	for _, peer := range peers {
		link := devcluster.Link{From: node, To: peer.ID}
		if out {
			links = append(links, link)
		}
		if in {
			links = append(links, link.Reverse())
		}
	}
	return links, text
}

func withRole(nodes []devcluster.Node, role id.Role) []devcluster.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n devcluster.Node) bool { return n.Role != role })
}

func idsOf(nodes []devcluster.Node) []id.Node {
	ids := make([]id.Node, len(nodes))
	for i, n := range nodes {
		ids[i] = n.ID
	}
	return ids
}

func without(nodes []id.Node, node id.Node) []id.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n id.Node) bool { return n == node })
}

func pick[Choice any](random *rand.Rand, choices []Choice) Choice {
	return choices[random.IntN(len(choices))]
}
