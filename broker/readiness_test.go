package broker

import (
	"fmt"
	"net"
	"testing"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/metadata"
	"github.com/sluicemq/sluice/metadata/metadatatest"
)

func TestWhatABrokerMustCatchUpWith(t *testing.T) {
	c := metadatatest.New(1, 2, 3)
	process := id.New[id.Process]()
	expect := func(when string, want any) {
		t.Helper()
		if got := lagging(c.Image(), 3, process); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("%s: got %v, want %v", when, got, want)
		}
	}
	tp := id.TopicPartition{Topic: c.CreateTopic("orders", 1, 3).ID}
	expect("with the process before in the ISR", errRegistering)
	c.Register(3, func(b *metadata.Broker) { b.Process = process })
	expect("in every ISR", nil)
	c.SetISR(tp, 1, 2)
	expect("outside an ISR", "catching up: not yet in the ISR of orders/0")

	c.Update(tp, func(p *metadata.Partition) {
		p.Replicas, p.Move = []id.Node{1, 2, 3}, &metadata.Move{From: []id.Node{1, 2, 3}, To: []id.Node{1, 2}}
	})
	expect("while a move takes it away", "catching up: not yet in the ISR of orders/0")
	c.Update(tp, func(p *metadata.Partition) { p.Move = &metadata.Move{From: []id.Node{1, 2}, To: []id.Node{1, 2, 3}} })
	expect("while a move adds it", nil)
	c.Update(tp, func(p *metadata.Partition) {
		p.Move, p.Leader, p.ISR, p.LeaderEpoch = nil, id.NoNode, nil, p.LeaderEpoch+1
	})
	expect("without a leader", nil)

	many := c.CreateTopic("m", 12, 3)
	for i := range many.Partitions {
		c.Update(id.TopicPartition{Topic: many.ID, Partition: id.Partition(i)}, func(p *metadata.Partition) {
			p.Leader, p.ISR, p.LeaderEpoch = 1, []id.Node{1}, p.LeaderEpoch+1
		})
	}
	expect("outside many", "catching up: not yet in the ISR of m/0, m/1, m/2, m/3, m/4, m/5, m/6, m/7, m/8, m/9 and 2 more")
	c.DeleteTopic("m")
	c.SetState(3, metadata.Fenced)
	expect("fenced", errRegistering)
}

func TestAClientsReachIsThatOfItsListener(t *testing.T) {
	at := func(ip string, port int) *net.TCPAddr { return &net.TCPAddr{IP: net.ParseIP(ip), Port: port} }
	b := &Broker{config: Config{ExternalListeners: []*net.TCPAddr{at("::", 7072), at("192.0.2.1", 9092)}}}
	for local, want := range map[*net.TCPAddr]metadata.Reach{
		at("192.0.2.2", 7071): metadata.Internal, at("192.0.2.2", 7072): metadata.External,
		at("192.0.2.2", 9092): metadata.Internal, at("192.0.2.1", 9092): metadata.External,
	} {
		if got := b.ReachOf(local); got != want {
			t.Errorf("%s has reach %d, want %d", local, got, want)
		}
	}
}
