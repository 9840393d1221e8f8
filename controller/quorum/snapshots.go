package quorum

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/internal/vfs"
)

// A snapshot's file is:
//
//	"SLRS" | version: 1 | Raft's description, as a line of JSON | the image | CRC-32C of all before it: 4, big-endian
const (
	snapshotMagic   = "SLRS"
	snapshotVersion = 1
)

// snapshotFiles each hold the newest snapshot. Raft cuts its log behind a snapshot, so an older one could not
// stand in for one that is damaged.
var snapshotFiles = [...]string{"metadata-a.snapshot", "metadata-b.snapshot"}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// snapshots is a [raft.SnapshotStore] that reads its files only at the start, and then serves from memory. So
// damage never reaches another controller, and is mended from the other copy.
type snapshots struct {
	fs  vfs.FS
	dir string

	saving sync.Mutex
	mu     sync.Mutex
	// Raft may still open the runner-up: it has just listed it, or has received it while it took a newer one.
	newest, runnerUp *savedSnapshot
}

type savedSnapshot struct {
	meta  raft.SnapshotMeta
	image []byte
}

func openSnapshots(disk vfs.FS, dir string, logger *slog.Logger) (*snapshots, error) {
	s := &snapshots{fs: disk, dir: dir}
	var (
		copies   [len(snapshotFiles)]*savedSnapshot
		failures [len(snapshotFiles)]error
		damage   error
	)
	for i, name := range snapshotFiles {
		switch copies[i], failures[i] = s.read(name); {
		case failures[i] == nil:
			s.keep(copies[i])
		case !errors.Is(failures[i], fs.ErrNotExist):
			damage = errors.Join(damage, fmt.Errorf("%s: %w", name, failures[i]))
		}
	}
	if s.newest == nil {
		return s, damage
	}
	for i, name := range snapshotFiles {
		if copies[i] != nil && copies[i].meta.ID == s.newest.meta.ID {
			continue
		}
		logger.Warn("rewriting a copy of the metadata snapshot from the other", "file", name, "cause", failures[i])
		if err := s.write(s.newest, name); err != nil {
			logger.Warn("going on with one copy of the metadata snapshot", "error", err)
		}
	}
	return s, nil
}

func (s *snapshots) read(name string) (*savedSnapshot, error) {
	data, err := vfs.ReadFile(s.fs, filepath.Join(s.dir, name))
	if err != nil {
		return nil, err
	}
	end := len(data) - crc32.Size
	switch {
	case end <= len(snapshotMagic) || !bytes.HasPrefix(data, []byte(snapshotMagic)),
		crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]):
		return nil, errors.New("it is damaged")
	case data[len(snapshotMagic)] != snapshotVersion:
		return nil, fmt.Errorf("it has format version %d, and this release reads %d", data[len(snapshotMagic)], snapshotVersion)
	}
	meta, image, _ := bytes.Cut(data[len(snapshotMagic)+1:end], []byte{'\n'})
	saved := &savedSnapshot{image: image}
	if err := json.Unmarshal(meta, &saved.meta); err != nil {
		return nil, err
	}
	return saved, nil
}

func (s *snapshots) write(saved *savedSnapshot, names ...string) error {
	file := bytes.NewBuffer(append([]byte(snapshotMagic), snapshotVersion))
	if err := json.NewEncoder(file).Encode(saved.meta); err != nil {
		return err
	}
	file.Write(saved.image)
	data := binary.BigEndian.AppendUint32(file.Bytes(), crc32.Checksum(file.Bytes(), castagnoli))
	for _, name := range names {
		if err := vfs.WriteAtomic(private{s.fs}, filepath.Join(s.dir, name), data); err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshots) keep(saved *savedSnapshot) {
	covered := s.covered()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runnerUp = saved; saved.meta.Index >= covered {
		s.newest, s.runnerUp = saved, s.newest
	}
}

// covered returns the index of the last entry in the newest snapshot, or 0.
func (s *snapshots) covered() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newest == nil {
		return 0
	}
	return s.newest.meta.Index
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newest == nil {
		return nil, nil
	}
	return []*raft.SnapshotMeta{new(s.newest.meta)}, nil
}

func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, saved := range []*savedSnapshot{s.newest, s.runnerUp} {
		if saved != nil && saved.meta.ID == id {
			return new(saved.meta), io.NopCloser(bytes.NewReader(saved.image)), nil
		}
	}
	return nil, nil, fmt.Errorf("snapshot %s has been replaced", id)
}

func (s *snapshots) Create(version raft.SnapshotVersion, index, term uint64, group raft.Configuration, groupIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	return &snapshotSink{store: s, meta: raft.SnapshotMeta{
		Version: version, ID: fmt.Sprintf("%d-%d", term, index), Index: index, Term: term,
		Configuration: group, ConfigurationIndex: groupIndex,
	}}, nil
}

type snapshotSink struct {
	bytes.Buffer
	store *snapshots
	meta  raft.SnapshotMeta
}

func (k *snapshotSink) ID() string    { return k.meta.ID }
func (k *snapshotSink) Cancel() error { return nil }

// Close returns once both copies last, so Raft cuts no entry that either of them lacks.
func (k *snapshotSink) Close() error {
	s, saved := k.store, &savedSnapshot{meta: k.meta, image: k.Bytes()}
	saved.meta.Size = int64(len(saved.image))
	s.saving.Lock()
	defer s.saving.Unlock()
	if saved.meta.Index >= s.covered() {
		if err := s.write(saved, snapshotFiles[:]...); err != nil {
			return err
		}
	}
	s.keep(saved)
	return nil
}
