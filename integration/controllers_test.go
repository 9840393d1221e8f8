package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/devcluster"
	"github.com/sluicemq/sluice/internal/id"
)

// activeController waits until a running controller is the active one.
func (c *cluster) activeController() (active id.Node) {
	c.t.Helper()
	c.administer(func(ctx context.Context, admin *client.Admin) error {
		status, err := admin.ClusterStatus(ctx)
		if err != nil {
			return err
		}
		for _, controller := range status.Controllers {
			if active = id.Node(controller.ID); controller.Active && c.node(active).State == devcluster.Running {
				return nil
			}
		}
		return fmt.Errorf("the status is %+v", status)
	})
	return active
}

// failOver shows that the controllers decide: it kills the topic's leader, sees writes go on, and starts it again.
func (l *load) failOver() {
	l.c.t.Helper()
	leader, _ := l.c.roles(l.topic)
	l.c.kill(leader)
	l.awaitProgress()
	l.c.start(leader)
	l.c.awaitISR(l.topic, 3)
}

func TestAMinorityOfControllersCanDie(t *testing.T) {
	t.Parallel()
	for _, controllers := range []int{3, 5} {
		t.Run(fmt.Sprint("of ", controllers), func(t *testing.T) {
			c := startCluster(t, withControllers(controllers))
			writes := c.startLoad(c.createTopic(1, 3), 1)
			var killed []id.Node
			for range controllers / 2 {
				killed = append(killed, c.activeController())
				c.kill(killed[len(killed)-1])
				writes.awaitProgress()
			}
			c.activeController()
			later := c.createTopic(1, 3)
			writes.failOver()

			// The killed ones catch up, and are needed for the quorum once another has gone.
			c.start(killed...)
			c.kill(c.activeController())
			c.activeController()
			c.send(c.producer(), later, "a")
			c.expectValues(later, "a")
			writes.finish()
		})
	}
}

func TestAcksAllGoesOnWithAllControllersDown(t *testing.T) {
	t.Parallel()
	const session = 3 * time.Second
	c := startCluster(t, withSetting("broker.session.timeout.ms", strconv.FormatInt(session.Milliseconds(), 10)))
	topic := c.createTopic(1, 3)
	writes := c.startLoad(topic, 1)
	c.kill(c.ids(id.RoleController)...)
	sessionsExpired := time.After(session + time.Second)

	admin := c.client().Admin()
	eventually(t, func() error {
		_, err := admin.CreateTopic(testContext(t), client.NewTopic{Name: "refused"})
		if errors.Is(err, errcode.RequestTimedOut) { // the broker sent it on before it saw its stream end
			return err
		} else if !errors.Is(err, errcode.NoController) {
			t.Errorf("creating a topic gave %v, want NO_CONTROLLER", err)
		}
		return nil
	})
	<-sessionsExpired
	writes.awaitProgress()
	if acknowledged, read := writes.acknowledged(), len(c.readAll(topic)); read < acknowledged {
		t.Errorf("a new reader got %d of %d records", read, acknowledged)
	}

	c.start(c.ids(id.RoleController)...)
	c.activeController()
	writes.failOver()
	writes.finish()
}

func TestABlankControllerIsRebuilt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1))
	topic := c.createTopic(1, 1)
	wiped := c.activeController()
	c.kill(wiped)
	must(t, os.RemoveAll(c.node(wiped).Dir))
	c.start(wiped)
	c.activeController()
	c.send(c.producer(), topic, "a")
	c.expectValues(topic, "a")
}

func TestOneControllerAndOneBrokerSurviveBeingKilled(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withBrokers(1), withControllers(1))
	writes := c.startLoad(c.createTopic(2, 1), 2)
	for _, node := range []id.Node{101, 1} {
		c.kill(node)
		c.start(node)
		writes.awaitProgress()
	}
	c.createTopic(1, 1)
	writes.finish()
}
