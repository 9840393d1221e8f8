package link

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func TestASessionNeverGoesBackToAReplacedQuorum(t *testing.T) {
	s, second := NewSession(time.Time{}, &clusterv1.Register{}), id.NewRecovery(2)
	for i, step := range []struct {
		recovery id.Recovery
		accepted bool
	}{{0, true}, {second, true}, {0, false}, {id.NewRecovery(1), false}, {second ^ 1, false}, {second, true}} {
		s.Open(time.Time{}, Status{})
		_, err := s.Receive(time.Time{}, &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Registered{
			Registered: &clusterv1.Registered{BrokerEpoch: 1, Recovery: uint64(step.recovery)},
		}})
		if s.Registered() != step.accepted || (err == nil) != step.accepted {
			t.Errorf("step %d: registered is %v, with %v", i, s.Registered(), err)
		}
	}
}
