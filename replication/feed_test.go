package replication

import (
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
)

func TestAFollowerThatIsNotHeardComesToReportItsLeader(t *testing.T) {
	c := newCluster(t)
	c.fetch(1, 2, 3)
	for range 12 { // nothing of broker 2 arrives, while there is always something to send to it
		c.pass(500*time.Millisecond, true)
		c.writeOne(1, "x")
		c.fetch(1, 3)
		_, err := c.down(2, 1)
		c.must(err)
	}
	if two, three := c.brokers[2].Unreachable(c.now), c.brokers[3].Unreachable(c.now); !slices.Equal(two, []id.Node{1}) || three != nil {
		t.Fatalf("broker 2 cannot reach %v, and broker 3 %v; want [1] and []", two, three)
	}

	c.fetch(1, 2)
	c.expectLog("x x x x x x x x x x x x", 1, 2, 3)
}
