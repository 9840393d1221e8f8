package storage

import (
	"errors"
	"io"

	"github.com/sluicemq/sluice/record"
)

// history is all that a log knows because of the batches up to some offset, and must still know once they are
// deleted. The checkpoint holds it for the recovery point, and a snapshot for the base of each segment.
type history struct {
	epochs    epochs
	producers producers
	txns      transactions
	// expired is where the batches of the producers that have expired end. They have left no other trace.
	expired record.Offset
}

// apply takes in a batch. If that is a marker which aborts a transaction, it returns which.
func (h *history) apply(b record.Batch) (_ abort, aborted bool) {
	if b.LeaderEpoch() > h.epochs.last() {
		h.epochs = append(h.epochs, epochStart{b.LeaderEpoch(), b.BaseOffset()})
	}
	if b.ProducerID() < 0 {
		return abort{}, false
	}
	if p := h.producers.apply(b); b.Transactional() {
		return h.applyTxn(p, b)
	}
	return abort{}, false
}

// before returns a copy without the batches that end above offset, and whether that is all that they changed.
func (h history) before(offset record.Offset) (_ history, exact bool) {
	ps, exact := h.producers.before(offset)
	return history{h.epochs.before(offset), ps, transactionsOf(ps, h.txns.ended, offset), min(h.expired, offset)}, exact && h.expired <= offset
}

func (h history) encode(e *encoder) {
	h.epochs.encode(e)
	h.producers.encode(e)
	h.txns.encode(e)
	put(e, h.expired)
}

func decodeHistory(d *decoder) history {
	h := history{epochs: decodeEpochs(d), producers: decodeProducers(d)}
	h.txns = decodeTransactions(d, h.producers)
	get(d, &h.expired)
	return h
}

func encodeSnapshot(base record.Offset, h history) []byte {
	e := newEncoder(snapshotMagic)
	put(e, base)
	h.encode(e)
	return e.seal()
}

func decodeSnapshot(data []byte, base record.Offset) (history, error) {
	d := newDecoder(snapshotMagic, data)
	var at record.Offset
	get(d, &at)
	d.check(at == base, "it belongs to another segment")
	h := decodeHistory(d)
	return h, d.finish()
}

// historyAt works out the history at an offset that lies between two batches. It replays the log from the
// nearest earlier point whose history is known, unless no producer has written since the offset.
func (r *reading) historyAt(offset record.Offset) (history, error) {
	r.log.mu.Lock()
	h, exact := r.log.history.before(offset)
	r.log.mu.Unlock()
	if exact {
		return h, nil
	}

	known, from, err := r.knownHistory(offset, h)
	for err == nil && from < offset {
		from, err = r.replay(&known, from, offset)
	}
	known.epochs = h.epochs
	return known, err
}

// knownHistory finds the latest saved history at or below offset. If even the first segment's snapshot is lost,
// the batches before it are gone too, and what the present history says of them is all there is.
func (r *reading) knownHistory(offset record.Offset, present history) (history, record.Offset, error) {
	saved, found, err := r.log.loadCheckpoint()
	if err != nil {
		return history{}, 0, err
	}
	found = found && !r.rewinding && saved.end <= offset

	first := offset
	for v, ok := r.segmentAt(offset); ok; v, ok = r.segmentAt(v.base - 1) {
		if found && saved.end >= v.base {
			return saved.history, saved.end, nil
		}
		if h, ok, err := r.snapshotOf(v); ok || err != nil {
			return h, v.base, err
		}
		first = v.base
	}
	remains, _ := present.before(first)
	return remains, first, nil
}

func (r *reading) snapshotOf(v view) (h history, found bool, err error) {
	if v.base == 0 {
		return history{}, true, nil
	}
	decode := func(data []byte) (err error) {
		h, err = decodeSnapshot(data, v.base)
		return err
	}
	if v.snapshot != nil {
		err = decode(v.snapshot)
		return h, err == nil, err
	}
	found, err = r.log.load(snapshotSuffix.name(v.base), decode)
	return h, found, err
}

// replay applies the batches of one segment between from and to, and returns where it stopped.
func (r *reading) replay(h *history, from, to record.Offset) (record.Offset, error) {
	v, ok := r.segmentAt(from)
	if !ok || from >= v.end {
		return 0, errChanged
	}
	c, err := r.cursorAt(v, from, scanBytes)
	if err != nil {
		return 0, err
	}
	defer c.close()
	for c.offset < to {
		b, err := c.next()
		switch {
		case errors.Is(err, io.EOF):
			return v.end, nil
		case err != nil:
			return 0, err
		case b.NextOffset() > from && b.NextOffset() <= to:
			h.apply(b)
		}
	}
	return to, nil
}
