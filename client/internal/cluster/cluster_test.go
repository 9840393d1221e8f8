package cluster

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/client/internal/fake"
	sluicev1 "github.com/sluicemq/sluice/proto/sluice/v1"
)

func TestABrokerThatLacksTheClientsChangeDoesNotOutrunOneThatHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brokers := fake.Start()
		defer brokers.Stop()
		c := New(Config{
			Seeds: []string{fake.Address(1), fake.Address(2)}, Dial: brokers.Dial, ConnectTimeout: 5 * time.Second, Logger: slog.New(slog.DiscardHandler),
		})
		defer c.Close()
		version := func() uint64 {
			answer, err := c.Metadata(t.Context(), &sluicev1.MetadataRequest{})
			if err != nil {
				t.Fatal(err)
			}
			return answer.GetVersion()
		}
		brokers.Isolate(2)
		brokers.CreateTopic("orders", 1)
		changed := version()
		c.Confirm(changed)

		brokers.Freeze(1, true)
		time.AfterFunc(time.Second, func() { brokers.Freeze(1, false) })
		if got := version(); got != changed {
			t.Errorf("the answer has version %d, and the change %d", got, changed)
		}

		brokers.Kill(1)
		if got := version(); got >= changed {
			t.Errorf("the broker that is left gave version %d, want its own", got)
		}
	})
}
