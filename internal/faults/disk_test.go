package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/vfs"
)

func TestEachDiskFaultFailsItsOwnOperations(t *testing.T) {
	dir := t.TempDir()
	unsynced := filepath.Join(dir, "unsynced")
	hooks, enforce := supervised(t, Plan{Unsynced: unsynced})
	disk := must(hooks.FS())
	file := must(disk.Open(filepath.Join(dir, "file"), vfs.Create))
	defer file.Close()
	for fault, want := range map[Disk][4]error{ // write, truncate, sync, read
		{}:                 {},
		{Full: true}:       {vfs.ErrFull},
		{FailWrites: true}: {vfs.ErrIO, vfs.ErrIO},
		{FailSyncs: true}:  {2: vfs.ErrIO},
		{FailReads: true}:  {3: vfs.ErrIO},
	} {
		enforce(Plan{Disk: fault})
		_, write := file.WriteAt([]byte("ab"), 0)
		_, read := file.ReadAt(nil, 0)
		for i, got := range []error{write, file.Truncate(1), file.Sync(), read} {
			if !errors.Is(got, want[i]) {
				t.Errorf("with %+v operation %d gave %v, want %v", fault, i, got, want[i])
			}
		}
	}

	for _, fault := range []Disk{{Stalled: true}, {Slow: time.Hour}} {
		enforce(Plan{Disk: fault})
		done := make(chan error)
		go func() { done <- file.Sync() }()
		select {
		case err := <-done:
			t.Fatalf("with %+v a sync gave %v", fault, err)
		case <-time.After(glance):
		}
		enforce(Plan{})
		check(<-done)
	}
}

func TestWithoutAFolderForNotesTheDiskIsBare(t *testing.T) {
	hooks, _ := supervised(t, Plan{})
	if disk := must(hooks.FS()); disk != (vfs.OS{}) {
		t.Errorf("got a %T", disk)
	}
}

// worstLuck makes [vfs.Mem.Crash] drop every change that was not synced.
type worstLuck struct{}

func (worstLuck) Uint64() uint64 { return 1 << 32 }

// The file system in memory is the model of what a power cut may take.
func TestAPowerCutLeavesExactlyWhatWasSynced(t *testing.T) {
	seed := uint64(time.Now().UnixNano())
	t.Log("seed", seed)
	rng := rand.New(rand.NewPCG(seed, 0))
	root, unsynced := t.TempDir(), filepath.Join(t.TempDir(), "unsynced")
	model, disk := vfs.NewMem(), must(track(unsynced))
	check(vfs.MkdirAll(model, root))
	for step := range 3000 {
		switch rng.IntN(40) {
		case 0: // the process is killed, and the next one knows only what is in the ledger
			disk = must(track(unsynced))
		case 1:
			model.Crash(rand.New(worstLuck{}))
			check(DropUnsynced(root, unsynced))
			disk = must(track(unsynced))
			if got, want := contents(disk, root), contents(model, root); !maps.Equal(got, want) {
				t.Fatalf("after step %d the disk has\n%q, want\n%q", step, got, want)
			}
		default:
			name, do := randomChange(rng, root)
			if got, want := do(disk), do(model); (got == nil) != (want == nil) {
				t.Fatalf("step %d, %s, gave %v, want %v", step, name, got, want)
			}
		}
	}
}

func randomChange(rng *rand.Rand, root string) (string, func(vfs.FS) error) {
	pick := func(names ...string) string { return names[rng.IntN(len(names))] }
	folder := filepath.Join(root, pick("", "", "d", "e"))
	path, other := filepath.Join(folder, pick("a", "b")), filepath.Join(folder, pick("b", "c"))
	sub, at, text := filepath.Join(root, pick("d", "e")), rng.Int64N(12), []byte(fmt.Sprint(rng.IntN(1000)))
	kind := pick("create", "write", "write", "truncate", "sync", "sync", "rename", "remove", "mkdir", "rmdir", "move folder", "syncdir", "syncdir")
	return kind + " " + path, func(disk vfs.FS) error {
		with := func(mode vfs.Mode, use func(vfs.File) error) error {
			file, err := disk.Open(path, mode)
			if err != nil {
				return err
			}
			return errors.Join(use(file), file.Close())
		}
		write := func(file vfs.File) error { _, err := file.WriteAt(text, at); return err }
		switch kind {
		case "create":
			return with(vfs.Create, write)
		case "write":
			return with(vfs.ReadWrite, write)
		case "truncate":
			return with(vfs.ReadWrite, func(file vfs.File) error { return file.Truncate(at) })
		case "sync":
			return with(vfs.ReadWrite, vfs.File.Sync)
		case "rename":
			if path == other {
				return nil
			}
			return disk.Rename(path, other)
		case "remove":
			return disk.Remove(other)
		case "mkdir":
			return disk.Mkdir(sub)
		case "rmdir":
			return vfs.RemoveAll(disk, sub)
		case "move folder":
			if _, err := disk.Stat(filepath.Join(root, "e")); err == nil {
				return nil
			}
			return disk.Rename(filepath.Join(root, "d"), filepath.Join(root, "e"))
		default:
			return disk.SyncDir(folder)
		}
	}
}

func contents(disk vfs.FS, dir string) map[string]string {
	all := map[string]string{dir: "a folder"}
	for _, entry := range must(disk.List(dir)) {
		if path := filepath.Join(dir, entry.Name); entry.Dir {
			maps.Copy(all, contents(disk, path))
		} else {
			all[path] = string(must(vfs.ReadFile(disk, path)))
		}
	}
	return all
}

func TestASyncCoversOnlyWhatCameBeforeIt(t *testing.T) {
	root, unsynced := t.TempDir(), filepath.Join(t.TempDir(), "unsynced")
	disk, path := must(track(unsynced)), filepath.Join(root, "log")
	file := must(disk.Open(path, vfs.Create))
	check(disk.SyncDir(root))
	must(file.WriteAt([]byte("before"), 0))
	check(disk.sync(must(inodeAt(path)), func() error { _, err := file.WriteAt([]byte(" during"), 6); return err }))
	check(errors.Join(file.Close(), DropUnsynced(root, unsynced)))
	if got := string(must(os.ReadFile(path))); got != "before" {
		t.Errorf("the file has %q", got)
	}
}

func TestFlipByteInvertsOneByteOfItsKind(t *testing.T) {
	dir := t.TempDir()
	if _, err := FlipByte(dir, Batches, 1); !errors.Is(err, ErrNothingToFlip) {
		t.Errorf("an empty folder gave %v", err)
	}
	partition := filepath.Join(dir, "logs", "id", "orders-0")
	check(os.MkdirAll(partition, fs.ModePerm))
	for name, text := range map[string]string{"0.log": "ab", "1.log": "", "2.log": "c", "0.index": "d"} {
		check(os.WriteFile(filepath.Join(partition, name), []byte(text), 0o600))
	}
	seen := map[string]bool{}
	for seed := range uint64(30) {
		flip := must(FlipByte(dir, Batches, seed))
		seen[string(must(os.ReadFile(flip.Path)))] = true
		must(FlipByte(dir, Batches, seed)) // and back
	}
	if want := map[string]bool{"\x9eb": true, "a\x9d": true, "\x9c": true}; !maps.Equal(seen, want) {
		t.Errorf("the flips gave %v", seen)
	}
}
