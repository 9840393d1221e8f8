package sim

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
)

const segmentSuffix = ".log"

// disk is a broker's file system, and the troubles that it has now.
type disk struct {
	*vfs.Mem
	id id.Disk

	fullUntil, slowUntil, failingUntil time.Duration
	// failures is the share of operations that a failing disk fails.
	failures float64
	// stall is how long the next operation hangs.
	stall    time.Duration
	failSync bool
	// trap is sprung just before the change to the disk that uses up the fuse.
	trap func()
	fuse int
}

func (b *broker) replaceDisk() { b.disk = disk{Mem: vfs.NewMem(), id: b.w.uuid()} }

// taskTime is how long a task waits for the disk in the background.
func (b *broker) taskTime() time.Duration {
	if b.w.elapsed < b.disk.slowUntil {
		return b.w.upTo(b.w.plan.outage)
	}
	return b.w.between(0, b.w.plan.syncTime)
}

// beforeDiskOp decides the fate of each operation of a process on its disk.
func (p *process) beforeDiskOp(op vfs.Op) error {
	w, d := p.w, &p.broker.disk
	if w.stormy && !p.dead {
		p.interrupt(op)
	}
	if op.Kind == vfs.OpWrite && !p.dead && w.plan.transactors > 0 {
		p.observeWrite(op)
	}
	switch {
	case p.dead:
		return vfs.ErrIO // what is left of its last step must not reach the disk
	case !w.stormy:
		return nil
	case w.elapsed < d.fullUntil && op.Kind.NeedsRoom():
		return vfs.ShortWrite{Bytes: w.IntN(max(op.Size, 1)), Err: vfs.ErrFull}
	}
	fails := w.elapsed < d.failingUntil && w.chance(d.failures)
	if op.Kind == vfs.OpSync && strings.HasSuffix(op.Path, segmentSuffix) {
		fails = (fails || d.failSync) && p.broker.loseSync(op.Path)
	}
	if !fails {
		return nil
	}
	w.notef("broker %d: %s of %s fails", p.node, op.Kind, shortPath(op.Path))
	return vfs.ShortWrite{Bytes: w.IntN(max(op.Size, 1)), Err: vfs.ErrIO}
}

// interrupt lets a crash or a wait fall in the middle of a step.
func (p *process) interrupt(op vfs.Op) {
	w, d := p.w, &p.broker.disk
	if d.trap != nil && op.Kind.Changes() {
		if d.fuse--; d.fuse < 0 {
			trap := d.trap
			d.trap = nil
			w.counts[interruptions]++
			w.notef("broker %d is about to %s %s", p.node, op.Kind, shortPath(op.Path))
			trap()
			return
		}
	}
	if stall := d.stall; stall > 0 && !w.stalling && p.set != nil {
		w.counts[stalledDisks]++
		w.notef("broker %d: %s of %s hangs for %s", p.node, op.Kind, shortPath(op.Path), stall)
		d.stall, w.stalling, p.stalled = 0, true, true
		w.pass(stall)
		w.stalling, p.stalled = false, false
	}
}

// loseSync reports whether the sync of a segment may fail.
func (b *broker) loseSync(file string) bool {
	i := slices.IndexFunc(b.replicas, func(r *replica) bool { return r.folder() == path.Dir(file) })
	if i < 0 || !b.w.lose(b.replicas[i:i+1]) {
		return false
	}
	b.w.counts[failedSyncs]++
	b.disk.failSync = false
	return true
}

func shortPath(file string) string { return path.Join(path.Base(path.Dir(file)), path.Base(file)) }

// flip is a byte that has gone bad in a file.
type flip struct {
	file string
	// prefix is the file up to and with that byte.
	prefix []byte
}

// flipByte damages one of a replica's files: a segment, or else one of those that can be rebuilt.
func (r *replica) flipByte() {
	w, d := r.broker.w, &r.broker.disk
	entries, _ := d.List(r.folder()) // it has no folder before its first write
	entries = slices.DeleteFunc(entries, func(e vfs.Entry) bool { return e.Size == 0 })
	if segments := slices.DeleteFunc(slices.Clone(entries), func(e vfs.Entry) bool { return path.Ext(e.Name) != segmentSuffix }); w.chance(0.6) {
		entries = segments
	}
	if len(entries) == 0 || r.flip != nil {
		return
	}
	name := path.Join(r.folder(), pick(w.dice, entries...).Name)
	if holdsHistory(name) && (r.ledger.deletedBelow > 0 || r.expires() || r.config.Compact) {
		return
	}
	data, err := vfs.ReadFile(d, name)
	w.must(err)
	at := w.IntN(len(data))
	if path.Ext(name) == segmentSuffix && (!r.canNotice(data, at) || !w.lose([]*replica{r})) {
		return
	}
	data[at] ^= 1 << w.IntN(8)
	w.must(vfs.WriteFile(d, name, data))
	r.flip = &flip{name, data[:at+1]}
	w.counts[flippedBytes]++
	w.notef("FAULT broker %d: byte %d of %s flips", r.broker.node, at, shortPath(name))
}

// holdsHistory reports whether a file keeps epochs and producer state. Those of deleted or compacted records cannot be
// rebuilt from the log, so a partition does not have both such records and a bad byte in such a file.
func holdsHistory(file string) bool {
	return path.Base(file) == "checkpoint" || path.Ext(file) == ".snapshot"
}

// canNotice reports whether anything vouches for a byte of a segment. A batch's offset and leader epoch lie
// outside its checksum, so until a checkpoint has them, recovery from a crash must take them as they are.
func (r *replica) canNotice(segment []byte, at int) bool {
	const stampSize = 16
	for {
		b, rest, err := record.Next(segment)
		if err != nil || at < len(b) {
			return at >= stampSize || r.broker.up() && !r.broker.process.stalled && r.log != nil && !r.log.NeedsCheckpoint()
		}
		segment, at = rest, at-len(b)
	}
}

// lasts reports whether the bad byte is still there.
func (f *flip) lasts(d *disk) bool {
	data, _ := vfs.ReadFile(d, f.file)
	return bytes.HasPrefix(data, f.prefix)
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("%v", err)
	}
}
