package link

import (
	"errors"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/metadata/metadatatest"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

var start = time.Unix(1_700_000_000, 0)

func at(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }

func receive(t *testing.T, s *Session, now time.Time, resp *clusterv1.SessionResponse) News {
	t.Helper()
	news, err := s.Receive(now, resp)
	if err != nil {
		t.Fatal(err)
	}
	return news
}

func registered(t *testing.T) *Session {
	s := NewSession(start, &clusterv1.Register{Node: 1, SessionTimeoutMs: 3000})
	s.Open(start, Status{})
	receive(t, s, start, &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Registered{Registered: &clusterv1.Registered{BrokerEpoch: 5}}})
	return s
}

func TestLeaseRunsFromWhenTheHeartbeatLeft(t *testing.T) {
	s := registered(t)
	if early, _ := s.Tick(at(300), Status{}); early != nil {
		t.Fatal("a heartbeat was sent before it was due")
	}
	beat, _ := s.Tick(at(500), Status{})
	ack := &clusterv1.HeartbeatAck{Token: beat.GetHeartbeat().GetToken()}
	news := receive(t, s, at(60_000), &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_HeartbeatAck{HeartbeatAck: ack}})
	if !news.Heard.Equal(at(500)) {
		t.Fatalf("the lease runs from %v, want %v", news.Heard, at(500))
	}
}

func TestSilentControllerIsLeftInHalfATimeout(t *testing.T) {
	s := registered(t)
	if _, err := s.Tick(at(1500), Status{}); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Tick(at(1501), Status{}); err == nil {
		t.Fatal("the stream to a silent controller goes on")
	}
}

func TestDrainIsSaidAtOnceAndEndsWithANewRegistration(t *testing.T) {
	s := registered(t)
	unfit := Status{Drain: clusterv1.DrainReason_DRAIN_REASON_DISK}
	if beat, _ := s.Tick(at(1), unfit); beat.GetHeartbeat().GetDrain() != unfit.Drain {
		t.Fatalf("the broker said %v", beat)
	}
	if _, err := s.Tick(at(2), Status{}); err == nil {
		t.Fatal("a broker that is fit again stays in its draining epoch")
	}
}

func TestImageOnlyMovesForward(t *testing.T) {
	s, c := registered(t), metadatatest.New(1)
	snapshot := func(data []byte, last bool) News {
		return receive(t, s, start, &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Snapshot{Snapshot: &clusterv1.SnapshotPart{Data: data, Last: last}}})
	}
	old := c.Image().Marshal()
	if snapshot(old[:9], false).Image != nil || snapshot(old[9:], true).Image.Broker(1) == nil {
		t.Fatal("want the image with the snapshot's last part")
	}
	c.CreateTopic("orders", 1, 1)
	entry := &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Committed{Committed: c.Log()[len(c.Log())-1]}}
	if receive(t, s, start, entry).Image.Topic("orders") == nil {
		t.Fatal("the entry was not applied")
	}
	if receive(t, s, start, entry).Image != nil || snapshot(old, true).Image != nil || s.Image().Topic("orders") == nil {
		t.Fatal("a repeated entry or an old snapshot changed the image")
	}
	if got := s.Open(start, Status{}).GetRegister().GetImageVersion(); got != uint64(c.Image().Version()) {
		t.Fatalf("the next registration names version %d, want %d", got, c.Image().Version())
	}
}

func TestOnlySomeRejectionsAreFinal(t *testing.T) {
	for code, final := range map[errcode.Code]bool{
		errcode.NotController: false, errcode.RequestTimedOut: false,
		errcode.InconsistentClusterID: true, errcode.DuplicateBrokerRegistration: true,
	} {
		_, err := registered(t).Receive(start, &clusterv1.SessionResponse{Message: &clusterv1.SessionResponse_Rejected{Rejected: &clusterv1.Error{Code: int32(code)}}})
		if rejection, ok := errors.AsType[*Rejection](err); !ok || rejection.Final() != final || !errors.Is(err, code) {
			t.Errorf("%s gives %v, want a rejection with final=%v", code.String(), err, final)
		}
	}
}
