package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/errcode"
	"github.com/sluicemq/sluice/internal/id"
	"github.com/sluicemq/sluice/internal/vfs"
	"github.com/sluicemq/sluice/record"
	"github.com/sluicemq/sluice/storage"
)

const (
	dataDir   = "/data"
	logFolder = "/data/logs/01020000000000000000000000000000/orders-3"
	noLimit   = 1 << 30
)

var (
	orders = id.TopicPartition{Topic: id.Topic{1, 2}, Partition: 3}
	noon   = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantCode(t testing.TB, what string, err error, want errcode.Code) {
	t.Helper()
	if errcode.Of(err) != want {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

// batch returns n records at base. Batches of equal n have equal sizes.
func batch(base record.Offset, epoch record.LeaderEpoch, n int) record.Batch {
	records := make([]record.Record, n)
	for i := range records {
		offset := base + record.Offset(i)
		records[i] = record.Record{Timestamp: record.Timestamp(1000 + offset), Value: fmt.Appendf(nil, "%06d in %03d", offset, epoch)}
	}
	b := record.Build(records...)
	b.Stamp(base, epoch)
	return b
}

func sent(b record.Batch, producer record.ProducerID, epoch record.ProducerEpoch, sequence record.Sequence) record.Batch {
	b.SetProducer(producer, epoch, sequence, false)
	return b
}

var pairSize = len(batch(0, 0, 2))

// bench is one log on a disk in memory whose operations a test can watch and fail.
type bench struct {
	*storage.Log
	t       testing.TB
	mem     *vfs.Mem
	hook    vfs.Hook
	options storage.Options
	config  storage.Config
	store   *storage.Store
}

// newBench gives segments of five batches of two records, with an index entry for every other batch.
func newBench(t testing.TB) *bench {
	b := &bench{t: t, mem: vfs.NewMem(), config: storage.Config{SegmentBytes: int64(5 * pairSize), IndexInterval: 2 * pairSize}}
	b.open()
	return b
}

func (b *bench) fs() vfs.FS {
	return vfs.Inject(b.mem, func(op vfs.Op) error {
		if b.hook == nil {
			return nil
		}
		return b.hook(op)
	})
}

func (b *bench) open() {
	b.t.Helper()
	var err error
	b.store, err = storage.Open(b.fs(), dataDir, b.options)
	must(b.t, err)
	b.Log = b.store.Log("orders", orders)
	b.SetConfig(b.config)
}

func (b *bench) close() {
	b.t.Helper()
	must(b.t, b.store.Close(7))
}

func (b *bench) restart() {
	b.t.Helper()
	b.close()
	b.open()
}

func (b *bench) kill() {
	b.t.Helper()
	b.mem.Kill()
	b.open()
}

// fork opens a copy of the disk as it is now, after prepare has had its way with it.
func (b *bench) fork(prepare func(*bench)) *bench {
	b.t.Helper()
	f := &bench{t: b.t, mem: b.mem.Clone(), options: b.options, config: b.config}
	prepare(f)
	f.open()
	return f
}

func (b *bench) put(batches ...record.Batch) {
	b.t.Helper()
	must(b.t, b.Append(noon, slices.Concat(batches...)))
}

// fill appends batches of two records from producer 1 up to end, and returns their bytes.
func (b *bench) fill(epoch record.LeaderEpoch, end record.Offset) (written []byte) {
	b.t.Helper()
	for b.End() < end {
		next := sent(batch(b.End(), epoch, 2), 1, 0, record.Sequence(b.End()))
		b.put(next)
		written = append(written, next...)
	}
	return written
}

// readFrom reads up to the end of the log, or to the first error.
func readFrom(l *storage.Log, from record.Offset) (all []byte, err error) {
	for from < l.End() {
		data, next, err := l.Read(from, l.End(), noLimit, true)
		if err != nil {
			return all, err
		}
		if next <= from {
			return all, errors.New("a read made no progress")
		}
		all, from = append(all, data.Data...), next
		data.Release()
	}
	return all, nil
}

func (b *bench) holds(want []byte) {
	b.t.Helper()
	got, err := readFrom(b.Log, b.Start())
	must(b.t, err)
	if !bytes.Equal(got, want) {
		b.t.Fatalf("the log holds batches at %v, want %v (or their bytes differ)", bases(got), bases(want))
	}
	if d, damaged := b.Damage(); damaged {
		b.t.Fatalf("damage from %d: %v", d.From, d.Cause)
	}
}

func (b *bench) damagedFrom(want record.Offset) {
	b.t.Helper()
	d, damaged := b.Damage()
	equal(b.t, "damaged", damaged, true)
	equal(b.t, fmt.Sprintf("offset of the damage (%v)", d.Cause), d.From, want)
}

func bases(data []byte) (offsets []record.Offset) {
	for b, rest, err := record.Next(data); err == nil; b, rest, err = record.Next(rest) {
		offsets = append(offsets, b.BaseOffset())
	}
	return offsets
}

func segmentName(base record.Offset) string { return fmt.Sprintf("%020d.log", base) }

func (b *bench) files(suffix string) (names []string) {
	b.t.Helper()
	entries, err := b.mem.List(logFolder)
	must(b.t, err)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, suffix) {
			names = append(names, entry.Name)
		}
	}
	return names
}

func (b *bench) file(name string) []byte {
	b.t.Helper()
	data, err := vfs.ReadFile(b.mem, filepath.Join(logFolder, name))
	must(b.t, err)
	return data
}

// edit changes a file in place, so that whoever has it open sees the change.
func (b *bench) edit(name string, change func([]byte) []byte) {
	b.t.Helper()
	must(b.t, vfs.WriteFile(b.mem, filepath.Join(logFolder, name), change(b.file(name))))
}

func (b *bench) flip(name string, at int, bits byte) {
	b.t.Helper()
	b.edit(name, func(data []byte) []byte {
		data[at] ^= bits
		return data
	})
}

func (b *bench) delete(name string) {
	b.t.Helper()
	must(b.t, b.mem.Remove(filepath.Join(logFolder, name)))
}

func (b *bench) scrub() (failures int) {
	b.t.Helper()
	for from := record.Offset(0); from < b.End(); {
		next, err := b.Scrub(from, 3*pairSize)
		if err != nil {
			wantCode(b.t, "scrub", err, errcode.DamagedLog)
			failures++
		}
		if next <= from {
			b.t.Fatalf("the scrub went from %d to %d", from, next)
		}
		from = next
	}
	return failures
}

func failing(kind vfs.OpKind, suffix string, err error) vfs.Hook {
	return func(op vfs.Op) error {
		if op.Kind == kind && strings.HasSuffix(op.Path, suffix) {
			return err
		}
		return nil
	}
}

func fullDisk(op vfs.Op) error {
	if op.Kind == vfs.OpWrite {
		return vfs.ErrFull
	}
	return nil
}
