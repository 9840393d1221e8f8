package sim

import (
	"encoding/binary"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/coordinator/txn"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/metadata"
	clusterv1 "github.com/sluicemq/sluice/proto/cluster/v1"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/replication"
	"github.com/sluicemq/sluice/storage"
)

// transaction is what a producer means to write all or none of. Each of its records has its number as the value.
type transaction struct {
	w      *world
	number int
	by     string
	began  time.Duration
	parts  []*part
	// mayCommit is set once the producer has asked for that.
	mayCommit bool
	// witness says where the outcome was first seen, and is empty until then.
	witness   string
	committed bool
}

// part is a transaction's share of one partition.
type part struct {
	*partition
	// batches counts those that the producer has made, and marked those that a committed marker has ended.
	batches, marked int
}

func (w *world) newTransaction(c *transactor) *transaction {
	t := &transaction{w: w, number: len(w.transactions), by: fmt.Sprintf("%s as %s", c.name, c.producer), began: w.elapsed}
	w.transactions = append(w.transactions, t)
	return t
}

func (t *transaction) String() string { return fmt.Sprintf("transaction %d of %s", t.number, t.by) }

var outcomes = map[bool]string{true: "committed", false: "aborted"}

// settle fails unless all who tell of a transaction's outcome agree.
func (t *transaction) settle(committed bool, witness string) {
	t.w.notef("%s that %s is %s", witness, t, outcomes[committed])
	switch {
	case committed && !t.mayCommit:
		t.w.failf("%s that %s is committed, and its producer has not asked for that", witness, t)
	case t.witness == "":
		t.witness, t.committed = witness, committed
		t.w.counts[map[bool]Counter{true: committedTransactions, false: abortedTransactions}[committed]]++
	case t.committed != committed:
		t.w.failf("%s that %s is %s, but %s that it is %s", witness, t, outcomes[committed], t.witness, outcomes[t.committed])
	}
}

func (p *partition) internal() bool { return p.topic == metadata.TransactionsTopic }

func (p *partition) takesTransactions() bool { return !p.deleted && !p.internal() }

// observeWrite enters in the ledger what leaders append of their own accord: held writes, markers, and the
// coordinators' records.
func (p *process) observeWrite(op vfs.Op) {
	i := slices.IndexFunc(p.broker.replicas, func(r *replica) bool { return r.folder() == path.Dir(op.Path) })
	if i < 0 || path.Ext(op.Path) != segmentSuffix {
		return
	}
	r := p.broker.replicas[i]
	if data, _, err := record.Next(op.Data); err == nil && data.LeaderEpoch() == r.leads && (r.internal() || data.Transactional()) {
		r.ledger.appended[place{r.leads, data.BaseOffset()}] = &batch{data: slices.Clone(data), acksAll: true}
		if marker, ok := data.Marker(); ok {
			r.checkDecided(marker)
		}
	}
}

// checkDecided fails if a marker is written before the coordinator that sends it has a decision that lasts.
func (r *replica) checkDecided(m record.Marker) {
	switch synced, decided := r.w.decisions[m]; {
	case !decided:
		r.w.failf("%s writes the marker %+v, whose decision is not committed in that coordinator epoch", r, m)
	case r.alwaysSynced && !synced:
		r.w.failf("%s syncs every write, and writes the marker %+v, whose decision is not synced", r, m)
	}
}

// enterDecisions notes the decisions in a coordinator's batch that has just been committed.
func (r *replica) enterDecisions(b record.Batch) {
	for stored, err := range b.Records() {
		r.w.must(err)
		var value clusterv1.TxnValue
		r.w.must(proto.Unmarshal(stored.Value[1:], &value))
		if m := value.GetMarker(); m != nil {
			r.w.decisions[record.Marker{
				Producer: record.ProducerID(m.GetId()), Epoch: record.ProducerEpoch(m.GetEpoch()),
				Commit: txn.State(value.GetState()) == txn.PrepareCommit, CoordinatorEpoch: b.LeaderEpoch(),
			}] = r.log.Synced() >= b.NextOffset()
		}
	}
}

// enterTransactional follows the transactions of a partition through its committed batches.
func (r *replica) enterTransactional(b *batch) {
	l, producer := &r.ledger, b.data.ProducerID()
	marker, isMarker := b.data.Marker()
	if !isMarker {
		for only, err := range b.data.Records() {
			r.w.must(err)
			number, _ := binary.Uvarint(only.Value)
			b.transaction = r.w.transactions[number]
		}
		l.open[producer] = append(l.open[producer], b)
		return
	}
	if len(l.open[producer]) == 0 {
		r.w.counts[idleMarkers]++
	}
	for _, ended := range l.open[producer] {
		t := ended.transaction
		t.settle(marker.Commit, fmt.Sprintf("a marker in %s says", r.partition))
		t.parts[slices.IndexFunc(t.parts, func(p *part) bool { return p.partition == r.partition })].marked++
		ended.marked = true
	}
	delete(l.open, producer)
}

// checkIsolated fails unless a reader that skips what the result calls aborted is left with the committed batches.
func (r *replica) checkIsolated(from record.Offset, result replication.ReadResult) {
	skipping, aborted := map[record.ProducerID]bool{}, slices.Clone(result.Aborted)
	for from < result.Next {
		e := r.ledger.holding(from)
		b, producer := e.batch, e.batch.data.ProducerID()
		aborted = slices.DeleteFunc(aborted, func(a storage.AbortedTxn) bool {
			skipping[a.Producer] = skipping[a.Producer] || a.First <= e.offset
			return a.First <= e.offset
		})
		switch t := b.transaction; {
		case b.data.Control():
			delete(skipping, producer)
		case t == nil:
		case !b.marked:
			r.w.failf("%s serves offset %d as stable, while %s is open there", r, e.offset, t)
		case skipping[producer] == t.committed:
			r.w.failf("%s serves offset %d of %s, which is %s, with the aborted ranges %v", r, e.offset, t, outcomes[t.committed], result.Aborted)
		}
		from = e.offset + record.Offset(b.data.Count())
	}
}

// unsettledTransactions returns one transaction that hangs or is torn, or "".
func (w *world) unsettledTransactions() string {
	if w.awaitsOperator() {
		return ""
	}
	for _, p := range w.partitions {
		if open := p.ledger.open; len(open) > 0 && !p.deleted {
			return fmt.Sprintf("%s hangs in %s", open[slices.Min(slices.Collect(maps.Keys(open)))][0].transaction, p)
		}
	}
	for _, t := range w.transactions {
		for _, part := range t.parts {
			if t.committed && part.marked != part.batches && !part.deleted {
				return fmt.Sprintf("%s is committed, and %s shows %d of its %d batches", t, part.partition, part.marked, part.batches)
			}
		}
	}
	return ""
}

// idleSeat names a transactional id that could have committed since a time and has not, or returns "".
func (w *world) idleSeat(since time.Duration) string {
	i := slices.IndexFunc(w.seats, func(s *seat) bool { return s.progress < since })
	if i < 0 || w.awaitsOperator() || !slices.ContainsFunc(w.partitions, (*partition).takesTransactions) {
		return ""
	}
	return w.seats[i].name + " has had no new commit acknowledged"
}

// awaitsOperator reports whether some partition cannot take markers until an operator has acted.
func (w *world) awaitsOperator() bool {
	return slices.ContainsFunc(w.partitions, func(p *partition) bool { return !p.deleted && p.lastCopyDamaged() })
}
