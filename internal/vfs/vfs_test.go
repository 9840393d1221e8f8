package vfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	iofs "io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/vfs"
)

const crashSeeds = 300

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contents(fs vfs.FS, path string) string {
	data, err := vfs.ReadFile(fs, path)
	if errors.Is(err, iofs.ErrNotExist) {
		return "missing"
	}
	return string(data)
}

// outcomes crashes copies of a disk, and returns all that describe makes of them, sorted.
func outcomes(m *vfs.Mem, describe func(*vfs.Mem) string) string {
	seen := map[string]bool{}
	for seed := range uint64(crashSeeds) {
		crashed := m.Clone()
		crashed.Crash(rand.New(rand.NewPCG(seed, 0)))
		seen[describe(crashed)] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(seen)), ", ")
}

func TestEveryFileSystemBehavesAlike(t *testing.T) {
	for name, fs := range map[string]vfs.FS{
		"OS": vfs.OS{}, "Mem": vfs.NewMem(), "Inject": vfs.Inject(vfs.NewMem(), func(vfs.Op) error { return nil }),
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir() + "/a"
			must(t, vfs.MkdirAll(fs, dir+"/b"))
			is(t, "mkdir again", fs.Mkdir(dir), iofs.ErrExist)
			_, err := fs.Open(dir+"/f", vfs.ReadWrite)
			is(t, "open", err, iofs.ErrNotExist)

			f, err := fs.Open(dir+"/f", vfs.Create)
			must(t, err)
			_, err = f.WriteAt([]byte("hello"), 2)
			must(t, err)
			must(t, f.Truncate(6))
			must(t, vfs.WriteFile(fs, dir+"/g", []byte("to be replaced")))
			must(t, fs.Rename(dir+"/f", dir+"/g"))
			equal(t, "contents", contents(fs, dir+"/g"), "\x00\x00hell")
			entries, err := fs.List(dir)
			must(t, err)
			equal(t, "entries", fmt.Sprint(entries), "[{b true 0} {g false 6}]")
			equal(t, "a folder in use can be removed", fs.Remove(dir) == nil, false)

			lock, err := fs.Lock(dir + "/lock")
			must(t, err)
			_, err = fs.Lock(dir + "/lock")
			is(t, "a second lock", err, vfs.ErrLocked)
			must(t, lock.Close())
			lock, err = fs.Lock(dir + "/lock")
			must(t, err)
			must(t, lock.Close())
			total, free, err := fs.Usage(dir)
			must(t, err)
			equal(t, "free is a part of total", free > 0 && free <= total, true)

			must(t, vfs.RemoveAll(fs, dir))
			n, err := f.ReadAt(make([]byte, 10), 3)
			is(t, "a read past the end of a removed file", err, io.EOF)
			equal(t, "bytes read", n, 3)
			must(t, f.Close())
			is(t, "sync after Close", f.Sync(), iofs.ErrClosed)
		})
	}
}

func TestACrashSparesOnlyWhatIsSynced(t *testing.T) {
	m, synced, unsynced := vfs.NewMem(), bytes.Repeat([]byte("s"), 50), bytes.Repeat([]byte("u"), 200)
	must(t, vfs.WriteAtomic(m, "/f", synced))
	f, err := m.Open("/f", vfs.ReadWrite)
	must(t, err)
	_, err = f.WriteAt(unsynced, 50)
	must(t, err)
	describe := func(m *vfs.Mem) string {
		switch tail, ok := strings.CutPrefix(contents(m, "/f"), string(synced)); {
		case !ok:
			return "lost synced bytes"
		case tail == "":
			return "dropped"
		case tail == string(unsynced):
			return "kept"
		case strings.Contains(tail, "\x00u"):
			return "holed"
		default:
			return "torn"
		}
	}
	equal(t, "before a sync", outcomes(m, describe), "dropped, holed, kept, torn")
	must(t, f.Sync())
	equal(t, "after it", outcomes(m, describe), "kept")
}

func TestNamesLastOnlyOnceTheirFolderIsSynced(t *testing.T) {
	m := vfs.NewMem()
	must(t, vfs.WriteAtomic(m, "/old", []byte("x")))
	must(t, vfs.WriteAtomic(m, "/removed", []byte("x")))
	must(t, m.Rename("/old", "/new"))
	must(t, m.Remove("/removed"))
	must(t, vfs.WriteFile(m, "/made", []byte("x")))
	describe := func(m *vfs.Mem) string {
		entries, err := m.List("/")
		must(t, err)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name)
		}
		return strings.Join(names, "+")
	}
	equal(t, "before a sync", outcomes(m, describe),
		"made+new, made+new+removed, made+old, made+old+removed, new, new+removed, old, old+removed")
	must(t, m.SyncDir("/"))
	equal(t, "after it", outcomes(m, describe), "made+new")
}

func TestWriteAtomicLeavesTheOldOrTheNew(t *testing.T) {
	m := vfs.NewMem()
	must(t, vfs.MkdirAll(m, "/a/b"))
	must(t, vfs.WriteAtomic(m, "/a/b/f", []byte("old")))
	describe := func(m *vfs.Mem) string { return contents(m, "/a/b/f") }
	must(t, vfs.WriteAtomic(vfs.Inject(m, func(op vfs.Op) error {
		if got := outcomes(m, describe); got != "old" && got != "new, old" {
			t.Errorf("a crash before %v leaves %q", op, got)
		}
		return nil
	}), "/a/b/f", []byte("new")))
	equal(t, "once it has returned", outcomes(m, describe), "new")
}

func TestASeedReplaysACrash(t *testing.T) {
	crash := func() (all string) {
		m := vfs.NewMem()
		for name := range 20 {
			f, err := m.Open(fmt.Sprint(name), vfs.Create)
			must(t, err)
			_, err = f.WriteAt(bytes.Repeat([]byte("x"), 100), 0)
			must(t, err)
		}
		must(t, m.SyncDir("/"))
		m.Crash(rand.New(rand.NewPCG(1, 0)))
		for name := range 20 {
			all += contents(m, fmt.Sprint(name)) + "|"
		}
		return all
	}
	equal(t, "the second run", crash(), crash())
}

func TestKillEndsHandlesAndLocksButKeepsWrites(t *testing.T) {
	m := vfs.NewMem()
	_, err := m.Lock("/lock")
	must(t, err)
	f, err := m.Open("/f", vfs.Create)
	must(t, err)
	_, err = f.WriteAt([]byte("x"), 0)
	must(t, err)
	m.Kill()
	is(t, "sync", f.Sync(), iofs.ErrClosed)
	_, err = m.Lock("/lock")
	must(t, err)
	equal(t, "contents", contents(m, "/f"), "x")
	equal(t, "after a crash", outcomes(m, func(m *vfs.Mem) string { return contents(m, "/f") }), ", missing, x")
}

func TestAShortWriteWritesAPart(t *testing.T) {
	m := vfs.NewMem()
	err := vfs.WriteFile(vfs.Inject(m, func(op vfs.Op) error {
		if op.Kind == vfs.OpWrite {
			return vfs.ShortWrite{Bytes: 2, Err: vfs.ErrFull}
		}
		return nil
	}), "/f", []byte("hello"))
	equal(t, "full", vfs.IsFull(err), true)
	equal(t, "contents", contents(m, "/f"), "he")
}
