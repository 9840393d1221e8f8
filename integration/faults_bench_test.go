package integration

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/id"
)

// cast is who has which role when a fault strikes.
type cast struct {
	leader, controller id.Node
	followers          []id.Node
}

// BenchmarkFailover reports the longest time for which a loop of one acks=all write and one read stands still
// around a fault, with the default time-outs. Run it with -benchtime=1x.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range []struct {
		name   string
		strike func(*cluster, cast)
	}{
		{"term/leader", func(c *cluster, who cast) { c.stop(who.leader) }},
		{"term/follower", func(c *cluster, who cast) { c.stop(who.followers[0]) }},
		{"kill/leader", func(c *cluster, who cast) { c.kill(who.leader) }},
		{"kill/follower", func(c *cluster, who cast) { c.kill(who.followers[0]) }},
		{"freeze/leader", func(c *cluster, who cast) { c.pause(who.leader) }},
		{"freeze/follower", func(c *cluster, who cast) { c.pause(who.followers[0]) }},
		{"freeze/controller", func(c *cluster, who cast) { c.pause(who.controller); c.activeController() }},
		{"freeze/controller-and-kill-leader", func(c *cluster, who cast) { c.pause(who.controller); c.kill(who.leader) }},
		{"cut/leader-from-all", func(c *cluster, who cast) { c.cut(who.leader) }},
		{"cut/leader-from-followers", func(c *cluster, who cast) { c.cut(who.leader, who.followers...) }},
		{"cut/followers-to-leader", func(c *cluster, who cast) {
			for _, follower := range who.followers {
				must(c.t, c.Cut(testContext(c.t), follower, who.leader))
			}
		}},
	} {
		b.Run(fault.name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				longest = max(longest, longestPause(b, fault.strike))
			}
			b.ReportMetric(longest.Seconds()*1000, "pause-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func longestPause(b *testing.B, strike func(*cluster, cast)) (longest time.Duration) {
	c := startCluster(b, withSetting("broker.session.timeout.ms", "3000"), withSetting("replica.lag.time.max.ms", "10000"))
	defer c.Close() // at once, so that it takes no time from the next round
	c.t = unlogged{b}
	ctx, topic := testContext(b), c.createTopic(1, 3)
	who := cast{controller: c.activeController()}
	who.leader, who.followers = c.roles(topic)
	p := c.producer()
	r, err := c.client().NewReader()
	must(b, err)
	must(b, r.Assign(ctx, topic, client.Earliest()))

	const calm = 200 // rounds before the fault, and after it
	struck := make(chan struct{})
	for round, after := 0, 0; after < calm; round++ {
		if round == calm {
			longest = 0
			go func() { defer close(struck); strike(c, who) }()
		}
		start := time.Now()
		c.send(p, topic, "tick")
		_, err := r.Poll(ctx)
		must(b, err)
		longest = max(longest, time.Since(start))
		select {
		case <-struck:
			after++
		default:
		}
	}
	return longest
}

// unlogged keeps the names of the faults out of a benchmark's output, which shows every logged line.
type unlogged struct{ testing.TB }

func (unlogged) Log(...any) {}
