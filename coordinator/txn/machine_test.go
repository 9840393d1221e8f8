package txn

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/coordinator"
	"github.com/sluicemq/sluice/errcode"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
)

func (w *world) expect(command, want string) {
	w.t.Helper()
	if got := w.play(strings.Fields(command)); got != want {
		w.t.Fatalf("%.80s:\n got %s\nwant %s", command, got, want)
	}
}

func TestRecordsOfFormat1AreRead(t *testing.T) {
	w := newWorld(t)
	w.log = must(os.ReadFile("testdata/format1.batches"))
	w.expect("fail-over", "sync; markers commit 9/1 from 1 to a0,a2,b1 bumped synced")
	w.expect("describe idle", "idle Empty 7/1")
	w.expect("init idle 1m 7/0", "init 7/1")
	w.expect("describe open", "open Ongoing 8/0 c3")
	w.expect("commit decided 9/0 bumping", "commit 9/1")
	w.expect("describe expired", "expired TRANSACTIONAL_ID_NOT_FOUND")
	w.expect("advance 4999ms", "")
	w.expect("advance 1ms", "markers abort 8/1 from 1 to c3 bumped")
}

func TestANewCoordinatorLogsADecisionAgain(t *testing.T) {
	w := newWorld(t)
	for _, command := range []string{"init x 1m", "add x 7/0 a0", "commit x 7/0"} {
		w.play(strings.Fields(command))
	}
	before := len(w.log)
	w.expect("fail-over", "markers commit 7/0 from 1 to a0")
	w.log = w.log[before:]
	w.expect("fail-over", "markers commit 7/0 from 2 to a0")
}

func TestAStateFromTheFutureIsRefused(t *testing.T) {
	var step coordinator.Step
	step.Put(&clusterv1.TxnKey{TransactionalId: "x"}, &clusterv1.TxnValue{State: 6})
	batches, _, _ := step.Finish()
	if err := coordinator.Replay(NewMachine(Limits{}, nil), batches[0]); err == nil || !strings.Contains(err.Error(), "state 6") {
		t.Fatalf("got %v", err)
	}
}

func TestLimits(t *testing.T) {
	w := newWorld(t)
	w.expect("init x 1m", "init 7/0")
	var partitions []string
	for p := range MaxPartitions {
		partitions = append(partitions, fmt.Sprint("a", p))
	}
	w.expect("add x 7/0 "+strings.Join(partitions, ","), "add ok")
	w.expect("add x 7/0 a1,b0", "add POLICY_VIOLATION")
	w.expect("verify x 7/0 b0", "verify INVALID_TXN_STATE")

	w.play(strings.Fields("commit x 7/0"))
	for range maxHeld {
		w.expect("init x 1m", "")
	}
	w.expect("init x 1m", "init CONCURRENT_TRANSACTIONS")

	for i := 1; i < MaxIDs; i++ {
		w.machine.ids[fmt.Sprint(i)] = new(transaction)
	}
	w.expect("init y 1m", "init POLICY_VIOLATION")

	for _, name := range []string{"", "\xff", strings.Repeat("x", MaxIDBytes+1)} {
		if err := CheckID(name); !errors.Is(err, errcode.InvalidRequest) {
			t.Errorf("the id %.10q gives %v", name, err)
		}
	}
}
