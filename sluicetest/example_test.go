package sluicetest_test

import (
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/sluicetest"
)

func TestOrdersSurviveTheLossOfTheirLeader(t *testing.T) {
	cluster := sluicetest.Start(t)
	producer, err := cluster.Client().NewProducer()
	if err != nil {
		t.Fatal(err)
	}

	for i, fault := range []func(...sluicetest.Node){cluster.Kill, cluster.PowerOff, cluster.Wipe} {
		receipt, err := producer.Send(t.Context(), client.Record{Topic: "orders", Value: []byte("one more")})
		if err != nil || receipt.Offset != client.Offset(i) {
			t.Fatalf("order %d got offset %d: %v", i, receipt.Offset, err)
		}
		leader := cluster.Leader("orders", 0)
		fault(leader)
		cluster.Start(leader)
		cluster.AwaitInSync("orders")
	}
}
