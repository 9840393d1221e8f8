package client

import (
	"testing"
	"testing/synctest"

	"github.com/sluicemq/sluice/client/internal/fake"
)

func TestALookIsNotMisledByBrokersThatAreBehindOrSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brokers := fake.Start()
		defer brokers.Stop()
		c, err := New(WithBrokers(fake.Address(1)), WithDialer(brokers.Dial))
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		expect := func(want bool) {
			t.Helper()
			if got, err := anyBrokerHas(t.Context(), c.cluster, offsetsTopic); got != want || err != nil {
				t.Errorf("got %t, %v; want %t", got, err, want)
			}
		}
		brokers.Isolate(1)
		brokers.Freeze(2, true)
		expect(false)
		brokers.CreateTopic(fake.OffsetsTopic, 3)
		expect(true)
	})
}
