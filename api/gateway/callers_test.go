package gateway

import (
	"errors"
	"maps"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/auth"
	"github.com/sluicemq/sluice/errcode"
)

func TestAgentsAreBoundedAndOnlyIdleOnesGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(Config{Advertised: "broker.invalid:1"})
		defer g.Close()
		claim := func(n int) auth.Claim { return auth.Claim{Principal: "User:a", ClientID: "größe" + strconv.Itoa(n)} }
		take := func(n int) *agent {
			a, err := g.agents.take(claim(n))
			if err != nil {
				t.Fatal(err)
			}
			return a
		}
		kept := func() map[auth.Claim]*agent {
			g.agents.mu.Lock()
			defer g.agents.mu.Unlock()
			return maps.Clone(g.agents.byClaim)
		}
		var taken []*agent
		for n := range maxAgents {
			taken = append(taken, take(n))
		}
		if _, err := g.agents.take(claim(-1)); !errors.Is(err, errcode.ThrottlingQuotaExceeded) {
			t.Fatalf("one more than the limit got %v", err)
		}
		for _, a := range taken[1:] {
			g.agents.release(a)
			time.Sleep(time.Millisecond)
		}
		g.agents.release(take(-1))
		if kept()[claim(1)] != nil || len(kept()) != maxAgents {
			t.Error("the agent that was idle the longest did not make way")
		}
		time.Sleep(agentIdleTime + sweepInterval)
		if synctest.Wait(); len(kept()) != 1 || take(0) != taken[0] {
			t.Errorf("%d agents are left, want only the busy one", len(kept()))
		}
	})
}
