package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
)

// Every broker dies once, so each coordinator and leader does, while a transaction is open and processors run.
func TestTxnSDKThroughBrokerDeaths(t *testing.T) {
	t.Parallel()
	c := startCluster(t, withControllers(1))
	topic, j := c.createTopic(1, 3), c.newCopying()
	p := c.transactor(topic, client.WithTransactionTimeout(10*time.Minute))
	stops := []func() error{j.run(j.processor("a", nil)), j.run(j.processor("b", nil))}
	var want []string
	for _, broker := range c.ids(id.RoleBroker) {
		ctx, tx := testContext(t), c.begin(p, topic, fmt.Sprint("before ", broker))
		j.submit(2000)
		c.kill(broker)
		j.submit(2000)
		must(t, postValues(ctx, tx, topic, fmt.Sprint("after ", broker)))
		must(t, tx.Commit(ctx))
		must(t, c.begin(p, topic, "aborted").Abort(ctx))
		want = append(want, fmt.Sprint("before ", broker), fmt.Sprint("after ", broker))
		c.start(broker)
		for _, name := range []string{topic, j.in, j.out, "__transaction_state", "__consumer_offsets"} {
			c.awaitISR(name, 3)
		}
	}
	j.awaitCopies()
	must(t, errors.Join(stops[0](), stops[1]()))
	c.expectValues(topic, want...)
	c.awaitNothingOpen(j.out)
}

// answerLoss makes a client's connections lose the answers to what they ask while it is on, however late those come.
type answerLoss struct{ on atomic.Bool }

type answerLosingConn struct {
	net.Conn
	loss   *answerLoss
	doomed *atomic.Bool
}

func (d *answerLoss) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	return answerLosingConn{conn, d, new(atomic.Bool)}, err
}

func (c answerLosingConn) Write(data []byte) (int, error) {
	if c.loss.on.Load() {
		c.doomed.Store(true)
	}
	return c.Conn.Write(data)
}

// Read breaks the connection at the first answer to a call, and lets gRPC's own frames pass.
func (c answerLosingConn) Read(into []byte) (int, error) {
	const frameHeader, headersFrame = 9, 1
	n, err := c.Conn.Read(into)
	for frames := into[:n]; c.doomed.Load() && len(frames) >= frameHeader; {
		if frames[3] <= headersFrame {
			return 0, errors.Join(c.Close(), net.ErrClosed)
		}
		frames = frames[min(len(frames), frameHeader+int(frames[0])<<16+int(frames[1])<<8+int(frames[2])):]
	}
	return n, err
}

func TestTxnSDKACommitWithNoAnswerIsNeverAborted(t *testing.T) {
	t.Parallel()
	c, ctx := sharedCluster(t), testContext(t)
	topic := c.createTopic(1, 3)
	var loss answerLoss
	p, err := c.client(client.WithDialer(loss.dial)).NewTransactionalProducer(ctx, topic)
	must(t, err)
	commitUnheard := func(values ...string) *client.Transaction {
		tx := c.begin(p, topic, values[len(values)-1])
		loss.on.Store(true)
		impatient, giveUp := context.WithCancel(ctx)
		result := make(chan error)
		go func() { result <- tx.Commit(impatient) }()
		eventually(t, func() error {
			if got := c.valuesSeen(topic, client.Earliest()); !slices.Equal(got, values) {
				return fmt.Errorf("read %q", got)
			}
			return nil
		})
		giveUp()
		expectRemedy(t, <-result, client.RemedyWait, true, context.Canceled)
		return tx
	}

	tx := commitUnheard("one")
	if err := tx.Abort(ctx); !errors.Is(err, client.ErrTransactionEnded) {
		t.Fatalf("Abort after Commit gave %v", err)
	}
	loss.on.Store(false)
	must(t, tx.Commit(ctx))

	// Once a successor has the id the coordinator cannot say, and the error must not claim an abort.
	tx = commitUnheard("one", "two")
	c.transactor(topic)
	loss.on.Store(false)
	expectRemedy(t, tx.Commit(ctx), client.RemedyClose, true, errcode.ProducerFenced)
	c.expectValues(topic, "one", "two")
}

func TestTxnSDKBankSurvivesKilledProcessors(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	binary := filepath.Join(t.TempDir(), "bank")
	build := exec.CommandContext(t.Context(), "go", "build", fmt.Sprintf("-race=%t", underRaceDetector()), "-buildvcs=false", "-o", binary, "../examples/bank")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	bank := func(stdin string, args ...string) *program {
		p := newProgram(t, args...)
		p.Path, p.Stdin = binary, strings.NewReader(stdin)
		p.Env = append(p.Env, "SLUICE_BROKERS="+strings.Join(c.GRPCAddresses(), ","))
		return p.start()
	}
	sums, transfers := map[string]int{}, 0
	submit := func(count int) {
		var lines strings.Builder
		for range count {
			transfers++
			from, to := fmt.Sprint("account", transfers%7), fmt.Sprint("account", transfers%11)
			sums[from] -= transfers
			sums[to] += transfers
			fmt.Fprintln(&lines, from, to, transfers)
		}
		bank(lines.String(), "submit").wait().expect(t, 0)
	}
	admin := c.client().Admin()
	for _, topic := range []string{"bank-transfers", "bank-ledger"} { // for a repeated run
		t.Cleanup(func() { must(t, admin.DeleteTopic(context.WithoutCancel(t.Context()), topic)) })
	}
	bank("account1 account2 5\nnonsense\n", "submit").wait().expect(t, 1, "no transfer was submitted")

	steady := bank("", "process", "steady")
	for caught := 0; caught < 2; { // until kills have hit in the middle of a transaction
		victim := bank("", "process", "victim")
		open := func() bool {
			info, _ := admin.DescribeTransaction(t.Context(), "bank-processor-victim")
			return info.State == "Ongoing"
		}
		eventually(t, func() error {
			if info, err := admin.DescribeTransaction(t.Context(), "bank-processor-victim"); err != nil || !info.Started.IsZero() {
				return fmt.Errorf("the victim has not taken its id over: %+v, %w", info, err)
			}
			return nil
		})
		eventually(t, func() error {
			submit(500)
			for began := time.Now(); time.Since(began) < 100*time.Millisecond; {
				if open() {
					return nil
				}
			}
			return errors.New("the victim has no transaction open")
		})
		must(t, victim.Process.Kill())
		if victim.wait(); open() {
			caught++
		}
	}
	survivor := bank("", "process", "victim")
	submit(500)

	var want strings.Builder
	for _, account := range slices.Sorted(maps.Keys(sums)) {
		fmt.Fprintf(&want, "%q %d\n", account, sums[account])
	}
	eventually(t, func() error {
		if got := bank("", "balances").wait().expect(t, 0).stdout; got != want.String() {
			return fmt.Errorf("the balances are\n%swant\n%s", got, &want)
		}
		return nil
	})
	for _, p := range []*program{steady, survivor} {
		must(t, p.Process.Signal(os.Interrupt))
		p.wait().expect(t, 0)
	}
	if entries := len(c.readAll("bank-ledger")); entries != 2*transfers {
		t.Fatalf("the ledger has %d entries for %d transfers", entries, transfers)
	}
}
