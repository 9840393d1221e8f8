package group

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

var seeds = flag.Uint64("seeds", 6, "how many random histories to run")

// client is a member as it sees itself: slow to act, and sometimes missing an answer.
type client struct {
	who      Identity
	topics   []string
	assignor string
	polls    bool
	epoch    Epoch
	uses     []id.TopicPartition
	told     *Assignment // and not yet acted on
	stream   *clientStream
}

type clientStream struct {
	client *client
	open   bool
}

func (s *clientStream) Assign(a Assignment) { s.client.told, s.client.epoch = &a, a.Epoch }
func (s *clientStream) End(error)           { s.open = false }

type history struct {
	*world
	random  *rand.Rand
	clients []*client
	born    int
}

// Members of both kinds come and go while topics grow and the coordinator moves. No two ever use one partition,
// each may commit for what it uses, and in the end every partition that anyone wants is used.
func TestRandomHistories(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			h := &history{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0))}
			for range 200 {
				h.disturb()
			}
			for range 6 {
				for _, c := range h.clients {
					h.act(c, false)
				}
			}
			users := h.users()
			for _, c := range h.clients {
				for _, name := range c.topics {
					if topic := h.cluster.Image().Topic(name); topic != nil && users[topic.ID] != len(topic.Partitions) {
						t.Errorf("%d of the %d partitions of %s are read", users[topic.ID], len(topic.Partitions), name)
					}
				}
			}
		})
	}
}

func (h *history) disturb() {
	topics := []string{"a", "b", "c"}
	switch dice := h.random.IntN(20); {
	case dice < 2 && len(h.clients) < 6, len(h.clients) == 0:
		h.born++
		h.clients = append(h.clients, &client{
			who: Identity{Group: "g", Member: fmt.Sprint("m", h.born)}, topics: topics[h.random.IntN(3):], polls: h.random.IntN(2) == 0,
			assignor: []string{"", "", "range", "roundrobin"}[h.random.IntN(4)],
		})
	case dice == 2:
		h.depart(h.random.IntN(len(h.clients)))
	case dice == 3:
		name, partitions := topics[h.random.IntN(3)], 1+h.random.IntN(3)
		if topic := h.cluster.Image().Topic(name); topic != nil {
			partitions = (partitions + len(topic.Partitions)) * min(h.random.IntN(4), 1)
		}
		h.resize(name, partitions)
	case dice == 4:
		h.failOver()
	default:
		h.act(h.clients[h.random.IntN(len(h.clients))], h.random.IntN(4) == 0)
	}
	h.users()
}

func (h *history) depart(i int) {
	c := h.clients[i]
	if h.act(c, false); c.polls {
		h.do(func(step *coordinator.Step) error {
			_, err := h.machine.Poll(step, Poll{Identity: c.who, Epoch: LeaveEpoch})
			return err
		})
	} else {
		h.step(func(step *coordinator.Step) { h.machine.Disconnect(step, Session{c.who, c.stream}) })
	}
	h.clients = slices.Delete(h.clients, i, i+1)
}

func (h *history) do(op func(*coordinator.Step) error) {
	h.t.Helper()
	h.step(func(step *coordinator.Step) {
		if err := op(step); err != nil {
			h.t.Fatal(err)
		}
	})
}

func (h *history) act(c *client, losesAnswer bool) {
	commit := Commit{Identity: c.who, Epoch: c.epoch}
	for _, tp := range c.uses {
		commit.Offsets = append(commit.Offsets, Offset{Partition: tp})
	}
	if len(c.uses) > 0 {
		h.do(func(step *coordinator.Step) error { _, err := h.machine.Commit(step, commit); return err })
	}
	switch {
	case c.polls:
		h.poll(c, losesAnswer)
	case c.stream == nil || !c.stream.open:
		c.stream, c.told = &clientStream{client: c, open: true}, nil
		h.do(func(step *coordinator.Step) error {
			return h.machine.Enrol(step, Enrolment{
				Session: Session{c.who, c.stream}, Epoch: c.epoch, Subscription: Subscription{Topics: c.topics, Assignor: c.assignor},
			})
		})
	case c.told != nil:
		told := c.told
		c.uses, c.told = flatten(told.Partitions), nil
		h.do(func(step *coordinator.Step) error {
			return h.machine.Acknowledge(step, Session{c.who, c.stream}, told.Serial)
		})
	}
}

func (h *history) poll(c *client, losesAnswer bool) {
	h.step(func(step *coordinator.Step) {
		answer, err := h.machine.Poll(step, Poll{
			Identity: c.who, Epoch: c.epoch, Topics: c.topics, Assignor: &c.assignor, Rebalance: new(time.Minute),
			Owned: append([]id.TopicPartition{}, c.uses...),
		})
		if err != nil {
			h.t.Fatalf("%s: %s", errcode.Of(err), dump(h.machine))
		}
		if !losesAnswer {
			c.epoch, c.uses = answer.Epoch, flatten(answer.Partitions)
		}
	})
}

func flatten(topics []TopicPartitions) (partitions []id.TopicPartition) {
	for _, t := range topics {
		for _, p := range t.Partitions {
			partitions = append(partitions, id.TopicPartition{Topic: t.ID, Partition: id.Partition(p)})
		}
	}
	return partitions
}

// users counts the partitions of each topic that are in use, and fails if one is in use twice.
func (h *history) users() map[id.Topic]int {
	counts, user := map[id.Topic]int{}, map[id.TopicPartition]string{}
	for _, c := range h.clients {
		for _, tp := range c.uses {
			if other, taken := user[tp]; taken && h.cluster.Image().TopicByID(tp.Topic) != nil {
				h.t.Fatalf("%s and %s both use %s:\n%s", other, c.who.Member, tp, dump(h.machine))
			}
			user[tp] = c.who.Member
			counts[tp.Topic]++
		}
	}
	return counts
}
