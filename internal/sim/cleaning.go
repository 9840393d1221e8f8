package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/record"
)

const (
	// cleaningInterval is how often a broker runs retention, and some steps of compaction.
	cleaningInterval = 250 * time.Millisecond
	// Most keys are among a few, which are written over and over. The others are rare, and so may stay deleted.
	commonKeys, rareKeys = 4, 60
)

// drawCleaning gives a topic settings under which its logs are cleaned many times in a run, or none.
func drawCleaning(d dice, settings map[string]string) {
	policy := pick(d, "", "", "", "delete", "compact", "compact", "compact,delete")
	if policy == "" {
		return
	}
	settings["cleanup.policy"] = policy
	settings["segment.ms"] = pick(d, "100", "1000")
	settings["retention.ms"] = pick(d, "500", "5000", "-1")
	settings["retention.bytes"] = pick(d, "2000", "-1")
	settings["delete.retention.ms"] = pick(d, "0", "0", "1000")
	settings["min.cleanable.dirty.ratio"] = pick(d, "0", "0.3")
}

// expires reports whether retention deletes the partition's records within a run.
func (p *partition) expires() bool {
	return p.config.Delete && (p.config.RetentionBytes >= 0 || p.config.Retention >= 0 && p.config.Retention < time.Hour)
}

// clean leaves a pass of compaction unfinished as often as not, so that faults and other work fall inside it.
func (p *process) clean() {
	for _, r := range p.broker.replicas {
		if r.expires() {
			r.ledger.deletedBelow = r.ledger.end
		}
	}
	p.set.Expire(p.w.now, func() bool { return p.stopping })
	for steps, more := p.w.IntN(30), true; steps > 0 && more && !p.dead; steps-- {
		more = p.set.Compact(p.w.now)
	}
}

// giveKey makes a record fit for a compacted topic, and sometimes a tombstone.
func (w *world) giveKey(r *record.Record) {
	r.Key = fmt.Append(nil, w.IntN(pick(w.dice, commonKeys, rareKeys)))
	if w.chance(0.3) {
		r.Value = nil
	}
}

// enterRecords notes the records of a compacted partition's next committed batch.
func (p *partition) enterRecords(b record.Batch) {
	l := &p.ledger
	for r, err := range b.Records() {
		p.w.must(err)
		r.Offset = record.Offset(len(l.records))
		l.records, l.latest[string(r.Key)] = append(l.records, r), r.Offset
	}
}

// checkCompacted is checkBatches for a compacted partition. Only a tombstone may be missing, or a record whose key
// has a later one.
func (r *replica) checkCompacted(from record.Offset, data []byte) record.Offset {
	l := &r.ledger
	for len(data) > 0 {
		got, rest, err := record.Next(data)
		r.w.must(err)
		if got.NextOffset() > l.end || l.holding(got.BaseOffset()).place != (place{got.LeaderEpoch(), got.BaseOffset()}) {
			r.w.failf("%s serves %s, which is not committed", r, describe(got))
		}
		var served []record.Offset
		for rec, err := range got.Records() {
			r.w.must(err)
			want := l.records[rec.Offset]
			if !bytes.Equal(rec.Key, want.Key) || !bytes.Equal(rec.Value, want.Value) || (rec.Value == nil) != (want.Value == nil) {
				r.w.failf("%s serves another record at offset %d than is committed", r, rec.Offset)
			}
			served = append(served, rec.Offset)
		}
		for _, want := range l.records[from:got.NextOffset()] {
			if slices.Contains(served, want.Offset) {
				continue
			}
			if r.w.counts[compactedRecords]++; want.Value != nil && l.latest[string(want.Key)] == want.Offset {
				r.w.failf("%s lacks offset %d, the latest record of key %s", r, want.Offset, want.Key)
			}
		}
		from, data = got.NextOffset(), rest
	}
	return from
}

// checkNoKeyIsBack takes all the batches of a compacted replica that has caught up.
func (r *replica) checkNoKeyIsBack(data []byte) {
	last := map[string]record.Offset{}
	for b, rest, err := record.Next(data); err == nil; b, rest, err = record.Next(rest) {
		for rec, err := range b.Records() {
			r.w.must(err)
			if rec.Offset >= r.log.Start() {
				last[string(rec.Key)] = rec.Offset
			}
		}
	}
	for _, rec := range r.ledger.records {
		switch held, has := last[string(rec.Key)]; {
		case r.ledger.latest[string(rec.Key)] != rec.Offset || rec.Offset < r.log.Start():
		case !has:
			r.w.counts[purgedTombstones]++
		case held != rec.Offset && r.ledger.records[held].Value != nil:
			r.w.failf("%s has key %s at offset %d, and lacks its tombstone at %d", r, rec.Key, held, rec.Offset)
		}
	}
}
